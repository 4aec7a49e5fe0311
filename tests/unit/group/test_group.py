"""The morph and group steps, on maps with simulated sources."""

import json
from dataclasses import asdict, replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cuvee.anatomy import template
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.errors import InputError
from cuvee.simulation.group_maps import simulate_maps, write_template_anatomy
from cuvee.simulation.signals import make_gabor_pulse
from cuvee.steps import group, morph

VERTEX_POSITIONS = np.vstack(
    [template.read_surface("white", hemi)[0] for hemi in template.HEMISPHERES]
)
SOURCE_POSITIONS = np.array([(-40, -24, 58), (30, -85, 8)])
LATENCIES = np.array([0.08, 0.2])
AMPLITUDES = np.c_[np.linspace(3, 5, 10), [-2, -1, -3, -2.5, -1.5, -3, 0, -2, -3, -2]]
TABLES = "scores", "time_courses", "regions", "clusters", "subject_values", "region_tests"
OUTPUT_NAMES = {
    **{name: f"{name}.npz" for name in ("components", "maps")},
    **{name: f"{name}.tsv" for name in TABLES},
    **{name: f"{name}.func.gii" for name in ("left_gifti", "right_gifti")},
    "sidecar": "group.json",
}
POWER_TIMES = np.zeros(1)


class Study:
    """Writes members through the morph step, and runs the group step on them."""

    def __init__(self, directory):
        self.directory, self.members, self.rng = directory, [], np.random.default_rng(0)
        write_template_anatomy(directory / "atlas.npz", directory / "morph.npz")

    def add_member(self, subject, waveforms, times, *, weight=1.0, session=None, **options):
        """`waveforms` is (sources, times), or one amplitude for each source of a power map."""
        positions = options.pop("positions", SOURCE_POSITIONS)
        overrides, noise_std = options.pop("overrides", {}), options.pop("noise_std", 0.3)
        waveforms = np.reshape(waveforms, (len(positions), -1))
        native_maps, effect_arrays = simulate_maps(
            self.rng.normal(positions, 2), waveforms, times, noise_std, self.rng, **options
        )
        stem = f"sub-{subject:02}_ses-{session}"
        paths = {key: self.directory / f"{stem}_{key}.npz" for key in ("native", "effect", "maps")}
        paths |= {key: self.directory / f"{key}.npz" for key in ("atlas", "morph")}
        paths["regions"], gifti_path = self.directory / f"{stem}.tsv", self.directory / "x.gii"
        native_maps.save(paths["native"])
        replace(effect_arrays, **overrides).save(paths["effect"])
        morph.run(**paths, left_gifti=gifti_path, right_gifti=gifti_path, annotations={})
        self.members.append(
            {"participant_id": stem[:6], "session": session, "recording": stem, "analysis": "x"}
            | {key: str(path) for key, path in paths.items() if key != "native"}
            | {"weight": weight}
        )

    def run(self, regressors=(), participants_text=None, absent=None, **summary):
        """Test the last regressor or else the mean, and return the contents of the outputs."""
        paths = {name: self.directory / file_name for name, file_name in OUTPUT_NAMES.items()}
        table_paths = [self.directory / "participants.tsv"] if participants_text else []
        for table_path in table_paths:
            table_path.write_text(participants_text)
        design = GroupDesign.for_mean(member["participant_id"] for member in self.members)
        matrix = np.column_stack([np.ones(len(design.subjects)), *regressors]).tolist()
        group.run(
            table_paths,
            **paths,
            members=self.members[::-1],
            design=asdict(replace(design, matrix=matrix, effect_index=len(regressors))),
            absence_reasons=absent or {},
            summary=summary,
        )
        readers = {
            ".npz": lambda path: dict(np.load(path)),
            ".tsv": lambda path: pd.read_csv(path, sep="\t"),
            ".gii": lambda path: {x.meta["Name"]: x.data for x in nib.load(path).darrays},
            ".json": lambda path: json.loads(path.read_text(), parse_constant=pytest.fail),
        }
        return {name: readers[path.suffix](path) for name, path in paths.items()}


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def make_responses(amplitudes, sfreq=50):
    times = np.arange(round(0.3 * sfreq) + 1) / sfreq
    return np.c_[amplitudes] * make_gabor_pulse(times, LATENCIES[:, None], 0.03), times


