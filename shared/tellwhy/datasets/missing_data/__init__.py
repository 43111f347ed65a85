"""Detects and imputes missing data, so that it never counts as inactivity."""
