"""Eligibility checks, the scoring pipeline and its job."""
