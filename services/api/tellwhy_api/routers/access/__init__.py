"""Routes for keys, tokens and the audit log."""
