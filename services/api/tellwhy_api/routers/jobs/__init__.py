"""Routes for background jobs."""
