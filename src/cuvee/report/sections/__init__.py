"""The sections of a subject's report. `registry` has those that analysis types declare."""
