"""The DSS estimator and its biases, on simulated sources."""

import subprocess
import sys

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuvee.algorithms.dss import fit_dss
from cuvee.denoise import Band, Contrast, Denoiser, EventAverage, Line, TrialAverage
from cuvee.errors import InputError

SFREQ = 200
TIMES = np.arange(60 * SFREQ) / SFREQ
RHYTHM = np.sin(2 * np.pi * 10 * TIMES)
PULSES = 5 * np.exp(-0.5 * ((TIMES % 1 - 0.5) / 0.03) ** 2)
LABELS = np.arange(60) % 2


def simulate_mixture(time_course, seed=0):
    """Return 12 channels of mixed noise with one source added, and that source's pattern."""
    rng = np.random.default_rng(seed)
    mixing = np.linalg.qr(rng.standard_normal((12, 12)))[0] * np.geomspace(1, 5, 12)
    sources = rng.standard_normal((12, len(time_course)))
    sources[0] = 0.3 * sources[0] + time_course
    return mixing @ sources, mixing[:, 0]


def split_into_trials(data):
    return data.reshape(len(data), -1, SFREQ).transpose(1, 0, 2)


def compute_abs_cosine(first, second):
    return abs(first @ second) / np.linalg.norm(first) / np.linalg.norm(second)


def make_raw(data):
    channel_types = ["eeg"] * 6 + ["mag"] * 6 + ["stim", "eeg"]
    units = np.array([1e-6] * 6 + [1e-14] * 6 + [1, 1])[:, None]
    info = mne.create_info(14, SFREQ, channel_types)
    info["bads"] = ["13"]
    raw = mne.io.RawArray(np.vstack([data, TIMES, TIMES]) * units, info, first_samp=700)
    return raw, units[:12, 0]


@pytest.mark.parametrize(
    ("bias", "time_course", "reshape_data"),
    [
        (Band(9, 11), RHYTHM, np.asarray),
        (Band(9, 11), RHYTHM, split_into_trials),
        (Line(30), np.sin(2 * np.pi * 90 * TIMES), np.asarray),
        (TrialAverage(), PULSES, split_into_trials),
        (EventAverage(np.arange(60) + 0.5, (-0.1, 0.1)), PULSES, np.asarray),
        (lambda data: data[:, 1:] + data[:, :-1], RHYTHM, np.asarray),
    ],
)
def test_each_bias_finds_its_source(bias, time_course, reshape_data):
    data, pattern = simulate_mixture(time_course)
    dss = Denoiser(bias, sfreq=SFREQ).fit(reshape_data(data))
    assert compute_abs_cosine(dss.patterns_[:, 0], pattern) > 0.97
    assert abs(np.corrcoef(dss.components(data)[0], time_course)[0, 1]) > 0.9


def test_band_score_is_a_fraction_of_power():
    scores = Denoiser(Band(5, 15), sfreq=SFREQ).fit(simulate_mixture(RHYTHM)[0] + 1e4).scores_
    assert scores[0] == pytest.approx((0.5 + 0.009) / 0.59, abs=0.01)
    assert scores[1:].mean() == pytest.approx(0.1, abs=0.01)


def test_a_contrast_is_the_same_from_labels_events_and_annotations():
    data, _ = simulate_mixture(RHYTHM * np.repeat(LABELS, SFREQ))
    expected = Denoiser(Contrast(1, 0)).fit(split_into_trials(data), LABELS).scores_
    assert expected[0] == pytest.approx(0.59 / 0.09, rel=0.1)
    raw, _ = make_raw(data)
    raw.set_annotations(mne.Annotations(np.arange(60), 1, np.where(LABELS, "on/left", "off")))
    epochs = mne.Epochs(raw, tmin=0, tmax=1 - 1 / SFREQ, baseline=None)
    for inst in (raw, epochs):
        np.testing.assert_allclose(Denoiser(Contrast("on", "off")).fit(inst).scores_, expected)


def test_scores_agree_with_mne_denoise():
    from mne_denoise.dss import DSS, AverageBias

    trials = split_into_trials(simulate_mixture(PULSES)[0])
    peer_scores = DSS(AverageBias()).fit(trials.transpose(1, 2, 0)).eigenvalues_
    np.testing.assert_allclose(Denoiser(TrialAverage()).fit(trials).scores_, peer_scores, rtol=0.01)


@given(st.integers(0, 1000), st.integers(2, 12), st.sampled_from(["empirical", "oas"]))
def test_fit_is_scale_invariant_and_keep_complements_remove(seed, rank, covariance):
    rng = np.random.default_rng(seed)
    trials = rng.standard_normal((12, rank)) @ rng.standard_normal((10, rank, 40))
    units = 10.0 ** rng.uniform(-14, 2, (12, 1))
    dss, reference_dss = (Denoiser(TrialAverage(), covariance=covariance) for _ in range(2))
    dss.fit(trials * units)
    assert len(dss.scores_) == rank
    np.testing.assert_allclose(dss.scores_, reference_dss.fit(trials).scores_, rtol=1e-5)
    np.testing.assert_allclose(dss.keep(trials * units, range(rank)) / units, trials, atol=1e-6)
    first_component = dss.keep(trials * units, [0]) / units
    np.testing.assert_allclose(
        first_component + reference_dss.remove(trials, [0]), trials, atol=1e-5
    )


