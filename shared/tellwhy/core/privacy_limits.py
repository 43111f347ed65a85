"""Limits that prevent an aggregate from disclosing one student's data."""

# No statistic, rank or comparison is reported for a group with fewer students.
MIN_GROUP_SIZE = 10
