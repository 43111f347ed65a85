"""The routes for training and reading models."""
