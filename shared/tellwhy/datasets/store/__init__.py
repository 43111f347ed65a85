"""Versioned Parquet tables, and the views that resolve their identifiers on reading."""