@given(st.lists(st.integers(1, 3), min_size=6, max_size=6))
def test_integer_weights_equal_repeated_trials(counts):
    trials = split_into_trials(simulate_mixture(PULSES)[0])[:6]
    for bias in (TrialAverage(), Band(2, 20)):
        weighted = Denoiser(bias, sfreq=SFREQ).fit(trials, sample_weight=counts)
        repeated = Denoiser(bias, sfreq=SFREQ).fit(np.repeat(trials, counts, axis=0))
        np.testing.assert_allclose(weighted.scores_, repeated.scores_)


def test_bad_annotations_and_constant_channels_are_excluded_from_the_fit():
    data, pattern = simulate_mixture(RHYTHM)
    data[:, 1000:1200], data[3], pattern[3] = np.nan, 0.1, 0
    raw, units = make_raw(data)
    dss = Denoiser(Band(9, 11)).fit(raw.set_annotations(mne.Annotations(5, 1, "BAD_gap")))
    assert len(dss.scores_) == 11
    assert compute_abs_cosine(dss.patterns_[:, 0] / units, pattern) > 0.97


def test_rank_keeps_the_largest_eigenvalues_and_shrinkage_improves_conditioning():
    result = fit_dss(np.diag([4.0, 1, 9]), np.eye(3), rank=2, scales=np.ones(3))
    np.testing.assert_allclose(result.scores, [1 / 4, 1 / 9])
    noise = np.random.default_rng(0).standard_normal((2, 30, 20))
    empirical, shrunk = (
        Denoiser(TrialAverage(), covariance=estimator).fit(noise)
        for estimator in ("empirical", "oas")
    )
    assert np.linalg.cond(shrunk.filters_) < np.linalg.cond(empirical.filters_) / 3


@pytest.mark.parametrize("data_type", ["raw", "epochs", "evoked"])
def test_transform_preserves_mne_type_metadata_and_unused_channels(data_type):
    data, pattern = simulate_mixture(RHYTHM)
    raw, units = make_raw(data)
    epochs = mne.make_fixed_length_epochs(raw, 2.0)
    inst = {"raw": raw, "epochs": epochs, "evoked": epochs.average("all")}[data_type]
    before = inst.get_data(inst.ch_names)
    dss = Denoiser(Band(9, 11), 1, "remove")
    result = dss.fit_transform(inst)
    after = result.get_data(inst.ch_names)
    assert type(result) is type(inst) and result.info["bads"] == ["13"]
    np.testing.assert_array_equal(result.times, inst.times)
    np.testing.assert_array_equal(inst.get_data(inst.ch_names), before)
    np.testing.assert_array_equal(after[..., 12:, :], before[..., 12:, :])
    residual_amplitudes = (
        after[..., :12, :] @ RHYTHM[: len(inst.times)] / units / len(inst.times) * 2
    )
    assert np.linalg.norm(residual_amplitudes.reshape(-1, 12).mean(axis=0)) < 0.15
    assert compute_abs_cosine(dss.normalized_patterns_[:, 0], pattern) > 0.9
    reordered = inst.copy().load_data() if data_type == "epochs" else inst.copy()
    reordered.reorder_channels(inst.ch_names[::-1])
    np.testing.assert_allclose(dss.components(reordered), dss.components(inst))


def test_denoiser_is_a_scikit_learn_transformer():
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    trials = split_into_trials(simulate_mixture(RHYTHM * np.repeat(LABELS, SFREQ))[0])
    log_power = FunctionTransformer(lambda data: np.log(data.var(axis=2)))
    pipeline = make_pipeline(Denoiser(Contrast(1, 0)), log_power, LogisticRegression())
    search = GridSearchCV(pipeline, {"denoiser__n_components": [1, 2]}).fit(trials, LABELS)
    assert search.best_score_ == 1
    single_step_pipeline = make_pipeline(Denoiser(TrialAverage(), 2)).fit(trials)
    assert single_step_pipeline.transform(trials).shape == (60, 2, SFREQ)


def test_scikit_learn_is_not_imported():
    code = "import sys, cuvee.denoise; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda data: Denoiser(Band(8, 12)).fit(data), "sampling rate"),
        (lambda data: Denoiser(Band(8, 120), sfreq=SFREQ).fit(data), "0 to 100 Hz"),
        (
            lambda data: Denoiser(Band(8.2, 8.4), sfreq=SFREQ).fit(split_into_trials(data)),
            "too short",
        ),
        (lambda data: Denoiser(TrialAverage()).fit(data), "two trials"),
        (lambda data: Denoiser(TrialAverage).fit(data), "bias must be"),
        (lambda data: Denoiser(np.transpose).fit(data), "12 channels"),
        (lambda data: Denoiser(np.sign).fit(data * np.nan), "not finite"),
        (lambda data: Denoiser(np.sign).fit(data, sample_weight=-TIMES), "negative"),
        (lambda data: Denoiser(np.sign, output="remove").fit(data), "set n_components"),
        (lambda data: Denoiser(np.sign, normalize=None).fit(make_raw(data)[0]), "differ in units"),
        (lambda data: Denoiser(np.sign).transform(data), "fit first"),
        (lambda data: Denoiser(np.sign).fit(data).keep(data, [12]), "0 to 11"),
        (lambda data: Denoiser(np.sign).fit(data).remove(data, [0, 0]), "only once"),
        (lambda data: Denoiser(np.sign).fit(data).transform(data[1:]), "11 channels"),
        (lambda data: Denoiser(Contrast(2, 0)).fit(split_into_trials(data), LABELS), "condition 2"),
        (
            lambda data: Denoiser(EventAverage([400, 800], (0, 1)), sfreq=SFREQ).fit(data),
            "in seconds",
        ),
    ],
)
def test_invalid_input_raises_a_descriptive_error(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call(simulate_mixture(RHYTHM)[0])
