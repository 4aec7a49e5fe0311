"""Automatic cleaning of public EEG and MEG recordings."""

import mne_bids
import numpy as np
import pytest

from cuvee.denoise import clean, remove_line_noise
from cuvee.io.electrodes import set_electrode_positions


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("relative_path", "has_blinks"),
    [
        ("eeglab-visual/sub-01/eeg/sub-01_task-attention_eeg.vhdr", True),
        ("physionet-motor/sub-001/eeg/sub-001_task-motor_run-1_eeg.edf", True),
        ("physionet-motor/sub-001/eeg/sub-001_task-eyesclosed_eeg.edf", False),
        ("neuromag-short/sub-sample/meg/sub-sample_task-audvis_meg.fif", False),
    ],
)
def test_only_line_noise_and_blinks_are_removed(real_data, relative_path, has_blinks):
    bids_path = mne_bids.get_bids_path_from_fname(real_data / relative_path)
    raw = mne_bids.read_raw_bids(bids_path).load_data()
    assert remove_line_noise(raw)[0]["frequencies"][0] == 60
    if "eeg" in raw:
        set_electrode_positions(raw, real_data, [])
    result = clean(raw.filter(0.3, 40))
    assert not result.bad_channels
    assert [component.kind for component in result.components] == ["blink"] * has_blinks
    for component in result.components:
        assert max(component.pattern, key=component.pattern.get).startswith("Fp")
        assert np.ptp(component.trace.after) < 0.2 * np.ptp(component.trace.before)
