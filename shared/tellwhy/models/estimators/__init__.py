"""Fitted estimators: how they are fitted, evaluated on rows, explained and serialized."""
