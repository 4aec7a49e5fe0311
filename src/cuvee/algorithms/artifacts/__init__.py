"""Detection of bad channels, line noise, blinks, heartbeats and outlier trials in arrays."""
