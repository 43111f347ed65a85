"""Export, erasure and backup."""
