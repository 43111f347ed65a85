"""Caseloads, timelines, clusters and stories, and how advisors rely on predictions."""
