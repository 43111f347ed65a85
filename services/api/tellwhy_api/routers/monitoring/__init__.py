"""Routes of model monitoring."""
