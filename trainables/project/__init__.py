"""The snapshot of a user's project, and a run's own copy of it."""
