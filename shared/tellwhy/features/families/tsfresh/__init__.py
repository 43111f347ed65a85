"""Time-series features, computed by tsfresh."""
