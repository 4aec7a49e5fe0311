"""Real auditory and visual averages against dipole fits of their 80-100 ms field."""

import mne
import pytest
from support import sample_subject
from support.simulated_eeg import compute_localization_errors

import cuvee

DIPOLE_POSITIONS_MNI = {
    "Left Auditory": [(-59.2, -34.9, -1.8), (57.8, -26.2, 3.1)],
    "Right Auditory": [(-58.1, -34.8, -2.0), (63.4, -19.3, 3.7)],
    "Both auditory": [(-58.4, -34.9, -2.1), (57.4, -22.9, 5.7)],
    "Left visual": [(12.6, -90.1, -17.7)],
    "Right visual": [(-12.7, -94.8, -9.3)],
}


@pytest.fixture(scope="module")
def subject(real_data):
    evokeds, noise_cov, forward = sample_subject.load_sample_subject(
        real_data / "mne-sample-evoked"
    )
    auditory = [evokeds["Left Auditory"], evokeds["Right Auditory"]]
    return {**evokeds, "Both auditory": mne.combine_evoked(auditory, "nave")}, noise_cov, forward


@pytest.mark.parametrize(
    "condition", ["Right Auditory", "Both auditory", "Left visual", "Right visual"]
)
def test_strongest_meg_patch_is_at_the_dipole_fit(subject, condition):
    evokeds, noise_cov, forward = subject
    table = cuvee.find_sources(evokeds[condition].copy().pick("meg"), forward, noise_cov).clusters
    assert compute_localization_errors(table[:1], DIPOLE_POSITIONS_MNI[condition]).min() < 20
    assert "temporalpole" not in set(table.region)


def test_meg_and_eeg_together_find_both_auditory_cortices(subject):
    evokeds, noise_cov, forward = subject
    table = cuvee.find_sources(evokeds["Both auditory"], forward, noise_cov).clusters
    assert compute_localization_errors(table[:2], DIPOLE_POSITIONS_MNI["Both auditory"]).max() < 20
    assert "temporalpole" not in set(table.region)
