"""The power step with each method: plain maps, and changes of power."""

import mne
import numpy as np
import pandas as pd
import pytest
from support.analysis_steps import run_step, write_inputs
from support.inverse_problems import (
    SOURCE_INDEX,
    get_problem,
    simulate_noise,
    simulate_oscillations,
)

import cuvee
from cuvee.algorithms.covariance import compute_sample_covariance
from cuvee.derivatives.enums import InverseMethod, NoiseSource, Units
from cuvee.derivatives.schemas.effect_arrays import EffectArrays
from cuvee.derivatives.schemas.inverse_sidecars import EstimateSidecar, PowerMapSidecar
from cuvee.derivatives.schemas.preprocessing_arrays import EmptyRoomArrays
from cuvee.steps import power

DENSE_METHODS = "eLORETA", "dSPM", "LCMV"


def run_power_step(directory, trial_sets, method, modality="eeg", emptyroom=()):
    """Return the unthresholded map, the effect, and each set's power through the saved filter."""
    write_inputs(directory, trial_sets, modality)
    analysis = {"band": (10, 90), "condition": "a", "window": (0, 0.2)}
    if len(trial_sets) == 2:
        analysis["against"] = {"condition": "b"}
    settings = {"analysis": analysis, "inverse": {"method": method}}
    run_step(power, directory, emptyroom=list(emptyroom), priors=[], **settings)
    spatial_filter = cuvee.read_spatial_filter(directory / "filter.npz")
    channel_names = spatial_filter.channel_names.tolist()
    powers = [
        spatial_filter.apply(mne.Covariance(matrix, channel_names, [], [], 1)).data[:, 0]
        for matrix in map(compute_sample_covariance, trial_sets)
    ]
    unthresholded = mne.read_source_estimate(directory / "unthresholded_stc.h5").data[:, 0]
    return unthresholded, EffectArrays.load(directory / "effect.npz"), powers


@pytest.mark.parametrize("method", ["block-champagne", *DENSE_METHODS])
@pytest.mark.parametrize("modality", ["eeg", "meg+eeg"])
def test_plain_map_and_its_effect_come_from_one_filter(tmp_path, method, modality):
    rng, empty_room_paths = np.random.default_rng(0), []
    trials = simulate_oscillations(rng, 40, 1e-7, modality=modality)
    if modality != "eeg":
        empty_room_paths = [tmp_path / "emptyroom.npz"]
        EmptyRoomArrays(
            data=simulate_noise(rng, 1, 2000, modality)[0],
            channel_names=np.array(get_problem(modality).sensors.channel_names),
            sfreq=200.0,
        ).save(empty_room_paths[0])
    rms, effect, powers = run_power_step(tmp_path, [trials], method, modality, empty_room_paths)
    np.testing.assert_allclose(rms**2, powers[0], rtol=1e-3)
    assert rms[SOURCE_INDEX] > 0.7 * rms.max()
    is_current = method in ("block-champagne", "eLORETA")
    expected_decibels = 20 * np.log10(rms * (1e9 if is_current else 1))
    np.testing.assert_allclose(effect.effect[:, 0], expected_decibels, atol=0.3)
    sidecar = PowerMapSidecar.load(tmp_path / "sidecar.json")
    assert sidecar.method is (InverseMethod.ELORETA if is_current else InverseMethod(method))
    assert sidecar.units is (Units.AMPERE_METRE if is_current else Units.NOISE_STANDARD_DEVIATIONS)
    expected_noise = NoiseSource.EMPTY_ROOM if empty_room_paths else NoiseSource.WHITE
    assert sidecar.noise_source is expected_noise


@pytest.mark.parametrize("method", ["block-champagne", *DENSE_METHODS])
@pytest.mark.parametrize("sign", [1, -1])
def test_change_of_power_is_detected_with_its_sign(tmp_path, method, sign):
    rng = np.random.default_rng(0)
    trial_sets = [simulate_oscillations(rng, 30, 5e-8), simulate_oscillations(rng, 20, 1e-8)]
    root, effect, powers = run_power_step(tmp_path, trial_sets[::sign], method)
    strongest = pd.read_csv(tmp_path / "clusters.tsv", sep="\t").iloc[0]
    assert (strongest.sign, strongest.p_value) == (sign, 0.005)
    assert sign * mne.read_source_estimate(tmp_path / "x_stc.h5").data[SOURCE_INDEX, 0] > 0
    assert effect.units is Units.DECIBELS
    assert sign * effect.effect[SOURCE_INDEX, 0] > 2
    assert EstimateSidecar.load(tmp_path / "sidecar.json").method is InverseMethod(method)
    if method in DENSE_METHODS:
        change = powers[0] - powers[1]
        np.testing.assert_allclose(root * np.abs(root), change, atol=1e-4 * np.abs(change).max())


def test_clusters_of_constant_power_are_rarely_detected(tmp_path_factory):
    false_positive_count = 0
    for seed in range(12):
        rng, directory = np.random.default_rng(seed), tmp_path_factory.mktemp("null")
        trial_sets = [simulate_oscillations(rng, count, 5e-8) for count in (30, 12)]
        run_power_step(directory, trial_sets, DENSE_METHODS[seed % 3])
        false_positive_count += mne.read_source_estimate(directory / "x_stc.h5").data.any()
    assert false_positive_count <= 2
