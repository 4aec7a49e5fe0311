"""Metadata of a BIDS dataset: file names, sidecars and tables. No samples are read."""
