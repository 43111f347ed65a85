"""Hypothesis tests of decision logs, and the mixed models that they fit."""
