"""Routes for datasets, imports, tables and live events."""
