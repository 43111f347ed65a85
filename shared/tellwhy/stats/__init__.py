"""Statistical methods that several domains share. They take and return plain values."""
