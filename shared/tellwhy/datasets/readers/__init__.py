"""One reader per source format. Each adds canonical rows to a staged import."""
