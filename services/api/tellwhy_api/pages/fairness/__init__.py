"""Pages of fairness audits and analyses."""
