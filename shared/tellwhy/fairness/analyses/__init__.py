"""Model comparisons, path analysis, resampling and survey scoring."""
