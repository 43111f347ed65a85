"""The demo: the whole workflow, run through the HTTP API."""
