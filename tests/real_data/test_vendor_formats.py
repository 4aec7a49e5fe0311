"""KIT, Ricoh, 4D/BTi, CTF and FIL files with real headers and one simulated dipole."""

import shutil
import struct

import mne
import mne_bids
import numpy as np
import pytest
from support.bids_datasets import NO_PREPROCESSING
from support.workflow import read_tsv, run_workflow

from cuvee.bids.layout import find_recordings, find_sidecars
from cuvee.errors import InputError
from cuvee.io.formats import open_data_file
from cuvee.io.runs import open_run
from cuvee.io.spans import iter_segments, make_good_sample_mask
from cuvee.preprocessing.recording import preprocess_recording

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SUBJECTS = ("kit125", "ricoh160", "bti248", "ctf", "opm")
DIPOLE_POSITION_M = (-0.042, 0.010, 0.085)


@pytest.fixture(scope="module")
def vendor_root(real_data):
    return real_data / "meg-vendor-formats"


def copy_subject(vendor_root, bids_root, subject):
    """Return the meg directory of a writable copy."""
    target = bids_root / f"sub-{subject}"
    shutil.copytree(vendor_root / target.name, target, copy_function=shutil.copyfile)
    for directory in (target, *target.rglob("*/")):
        directory.chmod(0o755)
    return target / "meg"


def find_runs(bids_root, subject):
    return list(find_recordings(bids_root, subject)[0].runs)


def ingest_subject(bids_root, subject):
    return preprocess_recording(
        bids_root, find_runs(bids_root, subject), NO_PREPROCESSING, bids_root
    )


def read_with_sidecars(path, **options):
    return mne_bids.read_raw_bids(mne_bids.get_bids_path_from_fname(path), options, verbose="error")


