"""Reads a Canvas site through its REST API."""
