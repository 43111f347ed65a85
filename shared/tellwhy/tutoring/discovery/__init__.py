"""Clustering of past learners by behaviour, and mining of the rules that separate the clusters."""
