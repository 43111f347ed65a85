"""Pages that a learning platform opens."""
