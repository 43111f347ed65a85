"""Routes for fairness audits and analyses."""
