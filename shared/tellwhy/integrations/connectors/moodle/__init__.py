"""Reads a Moodle site through a read-only account of its database."""
