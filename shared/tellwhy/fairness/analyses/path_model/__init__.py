"""Parsing, estimation and drawing of path models."""
