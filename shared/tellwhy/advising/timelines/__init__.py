"""Per-period measures of a cohort, by term or by week."""