def find_nearest_vertex(position):
    return np.linalg.norm(VERTEX_POSITIONS - position, axis=1).argmin()


def compute_errors(clusters, positions):
    return np.linalg.norm(clusters[["x", "y", "z"]] - positions, axis=1)


@pytest.fixture(scope="module")
def study_outputs(tmp_path_factory):
    """A contrast of either sign in ten subjects at two sampling rates; one has two sessions."""
    study = Study(tmp_path_factory.mktemp("group"))
    for subject, amplitudes in enumerate(AMPLITUDES):
        responses = make_responses(amplitudes, 64 if subject % 2 else 50)
        study.add_member(subject, *responses, session="1", weight=1 if subject else 0.5)
    study.add_member(0, *make_responses(AMPLITUDES[0]), session="2", weight=0.5)
    rows = "".join(f"sub-0{subject}\t{20 + subject}\t=1\n" for subject in range(9))
    table = "participant_id\tage\tscore\n" + rows
    return study.run((), table, {"sub-10": "No events."}, n_components=6)


def test_clusters_have_the_sources_signs_positions_latencies_and_sizes(study_outputs):
    table = study_outputs["clusters"]
    assert table.sign.tolist() == [1, -1]
    assert compute_errors(table, SOURCE_POSITIONS).max() < 6
    np.testing.assert_allclose(table.latency_s, LATENCIES, atol=0.001)
    # Smoothing and the mean over the core both lower the peak.
    np.testing.assert_allclose(table.effect / AMPLITUDES.mean(axis=0), 0.8, atol=0.12)
    assert set(table.effect_units) == {"nAm"}
    peak_vertices = list(map(find_nearest_vertex, SOURCE_POSITIONS))
    effect = study_outputs["maps"]["effect"][peak_vertices, [4, 10]]
    np.testing.assert_allclose(effect, AMPLITUDES.mean(axis=0), rtol=0.15)


def test_subject_values_reproduce_each_clusters_effect(study_outputs):
    for cluster in study_outputs["clusters"].itertuples():
        rows = study_outputs["subject_values"].query("cluster == @cluster.cluster")
        assert np.corrcoef(rows.effect, AMPLITUDES[:, cluster.Index])[0, 1] > 0.95
        np.testing.assert_allclose(rows.condition - rows.against, rows.effect, atol=1e-3)
        assert rows.effect.mean() == pytest.approx(cluster.effect, 1e-4)
        assert rows.effect.mean() / rows.effect.std() == pytest.approx(cluster.cohens_d, 1e-4)
        np.testing.assert_array_equal(rows.age, [*range(20, 29), np.nan])


def test_region_tests_equal_t_tests_of_the_region_table(study_outputs):
    tests = study_outputs["region_tests"].set_index(["hemi", "region"])
    assert len(tests) == 68
    rows = study_outputs["regions"].query("hemi == 'L' and region == 'postcentral'")
    expected = stats.ttest_1samp(rows.groupby("participant_id").effect.mean(), 0)
    test = tests.loc["L", "postcentral"]
    # The table's means are over each recording's own samples.
    np.testing.assert_allclose([test.ci_low, test.ci_high], expected.confidence_interval(), 0.05)
    assert max(test.p_value, test.peak_p_value) < 0.05 < tests.p_value["R", "frontalpole"]
    assert test.latency_s == pytest.approx(LATENCIES[0], abs=0.021)


