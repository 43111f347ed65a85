"""Code that all routes share: dependencies, pagination, responses, errors and limits."""
