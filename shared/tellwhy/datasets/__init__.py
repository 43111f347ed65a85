"""Canonical tables: their import, their versioned storage, and snapshots for features."""
