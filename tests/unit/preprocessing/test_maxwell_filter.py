"""Bad channels, tSSS and movement compensation, against simulated fields."""

import mne
import numpy as np
import pytest
from support.bids_datasets import (
    get_bids_path,
    ingest_first_recording,
    make_neuromag_info,
    write_meg,
)
from support.simulated_meg import (
    add_head_coils,
    compute_cortical_fields,
    compute_relative_error,
    digitize_head,
    make_head_positions,
    make_sensor_noise_mixing,
    move_head,
)

from cuvee.config import PreprocessingConfig
from cuvee.errors import InputError
from cuvee.io.spans import make_good_sample_mask
from cuvee.preprocessing import disk_cache, recording
from cuvee.preprocessing.empty_room import preprocess_empty_room

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SFREQ, DURATION = 500, 12
INFO = digitize_head(make_neuromag_info(SFREQ), SFREQ)
NOISE_LEVELS = make_sensor_noise_mixing(INFO).diagonal()[:, None]
FIRST_TIME = 7


def make_source(times):
    return 100e-9 * np.sin(2 * np.pi * 11 * times)


def simulate_samples(infos, seed=0):
    """Return sensor noise and an 11 Hz source, with the head at each of `infos` in turn."""
    parts = np.split(make_source(np.arange(SFREQ * DURATION) / SFREQ), len(infos))
    fields = [compute_cortical_fields(info)[0] for info in infos]
    data = np.hstack([np.outer(field, part) for field, part in zip(fields, parts, strict=True)])
    return data + NOISE_LEVELS * np.random.default_rng(seed).standard_normal(data.shape)


def compute_field_error(raw, start_time, stop_time):
    """Return the relative error of the source's field, as regression finds it in an interval."""
    is_inside = (start_time <= raw.times) & (raw.times < stop_time)
    source = make_source(raw.times[is_inside])
    field = raw.get_data("meg")[:, is_inside] @ source / (source @ source)
    return compute_relative_error(field, compute_cortical_fields(INFO)[0], INFO)


@pytest.fixture(scope="module")
def basis_error():
    """The error of MNE's filter on clean data of a head at rest, from its truncated basis."""
    raw = mne.io.RawArray(simulate_samples([INFO]), INFO)
    return compute_field_error(mne.preprocessing.maxwell_filter(raw, (0, 0, 0.04)), 1, 11)


def compute_rank(data):
    return np.linalg.matrix_rank(data / NOISE_LEVELS, rtol=1e-5)


def test_miscalibrated_channel_is_found_before_it_spreads(tmp_path, basis_error):
    """The channel correlates with its neighbours, so only the Maxwell basis reveals it."""
    data = simulate_samples([INFO])
    background = compute_cortical_fields(INFO)[1]
    data += (
        1e-9 * background @ np.random.default_rng(1).standard_normal((background.shape[1], 6000))
    )
    index = np.abs(compute_cortical_fields(INFO)[0]).argmax()
    data[index] *= -1
    write_meg(tmp_path, mne.io.RawArray(data, INFO))
    raw, sidecar = ingest_first_recording(tmp_path, PreprocessingConfig(maxwell=True))
    assert sidecar.maxwell_bad_channels == [INFO.ch_names[index]]
    assert sidecar.detected_bad_channels == {INFO.ch_names[index]: "noisy"}
    assert compute_field_error(raw, 1, 11) < 1.2 * basis_error


def simulate_interference(seed):
    """Return the field of a magnetic dipole at the jaw, which is in neither part of the basis."""
    locations = np.array([channel["loc"] for channel in INFO["chs"]])
    position = mne.transforms.apply_trans(
        np.linalg.inv(INFO["dev_head_t"]["trans"]), [0.03, 0.07, -0.06]
    )

    def compute_normal_field(offset):
        vectors = locations[:, :3] + offset * locations[:, 3:6] - position
        distances = np.linalg.norm(vectors, axis=1, keepdims=True)
        field = 3 * vectors * vectors[:, 2:] / distances**5 - [0, 0, 1] / distances**3
        return np.sum(field * locations[:, 9:12], axis=1)

    gradient = (compute_normal_field(0.0084) - compute_normal_field(-0.0084)) / 0.0168
    field = np.where(np.array(INFO.get_channel_types()) == "mag", compute_normal_field(0), gradient)
    time_course = np.random.default_rng(seed).standard_normal(SFREQ * DURATION)
    return np.outer(1e-10 * field / np.abs(compute_normal_field(0)).max(), time_course)


def test_tsss_removes_nearby_interference_from_recording_and_empty_room(tmp_path, basis_error):
    write_meg(tmp_path, mne.io.RawArray(simulate_samples([INFO]) + simulate_interference(1), INFO))
    noise = NOISE_LEVELS * np.random.default_rng(2).standard_normal((306, SFREQ * DURATION))
    stem = write_meg(
        tmp_path, mne.io.RawArray(noise + simulate_interference(3), INFO), name="sub-01_task-noise"
    )
    levels = {}
    for has_tsss in (False, True):
        # A low-pass filter this low would leave tSSS too few dimensions, if it came first.
        settings = PreprocessingConfig(maxwell=True, tsss=has_tsss, lowpass=15, clean=False)
        raw, sidecar = ingest_first_recording(tmp_path, settings)
        expected = np.outer(compute_cortical_fields(INFO)[0], make_source(raw.times))
        empty_room_path = get_bids_path(stem, "meg.fif")
        empty_room = preprocess_empty_room(tmp_path, empty_room_path, raw.info, sidecar, settings)
        residuals = (raw.get_data() - expected, empty_room.data)
        levels[has_tsss] = np.array(
            [(data / NOISE_LEVELS)[:, 250:-250].std() for data in residuals]
        )
    assert (levels[True] < 0.05 * levels[False]).all()
    assert compute_field_error(raw, 1, 11) < 1.2 * basis_error
    assert (sidecar.tsss_duration, sidecar.tsss_correlation) == (10, 0.98)
    with pytest.raises(InputError, match=r"no continuous 20 s; lower preprocessing\.tsss_duration"):
        ingest_first_recording(
            tmp_path, PreprocessingConfig(tsss=True, tsss_duration=20, clean=False)
        )


