"""Keys, roles, tokens and the audit log."""
