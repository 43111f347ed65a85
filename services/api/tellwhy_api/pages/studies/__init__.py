"""Pages for researchers and study participants."""
