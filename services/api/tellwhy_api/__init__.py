"""The HTTP routes, pages and command line."""
