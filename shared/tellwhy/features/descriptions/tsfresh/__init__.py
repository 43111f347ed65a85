"""Description templates for the tsfresh calculators."""
