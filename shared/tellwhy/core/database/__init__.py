"""SQL access on SQLite and PostgreSQL."""