@pytest.fixture(scope="module")
def moving_head():
    """A recording whose head moves by 15 mm after 6 s, with its true positions."""
    infos = [INFO, move_head(INFO, 15)]
    data = np.vstack([simulate_samples(infos), np.zeros(SFREQ * DURATION)])
    raw = mne.io.RawArray(data, add_head_coils(INFO), first_samp=FIRST_TIME * SFREQ)
    times = FIRST_TIME + np.array([0, 5.9, 6])
    return raw, make_head_positions(times, [INFO, *infos])


@pytest.mark.parametrize(("source", "has_tsss"), [("coils", False), ("file", True)])
def test_movement_is_compensated_by_default(tmp_path, moving_head, source, has_tsss, basis_error):
    raw, positions = moving_head
    if source == "coils":
        raw = mne.simulation.add_chpi(raw.copy(), positions, interp="zero")
    stem = write_meg(tmp_path, raw)
    if source == "file":
        mne.chpi.write_head_pos(get_bids_path(stem, "headpos.pos"), positions)
    settings = PreprocessingConfig(tsss=has_tsss)
    compensated, sidecar = ingest_first_recording(tmp_path, settings)
    plain, _ = ingest_first_recording(
        tmp_path, PreprocessingConfig(movement_compensation=False, clean=False)
    )
    assert compute_field_error(plain, 7, 11) > 0.3
    assert (
        max(compute_field_error(compensated, *span) for span in [(1, 5), (7, 11)])
        < 1.2 * basis_error
    )
    assert sidecar.head_movements_mm == pytest.approx([15], abs=3)
    assert not sidecar.detected_bad_channels

    noise = NOISE_LEVELS * np.random.default_rng(2).standard_normal((306, SFREQ * DURATION))
    stem = write_meg(tmp_path, mne.io.RawArray(noise, INFO), name="sub-01_task-noise")
    empty_room_path = get_bids_path(stem, "meg.fif")
    empty_room = preprocess_empty_room(
        tmp_path, empty_room_path, compensated.info, sidecar, settings
    )
    rank = compute_rank(compensated.get_data())
    assert 60 < rank <= 80
    assert compute_rank(np.hstack([compensated.get_data(), empty_room.data])) == rank


def test_head_coils_that_are_off_cause_no_maxwell_filtering(tmp_path, moving_head):
    write_meg(tmp_path, moving_head[0])
    sidecar = ingest_first_recording(tmp_path)[1]
    assert (sidecar.maxwell_calibration_files, sidecar.head_movements_mm) == (None, [])


def test_excursion_beyond_the_limit_is_a_bad_span(tmp_path, moving_head):
    path = get_bids_path(write_meg(tmp_path, moving_head[0]), "headpos.pos")
    infos = [INFO, INFO, move_head(INFO, 40), INFO]
    mne.chpi.write_head_pos(path, make_head_positions(FIRST_TIME + np.array([0, 4, 5, 6]), infos))
    raw, _ = ingest_first_recording(tmp_path)
    assert np.flatnonzero(~make_good_sample_mask(raw)).tolist() == list(range(4 * SFREQ, 6 * SFREQ))
    mne.chpi.write_head_pos(path, make_head_positions([100, 200], [INFO, INFO]))
    with pytest.raises(InputError, match=r"headpos\.pos must have head positions between 7\.0 and"):
        ingest_first_recording(tmp_path)


def test_runs_on_disk_share_one_subspace_and_keep_their_event_rows(
    tmp_path, moving_head, monkeypatch
):
    def annotate_with_extras(runs, _):
        for index, run in enumerate(runs):
            run.raw.set_annotations(mne.Annotations([3], 0, "go", extras=[{"row": index}]))

    monkeypatch.setattr(recording, "annotate_runs", annotate_with_extras)
    monkeypatch.setattr(disk_cache, "_MAX_IN_MEMORY_SIZE", 0)
    raw, positions = moving_head
    write_meg(tmp_path, raw, name="sub-01_task-a_run-1")
    mne.chpi.write_head_pos(tmp_path / "sub-01/meg/sub-01_task-a_run-1_headpos.pos", positions)
    moved_info = move_head(INFO, -8)
    write_meg(
        tmp_path,
        mne.io.RawArray(simulate_samples([moved_info]), moved_info),
        name="sub-01_task-a_run-2",
    )
    raw, sidecar = ingest_first_recording(tmp_path, PreprocessingConfig(tsss=True, clean=False))
    events = raw.annotations[raw.annotations.description == "go"]
    assert (events.onset.tolist(), list(events.extras)) == ([3, 15], [{"row": 0}, {"row": 1}])
    assert sidecar.head_movements_mm == [pytest.approx(15, abs=3), None]
    assert compute_rank(raw.get_data()) <= 80
    assert compute_field_error(raw, 13, 23) < 0.1
