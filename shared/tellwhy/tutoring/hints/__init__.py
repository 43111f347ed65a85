"""Live classification of learners, and the selection and explanation of hints."""
