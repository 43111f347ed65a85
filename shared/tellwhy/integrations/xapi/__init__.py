"""Converts xAPI statements to events, from a live feed or an export."""
