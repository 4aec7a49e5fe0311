"""Recordings and their sidecars as `mne.io.Raw`, without reading the samples."""
