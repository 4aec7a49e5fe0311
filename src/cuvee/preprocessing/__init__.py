"""From `mne.io.Raw` to epochs, covariances and the channel projection."""
