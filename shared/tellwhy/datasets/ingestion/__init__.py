"""Stages an import, links its identifiers to students, and commits it."""
