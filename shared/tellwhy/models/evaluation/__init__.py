"""Metrics on held-out rows, and the model card that reports them."""
