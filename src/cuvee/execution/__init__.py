"""What surrounds the jobs of a run: the lock, the run state, failures and the preflight."""
