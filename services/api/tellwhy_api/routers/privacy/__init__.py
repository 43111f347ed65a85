"""Routes for export and erasure."""
