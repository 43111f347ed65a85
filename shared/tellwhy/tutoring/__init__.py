"""Behaviour discovery and explainable hints for tutoring systems."""
