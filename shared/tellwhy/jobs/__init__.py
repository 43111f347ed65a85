"""Background jobs: the job table, claims, leases, retries and cleanup."""
