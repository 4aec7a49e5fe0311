"""Simulated scalp fields confirm their own layout, contradict others, and reveal bridges."""

from functools import cache
from pathlib import Path

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuvee.errors import InputError
from cuvee.io.runs import Run
from cuvee.preprocessing.channel_projection import ChannelProjection
from cuvee.preprocessing.electrode_checks import check_electrodes

SAMPLE_COUNT = 3000
MONTAGE_NAMES = "biosemi16", "fsaverage_1020", "biosemi64", "GSN-HydroCel-128", "GSN-HydroCel-256"


@cache
def make_head(montage_name):
    """Return a cap's Info, and the lead field of 300 dipoles in a four-layer sphere."""
    montage = mne.channels.make_standard_montage(montage_name)
    info = mne.create_info(montage.ch_names, 100, "eeg").set_montage(montage)
    sphere = mne.make_sphere_model((0, 0.005, 0.04), 0.09)
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((100, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    positions = sphere["r0"] + rng.uniform(0.04, 0.07, (100, 1)) * directions
    src = mne.setup_volume_source_space(pos={"rr": positions, "nn": directions})
    return info, mne.make_forward_solution(info, None, src, sphere)["sol"]["data"]


def simulate_data(montage_name, seed=0, source_count=300, noise_fraction=0.02):
    rng, leadfield = np.random.default_rng(seed), make_head(montage_name)[1]
    data = rng.permutation(leadfield.T)[:source_count].T @ rng.normal(
        size=(source_count, SAMPLE_COUNT)
    )
    return 1e-5 * (data / data.std() + noise_fraction * rng.standard_normal(data.shape))


def run_checks(montage_name, data, should_clean=True):
    raw = mne.io.RawArray(data, make_head(montage_name)[0].copy())
    run = Run(Path("a_eeg.edf"), [], raw, [], f"{montage_name} names")
    check_electrodes(raw, run, should_clean)
    return raw, run.notes


@pytest.mark.parametrize("montage_name", MONTAGE_NAMES)
def test_true_layout_passes_without_bridges_and_a_shuffled_one_fails(montage_name):
    data = simulate_data(montage_name)
    raw, notes = run_checks(montage_name, data - data[3])
    assert (notes, raw.info["projs"]) == ([], [])
    with pytest.raises(InputError, match=rf"\({montage_name} names\) do not fit its data"):
        run_checks(montage_name, np.random.default_rng(0).permutation(data))


@pytest.mark.parametrize(
    ("true_name", "wrong_name"),
    [("easycap-M43", "GSN-HydroCel-64_1.0"), ("GSN-HydroCel-64_1.0", "biosemi64")],
)
def test_another_cap_of_the_same_size_fails(true_name, wrong_name):
    with pytest.raises(InputError, match="do not fit its data"):
        run_checks(wrong_name, simulate_data(true_name))


@pytest.mark.parametrize("montage_name", ["biosemi64", "GSN-HydroCel-128"])
@pytest.mark.parametrize("offset", [-1, 1])
def test_positions_that_are_off_by_one_row_fail(montage_name, offset):
    with pytest.raises(InputError, match="do not fit its data"):
        run_checks(montage_name, np.roll(simulate_data(montage_name), offset, axis=0))


@given(
    st.integers(0, 999),
    st.integers(1, 30),
    st.sampled_from([0.02, 0.3, 1, 10]),
)
def test_few_sources_or_much_noise_never_refuse_the_true_layout(seed, source_count, noise_fraction):
    run_checks("biosemi64", simulate_data("biosemi64", seed, source_count, noise_fraction))


def test_data_without_spatial_structure_contradict_no_layout():
    rng = np.random.default_rng(0)
    noise = rng.uniform(1e-6, 1e-5, (64, 1)) * rng.standard_normal((64, SAMPLE_COUNT))
    artifact = 1e-4 * np.outer(rng.standard_normal(64), rng.standard_normal(SAMPLE_COUNT))
    for data in (noise, noise + artifact, 0 * noise, rng.standard_normal((64, 4)) @ noise[:4]):
        run_checks("biosemi64", data)


@pytest.mark.parametrize(
    ("montage_name", "names"),
    [("biosemi64", ["P8", "PO8"]), ("GSN-HydroCel-256", ["E9", "E44", "E45"])],
)
def test_bridged_electrodes_are_averaged_in_data_and_lead_field(montage_name, names):
    (info, leadfield), data = make_head(montage_name), simulate_data(montage_name)
    picks = mne.pick_channels(info.ch_names, names)
    noise = 1e-7 * np.random.default_rng(1).standard_normal((len(picks), SAMPLE_COUNT))
    data[picks] = data[picks].mean(axis=0) + noise
    raw, [note] = run_checks(montage_name, data)
    assert note.startswith(f"bridged electrodes: {', '.join(names)} (")
    expected = leadfield - leadfield.mean(axis=0)
    expected[picks] = expected[picks].mean(axis=0)
    projector = ChannelProjection(raw.info, raw.ch_names).projector
    np.testing.assert_allclose(projector @ leadfield, expected, atol=1e-5 * np.abs(expected).max())
    raw, notes = run_checks(montage_name, data, should_clean=False)
    assert (len(notes), raw.info["projs"]) == (1, [])
