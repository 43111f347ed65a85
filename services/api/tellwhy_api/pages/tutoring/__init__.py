"""The page of a tutor."""
