"""Turns uploaded bytes into typed cells. It knows no platform and no dataset."""
