"""Reads gradebooks and participants lists, which define a course's roster."""