def test_components_match_the_sources_and_scores_correlate_with_amplitudes(study_outputs):
    v, u, times = (study_outputs["components"][key] for key in ("v", "u", "times"))
    assert v.shape == (len(VERTEX_POSITIONS), 2)
    assert np.linalg.norm(VERTEX_POSITIONS[v.argmax(axis=0)] - SOURCE_POSITIONS, axis=1).max() < 12
    np.testing.assert_allclose(times[[u[:, 0].argmax(), u[:, 1].argmin()]], LATENCIES)
    table = study_outputs["scores"].query("session == 1")
    for index, amplitudes in enumerate(AMPLITUDES.T):
        rows = table[table.component == index + 1]
        assert np.corrcoef(rows.score, amplitudes)[0, 1] > 0.9
        assert 0.7 < rows.score.mean() / amplitudes.mean() < 1  # smoothing lowers the peak
        assert np.corrcoef(rows.detected_score, np.abs(amplitudes))[0, 1] > 0.8


def test_patches_of_either_polarity_are_counted_once_for_each_subject(study_outputs):
    counts = study_outputs["maps"]["count"]
    vertices = list(map(find_nearest_vertex, (*SOURCE_POSITIONS, (40, 40, 10))))
    assert counts[vertices].tolist() == [10, 9, 0]
    surface_counts = [study_outputs[f"{side}_gifti"]["count"] for side in ("left", "right")]
    np.testing.assert_array_equal(np.concatenate(surface_counts), counts)


def test_tables_are_joined_and_the_sidecar_lists_every_subject(study_outputs):
    assert study_outputs["scores"].participant_score[0] == "'=1"
    assert len(study_outputs["time_courses"]) == 11 * 2 * 15  # at 64 Hz they end before 0.3 s
    sidecar = study_outputs["sidecar"]
    assert (sidecar["NumberOfSubjects"], len(sidecar["Members"])) == (10, 11)
    assert sidecar["Absent"] == {"sub-10": "No events."}
    assert sidecar["NotInParticipantsTable"] == ["sub-09"]


def test_a_20_ms_effect_keeps_its_size_and_duration(study):
    times = np.arange(60) / 200
    for subject in range(7):
        waveform = 3 * ((times > 0.149) & (times < 0.169))
        study.add_member(subject, waveform, times, positions=SOURCE_POSITIONS[:1])
    cluster = study.run()["clusters"].iloc[0]
    assert (cluster.start_s, cluster.stop_s) == (0.15, 0.165)
    assert cluster.effect > 0.75 * 3


def test_opposite_effects_cancel_in_the_mean_and_differ_between_groups(study):
    groups = np.arange(10) % 2
    for subject, level in enumerate(groups):
        study.add_member(subject, *make_responses([4 * level - 2, 0], sfreq=25))
    assert study.run()["sidecar"]["Result"] == "No significant cluster"
    outputs = study.run([groups])
    (cluster,) = outputs["clusters"].itertuples()
    assert (cluster.sign, cluster.hemi) == (1, "L")
    assert 0.7 * 4 < cluster.effect < 4
    assert np.corrcoef(outputs["scores"].query("component == 1").score, groups)[0, 1] > 0.9


def test_groups_with_equal_squared_amplitudes_do_not_differ_if_noise_shrinks_one(study):
    groups = np.arange(10) % 2
    for subject, level in enumerate(groups):
        waveforms, times = make_responses([6, 0], sfreq=25)
        _, arrays = simulate_maps(SOURCE_POSITIONS, waveforms, times, 0.3, study.rng, False)
        overrides = {"condition": arrays.condition / (1 + level)}
        study.add_member(subject, waveforms, times, is_contrast=False, overrides=overrides)
    assert study.run([groups])["clusters"].empty


def test_opposite_changes_between_sessions_do_not_add_up(study):
    """The mean squared amplitude rises by 64 %, and the mean amplitude not at all."""
    for subject in range(8):
        for session, weight, amplitude in [("post", 1.0, 1 + 8 * (subject % 2)), ("pre", -1.0, 5)]:
            options = {"session": session, "weight": weight, "is_contrast": False}
            study.add_member(subject, *make_responses([amplitude, 0], sfreq=25), **options)
    effect = study.run()["maps"]["effect"][find_nearest_vertex(SOURCE_POSITIONS[0])]
    assert np.abs(effect).max() < 0.4


