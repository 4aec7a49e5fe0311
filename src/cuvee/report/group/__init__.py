"""A group's report."""
