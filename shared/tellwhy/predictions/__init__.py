"""Scoring, explanations, suggestions and model comparison."""
