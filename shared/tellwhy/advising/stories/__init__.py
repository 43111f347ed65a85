"""Rule-based text generation. Each clause carries the fact that it states."""
