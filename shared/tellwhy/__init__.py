"""The domain logic of tellwhy, which the API and the worker share."""
