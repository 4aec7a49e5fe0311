"""A real recording and its epochs, preprocessed as in the workflow."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from cuvee.config import PreprocessingConfig
from cuvee.preprocessing import epoching
from cuvee.preprocessing.epoch_data import CONDITION
from cuvee.preprocessing.recording import preprocess_recording


def get_data_directories(args):
    """Return `args.data` or, under `--tiny` without it, the directory in CUVEE_TEST_DATA."""
    if args.tiny and not args.data and "CUVEE_TEST_DATA" in os.environ:
        return [Path(os.environ["CUVEE_TEST_DATA"])]
    return args.data


def read_preprocessed_raw(bids_root, recording):
    with TemporaryDirectory() as scratch_directory:
        runs = list(recording.runs)
        raw = preprocess_recording(bids_root, runs, PreprocessingConfig(), Path(scratch_directory))[
            0
        ]
        return raw.load_data()


def make_epochs(raw, analysis, onset_samples=None):
    """Epoch at `onset_samples`, by default the events of `analysis`, and reject outlier trials."""
    if onset_samples is None:
        onsets_by_condition = epoching.find_onset_samples(raw, analysis, None)
    else:
        onsets_by_condition = {CONDITION: onset_samples}
    lag_range = epoching.compute_lag_range(raw, onsets_by_condition, analysis)
    usable_onsets = epoching.select_usable_onsets(raw, onsets_by_condition[CONDITION], lag_range)
    epochs = epoching.extract_epochs(raw, {CONDITION: usable_onsets}, lag_range, analysis)
    epoching.reject_outlier_epochs(epochs)
    return epochs
