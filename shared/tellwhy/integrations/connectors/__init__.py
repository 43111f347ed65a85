"""Connectors, which keep a dataset in sync with a learning platform."""
