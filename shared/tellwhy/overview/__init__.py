"""Summaries across all domains, for the home page."""
