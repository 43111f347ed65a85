"""The decision log, reliance metrics and statistical tests."""
