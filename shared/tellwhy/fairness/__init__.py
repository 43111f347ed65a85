"""Group audits, fair learners, path analysis and resampling."""
