"""Routes for tutors, hints and their analytics."""
