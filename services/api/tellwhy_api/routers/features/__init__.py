"""The feature catalogue routes."""
