"""Prediction pages for students and staff."""
