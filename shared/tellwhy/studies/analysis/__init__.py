"""A study's exclusions, results, report and exports."""