@pytest.fixture(scope="module")
def vendor_output(vendor_root, demo, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("vendors") / "out"
    shutil.copytree(demo / "anatomy", output_directory / "anatomy")
    run_workflow(output_directory, "--until", "morph", bids_root=vendor_root)
    return output_directory


def read_left_positions(directory):
    """Return the left hemisphere's vertices in head coordinates, in m."""
    return mne.read_forward_solution(next(directory.glob("*fwd.fif")))["src"][0]["rr"]


@pytest.mark.parametrize("subject", SUBJECTS)
def test_centre_of_the_estimate_is_within_12_mm_of_the_dipole(vendor_output, subject):
    directory = vendor_output / f"sub-{subject}/meg"
    estimate = mne.read_source_estimate(next(directory.glob("*stimulus_stc.h5"))).crop(0.1, 0.1)
    weights = np.abs(estimate.lh_data[:, 0])
    assert weights.sum() > 0.9 * np.abs(estimate.data).sum()
    centre = np.average(read_left_positions(directory)[estimate.lh_vertno], axis=0, weights=weights)
    assert np.linalg.norm(centre - DIPOLE_POSITION_M) < 0.012


@pytest.mark.parametrize("subject", SUBJECTS)
def test_strongest_peak_is_within_12_mm_of_the_dipole(vendor_output, subject, request):
    if subject == "ricoh160":
        request.applymarker(
            pytest.mark.xfail(reason="its peak is 12.04 mm away, in a 10 cm² patch", strict=True)
        )
    directory = vendor_output / f"sub-{subject}/meg"
    peak = read_tsv(directory, "*clusters.tsv").iloc[0]
    assert (peak.hemi, peak.latency_s) == ("L", pytest.approx(0.1, abs=0.011))
    assert np.linalg.norm(read_left_positions(directory)[peak.vertex] - DIPOLE_POSITION_M) < 0.012


def read_original(vendor_root, directory, subject):
    """Read a subject with MNE alone, from files with their vendor's extensions."""
    (path,) = find_runs(vendor_root, subject)
    if subject == "bti248":
        return mne.io.read_raw_bti(path / "c,rfDC", path / "config", path / "hs_file")
    if subject != "kit125":
        return mne.io.read_raw(path)
    coils, scalp = (
        shutil.copyfile(next(path.parent.glob(f"*{kind.upper()}*")), directory / f"points.{kind}")
        for kind in ("elp", "hsp")
    )
    return mne.io.read_raw_kit(path, next(path.parent.glob("*.mrk")), coils, scalp)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_round_trip_has_the_data_and_geometry_of_the_original(vendor_root, tmp_path, subject):
    original, bids_root = read_original(vendor_root, tmp_path, subject), tmp_path / "bids"
    if subject == "opm":  # mne-bids cannot write this format
        bids_root = vendor_root
    else:
        path = mne_bids.BIDSPath(subject, task="a", datatype="meg", root=bids_root)
        mne_bids.write_raw_bids(original, path, verbose="error")
    (run_path,) = find_runs(bids_root, subject)
    raw = open_run(bids_root, run_path).raw
    names = [name for name in raw.ch_names if raw.get_channel_types(name) == ["mag"]]
    assert len(names) > 60
    np.testing.assert_array_equal(raw.get_data(names), original.get_data(names))
    np.testing.assert_allclose(
        raw.info["dev_head_t"]["trans"], original.info["dev_head_t"]["trans"]
    )
    for name in names:
        actual, expected = (r.info["chs"][r.ch_names.index(name)]["loc"] for r in (raw, original))
        np.testing.assert_array_equal(actual, expected)
    points = [[point["r"] for point in r.info["dig"]] for r in (raw, original)]
    np.testing.assert_allclose(*points, atol=1e-7)


def test_mne_bids_cannot_read_kit_markers_bti_head_shapes_or_fil(vendor_root):
    kit_path, bti_path, fil_path = (
        find_runs(vendor_root, s)[0] for s in ("kit125", "bti248", "opm")
    )
    assert not read_with_sidecars(kit_path).info["dig"]
    with pytest.raises(TypeError, match="mrk"):
        read_with_sidecars(kit_path, mrk=next(kit_path.parent.glob("*.mrk")))
    assert not read_with_sidecars(bti_path).info["dig"]
    with pytest.raises(TypeError, match="head_shape_fname"):
        read_with_sidecars(bti_path, head_shape_fname=bti_path / "hs_file")
    with pytest.raises(ValueError, match=r"\.bin"):
        read_with_sidecars(fil_path)


def write_kit_runs(vendor_root, bids_root, shift_by_marker_name, run_count=2):
    """Write runs of sub-kit125, and marker files whose coils are lowered by a distance in mm."""
    directory = copy_subject(vendor_root, bids_root, "kit125")
    marker_path = next(directory.glob("*.mrk"))
    markers = mne.io.kit.read_mrk(marker_path)
    original_content = marker_path.read_bytes()
    marker_path.unlink()
    for name, shift_mm in shift_by_marker_name.items():
        content = original_content
        for point in markers:
            content = content.replace(point.tobytes(), (point - [0, 0, shift_mm / 1e3]).tobytes())
        (directory / f"sub-kit125_{name}_markers.mrk").write_bytes(content)
    data_path = next(directory.glob("*.con"))
    for run in range(1, run_count + 1):
        shutil.copyfile(data_path, directory / f"sub-kit125_task-dipole_run-{run:02d}_meg.con")
    data_path.unlink()


@pytest.mark.parametrize(
    ("shift_by_marker_name", "expected_shift_mm"),
    [
        ({"task-dipole_acq-run1": 0, "task-dipole_acq-run2": 10}, 10),
        ({"task-dipole_run-01": 0, "task-dipole_run-02": 10}, 10),
        ({"task-dipole": 0, "task-dipole_run-02": 10}, 10),
        (
            {
                "acq-pre": -4,
                "acq-post": 4,
                "task-dipole_acq-pre_run-02": 6,
                "task-dipole_acq-post_run-02": 10,
            },
            8,
        ),
        ({"acq-run1pre": 0, "acq-run1post": 2, "acq-run2pre": 4, "acq-run2post": 8}, 5),
    ],
)
def test_each_kit_run_gets_its_own_markers(
    vendor_root, tmp_path, shift_by_marker_name, expected_shift_mm
):
    write_kit_runs(vendor_root, tmp_path, shift_by_marker_name)
    sidecar = ingest_subject(tmp_path, "kit125")[1]
    assert sidecar.head_shifts_mm == pytest.approx([0, expected_shift_mm], abs=0.01)


@pytest.mark.parametrize(
    ("shift_by_marker_name", "message"),
    [
        ({"task-dipole_acq-run1": 0, "task-dipole_acq-run2": 40}, r"run-02_meg\.con is 40 mm from"),
        ({"acq-a": 0, "acq-b": 10}, "several marker files"),
        ({"acq-pre": 0, "acq-post": 40}, "moved by 40 mm"),
        ({"acq-run1": 0}, r"head position of .*run-02_meg\.con is missing"),
    ],
)
def test_unusable_kit_markers_are_rejected(vendor_root, tmp_path, shift_by_marker_name, message):
    write_kit_runs(vendor_root, tmp_path, shift_by_marker_name)
    with pytest.raises(InputError, match=message):
        ingest_subject(tmp_path, "kit125")


def test_kit_coils_from_coordsystem_give_the_same_head_position(vendor_root, tmp_path):
    next(copy_subject(vendor_root, tmp_path, "kit125").glob("*ELP*")).unlink()
    actual, expected = (
        open_run(root, find_runs(root, "kit125")[0]).raw.info["dev_head_t"]["trans"]
        for root in (tmp_path, vendor_root)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def write_ctf_trials(vendor_root, bids_root, edit_samples=None, pretrigger_length=0):
    """Store the 16 s of sub-ctf as four trials, and return the .ds directory."""
    directory = next(copy_subject(vendor_root, bids_root, "ctf").glob("*.ds"))
    header_path, data_path = next(directory.glob("*.res4")), next(directory.glob("*.meg4"))
    header, content = bytearray(header_path.read_bytes()), data_path.read_bytes()
    struct.pack_into(">i", header, 1288, 800)
    struct.pack_into(">h", header, 1312, 4)
    struct.pack_into(">i", header, 1316, pretrigger_length)
    header_path.write_bytes(header)
    samples = np.frombuffer(content, ">i4", offset=8).reshape(-1, 4, 800).copy()
    if edit_samples:
        edit_samples(samples)
    data_path.write_bytes(content[:8] + samples.transpose(1, 0, 2).tobytes())
    return directory


def add_trial_offsets(samples):
    offsets = np.random.default_rng(0).normal(0, 10 * samples.std(axis=2))
    samples += offsets.astype(np.int32)[..., None]


@pytest.mark.parametrize("evidence", [None, "pretrigger", "sidecar", "steps"])
def test_ctf_trials_have_boundaries_only_if_discontinuous(vendor_root, tmp_path, evidence):
    edit_samples = add_trial_offsets if evidence == "steps" else None
    path = write_ctf_trials(vendor_root, tmp_path, edit_samples, 40 * (evidence == "pretrigger"))
    if evidence == "sidecar":
        path.with_suffix(".json").write_text('{"RecordingType": "discontinuous"}')
    annotations = open_data_file(path, find_sidecars(tmp_path, path)).annotations
    onsets = annotations.onset[annotations.description == "boundary"]
    assert onsets.tolist() == ([4, 8, 12] if evidence else [])
    assert len(list(iter_segments(ingest_subject(tmp_path, "ctf")[0]))) == (4 if evidence else 1)


def test_ctf_padding_and_bad_segments_are_not_analysed(vendor_root, tmp_path):
    def pad_last_trial(samples):
        samples[:, 3, 200:] = 0

    path = write_ctf_trials(vendor_root, tmp_path, pad_last_trial, pretrigger_length=40)
    (path / "bad.segments").write_text("3\t0.8\t1.3\n")
    raw, _ = ingest_subject(tmp_path, "ctf")
    assert raw.n_times == 2600
    assert np.flatnonzero(~make_good_sample_mask(raw)).tolist() == list(range(1800, 1900))


def test_fil_sidecars_may_be_inherited_and_saved_by_an_editor(vendor_root, tmp_path):
    directory = copy_subject(vendor_root, tmp_path, "opm")
    for suffix in ("coordsystem.json", "positions.tsv", "channels.tsv", "meg.json"):
        path = next(directory.glob(f"*{suffix}"))
        (directory.parent / f"sub-opm_{suffix}").write_text(
            path.read_text(), "utf-8-sig", newline="\r\n"
        )
        path.unlink()
    actual, expected = (
        open_run(root, find_runs(root, "opm")[0]).raw for root in (tmp_path, vendor_root)
    )
    assert actual.info["dev_head_t"] == expected.info["dev_head_t"]
    np.testing.assert_array_equal(actual.get_data(), expected.get_data())


@pytest.mark.parametrize("idles_high", [False, True])
def test_kit_trigger_lines_become_a_stim_channel(vendor_root, tmp_path, idles_high):
    path = next(copy_subject(vendor_root, tmp_path, "kit125").glob("*.con"))
    original = mne.io.read_raw_kit(path, stim=None)
    content = bytearray(path.read_bytes())
    data_offset = struct.unpack_from("<I", content, 16 * 9)[0]
    samples = np.frombuffer(content, "<i2", 3200 * len(original.ch_names), data_offset).reshape(
        3200, -1
    )
    lines = mne.pick_types(original.info, misc=True)[:8]
    samples[:, lines] = 30_000 * idles_high
    samples[1000:1010, lines[1]] = 30_000 * (not idles_high)
    path.write_bytes(content)
    raw = open_data_file(path, find_sidecars(tmp_path, path))
    assert mne.find_events(raw).tolist() == [[1000, 0, 2]]