def test_a_slope_is_estimated_beside_a_confounded_group(study):
    groups, ages = np.repeat([0, 1], 7), np.r_[20:34:2, 26:40:2] - 29.0
    for subject, (level, age) in enumerate(zip(groups, ages, strict=True)):
        study.add_member(subject, [0.3 * age, 4 * level], POWER_TIMES)
    for regressors, position, size in [((groups, ages), 0, 0.3), ((ages, groups), 1, 4)]:
        clusters = study.run(regressors)["clusters"]
        assert compute_errors(clusters, SOURCE_POSITIONS[position]).max() < 12
        assert 0.7 * size < clusters.effect.item() < size


def test_plain_power_is_tested_only_in_a_comparison(study):
    for subject, level in enumerate(study.rng.normal(10, 3, 7)):
        for session, weight, change in [("post", 1.0, -2), ("pre", -1.0, 0)]:
            options = {"session": session, "weight": weight, "is_contrast": False}
            study.add_member(subject, [level + change, level], POWER_TIMES, **options)
    outputs = study.run()
    assert outputs["clusters"].loc[0, ["hemi", "sign", "effect_units"]].tolist() == ["L", -1, "dB"]
    assert outputs["subject_values"].against.mean() > 6
    assert abs(outputs["sidecar"]["GlobalChange"]["effect"]) < 0.3
    study.members = study.members[::2]
    outputs = study.run()
    assert outputs["sidecar"]["Result"].startswith("Not tested")
    assert outputs["region_tests"].empty


def test_leakage_into_the_other_hemisphere_is_no_cluster_but_a_second_source_is(study):
    positions = np.array([(-14, -30, 68), (48, -22, 50)])
    for subject in range(8):
        for session, amplitudes in [("one", [6, 0]), ("two", [6, 3])]:
            study.add_member(subject, amplitudes, POWER_TIMES, session=session, positions=positions)
    members = study.members
    for source_count in (1, 2):
        study.members = members[source_count - 1 :: 2]
        outputs = study.run()
        assert outputs["maps"]["significant"][find_nearest_vertex((6, -30, 62))].all()
        assert len(outputs["clusters"]) == source_count
        assert compute_errors(outputs["clusters"], positions[:source_count]).max() < 8


def test_a_source_of_a_single_subject_is_not_a_group_component(study):
    for subject in range(4):
        study.add_member(subject, *make_responses([3, 50 * (subject == 0)], sfreq=25))
    sidecar = study.run()["sidecar"]
    assert [component["Peak"]["hemi"] for component in sidecar["Components"]] == ["L"]
    assert sidecar["Result"].endswith("needs at least 6 subjects")
    assert len(study.run(select=False)["sidecar"]["Components"]) > 1


@pytest.mark.parametrize("subject_count", [1, 6])
def test_maps_of_zeros_have_no_components_or_clusters(study, subject_count):
    for subject in range(subject_count):
        study.add_member(subject, [0, 0], POWER_TIMES, noise_std=0)
    outputs = study.run()
    assert outputs["scores"].empty and outputs["clusters"].empty


@pytest.mark.parametrize(
    ("delay", "overrides", "message"),
    [
        (0, {"units": "noise standard deviations"}, "different units"),
        (1, {}, "do not overlap"),
        (0, {"against": np.nan}, "effect.npz contains NaN"),
    ],
)
def test_incompatible_members_are_rejected(study, delay, overrides, message):
    waveforms, times = make_responses([1, 1], sfreq=10)
    study.add_member(1, waveforms, times)
    if "against" in overrides:
        overrides = {"against": np.nan * np.load(study.members[0]["effect"])["against"]}
    study.add_member(2, waveforms, times + delay, overrides=overrides)
    with pytest.raises(InputError, match=message):
        study.run()


def test_an_empty_group_and_conflicting_participant_rows_are_rejected(study):
    with pytest.raises(InputError, match="No subject"):
        study.run()
    with pytest.raises(InputError, match="two different rows for sub-01"):
        study.run((), "participant_id\tage\nsub-01\t20\nsub-01\t30\n")
