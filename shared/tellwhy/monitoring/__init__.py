"""Feature drift and realised accuracy of the courses that a model has scored."""
