"""The feature catalogue page."""
