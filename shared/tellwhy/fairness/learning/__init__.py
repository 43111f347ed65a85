"""The base class, optimiser and training steps of the fair learners."""
