"""A study's settings, and the assignment of conditions and tasks to participants."""
