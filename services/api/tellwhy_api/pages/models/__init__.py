"""The model card page."""
