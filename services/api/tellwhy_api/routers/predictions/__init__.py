"""Routes for predictions, scorings and sharing."""
