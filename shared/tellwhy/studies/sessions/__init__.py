"""Participants, and the steps that they answer."""
