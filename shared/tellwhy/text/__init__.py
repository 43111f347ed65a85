"""Text formatting that all domains share."""
