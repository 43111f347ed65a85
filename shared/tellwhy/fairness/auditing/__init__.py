"""Group definitions, per-group error metrics and proxy detection."""
