"""The feature families. Each lists its candidates and computes their values."""
