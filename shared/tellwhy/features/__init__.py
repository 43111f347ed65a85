"""Feature families, their screening, and their descriptions."""
