"""Converts Caliper 1.1 and 1.2 envelopes to live events."""
