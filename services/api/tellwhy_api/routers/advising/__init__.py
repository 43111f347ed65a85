"""Routes for caseloads, stories, clusters and advisors' actions."""
