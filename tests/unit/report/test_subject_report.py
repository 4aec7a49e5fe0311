"""A subject's report shows what the files hold, and tolerates corrupt files."""

import re
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np
import pytest
from support.reports import (
    MARKUP_TEXT,
    PLACEHOLDER_TEXT,
    RECORDING,
    SOUND,
    decode_images,
    edit_json,
)
from support.workflow import read_report_text

from cuvee.bids.tables import read_table
from cuvee.config.analysis import EvokedAnalysis, PowerAnalysis
from cuvee.derivatives import paths
from cuvee.derivatives.enums import Units
from cuvee.derivatives.schemas.anatomy_arrays import MorphedMapArrays
from cuvee.derivatives.schemas.effect_arrays import EffectArrays
from cuvee.derivatives.schemas.inverse_arrays import EvokedSensorFields
from cuvee.report.analysis_result import AnalysisResult
from cuvee.report.inputs import FailureNote
from cuvee.report.plots.brain import Brain
from cuvee.report.sections.effect import render_effect
from cuvee.report.sections.recording import render_recording
from cuvee.report.subject import render_subject_report


def render_report(notes=(), failures=()):
    return render_subject_report("01", [SOUND], list(notes), Path(paths.INFLATED), failures)


def test_report_agrees_with_the_files(demo):
    report_path = demo / "sub-01.html"
    text = read_report_text(report_path)
    assert PLACEHOLDER_TEXT not in text
    assert report_path.stat().st_size < 2e6
    for number, patch in enumerate(read_table(demo / SOUND.paths["clusters.tsv"]), 1):
        row = f"{number} {patch['hemi']} {patch['region']} {patch['p_value']} "
        assert f" {1e3 * float(patch['latency_s']):.0f} ms" in text.partition(row)[2][:70]
    assert min(map(int, re.findall(r"the patches explain (\d+) %", text))) > 70
    fields = EvokedSensorFields.load(demo / SOUND.paths["fields.npz"])
    average = mne.read_evokeds(demo / f"{RECORDING}_desc-sound_ave.fif", "measured").crop(0)
    np.testing.assert_allclose(fields.measured, average.data, atol=1e-10)
    assert 0.7 < np.sqrt(fields.whitened_power[1].mean()) < 1.3


def render_effect_text(analysis):
    edit_json(SOUND.paths["epo.json"], Analysis=analysis.model_dump())
    return read_report_text(render_effect(AnalysisResult(SOUND), Brain(Path(paths.INFLATED))))


def test_effect_section_shows_both_conditions_at_the_peak(output_dir):
    path = output_dir / SOUND.paths["effect.npz"]
    arrays, contrast = EffectArrays.load(path), {"condition": "a", "against": {"condition": "b"}}
    replace(arrays, against=arrays.condition / 2).save(path)
    text = render_effect_text(EvokedAnalysis(**contrast))
    assert re.search(r"peak, in [LR] \w+ \(nAm\) a b difference", text)
    assert "the response is larger for a than for b" in text

    condition, against = np.full((2, len(arrays.condition), 1), 20.0)
    condition[0], condition[-1] = 22, 17
    replace(arrays, condition=condition, against=against, units=Units.DECIBELS).save(path)
    text = render_effect_text(PowerAnalysis(band=(8, 13), **contrast))
    assert re.search(r"peak, in R \w+ a 17.0 dB b 20.0 dB difference −3.0 dB", text)
    assert not render_effect_text(PowerAnalysis(band=(8, 13)))


def test_weak_patch_is_visible_beside_a_strong_one(output_dir):
    maps_path = output_dir / SOUND.paths["maps.npz"]
    maps = MorphedMapArrays.load(maps_path)
    maps.detected[len(maps.detected) // 2 :] /= 50
    maps.save(maps_path)
    right_lateral = decode_images(render_report())[1]
    assert np.sum(right_lateral[..., 0] - right_lateral[..., 2] > 50) > 100


@pytest.mark.parametrize(
    ("suffixes", "expected"),
    [
        (["maps.npz", "coreg.npz"], ["map", "effect map", "coregistration"]),
        (["ave.json"], ["evidence"]),
    ],
    ids=["arrays", "sidecar"],
)
def test_corrupt_files_affect_only_their_figures(output_dir, suffixes, expected):
    for suffix in suffixes:
        (output_dir / SOUND.paths[suffix]).write_text("truncated")
    text = read_report_text(render_report())
    assert re.findall(rf"The (\w+|effect map) {PLACEHOLDER_TEXT}", text) == expected
    assert "Total current of each patch" in text
    assert "the patches explain" in text


@pytest.mark.parametrize(
    ("component_count", "expected"),
    [(2, "The sensors do show a response"), (0, "does not show that there is no response;")],
)
def test_report_without_patches_explains_the_outcome(output_dir, component_count, expected):
    (output_dir / SOUND.paths["clusters.tsv"]).write_text("hemi\tregion\n")
    edit_json(SOUND.paths["ave.json"], Components=component_count)
    text = read_report_text(render_report())
    assert "No source detected" in text
    assert expected in text
    assert not re.search(f"{PLACEHOLDER_TEXT}|GPCA|3D viewer", text)


def test_names_notes_and_failures_are_escaped(output_dir):
    analysis = EvokedAnalysis(condition=MARKUP_TEXT).model_dump()
    edit_json(SOUND.paths["epo.json"], Analysis=analysis, BadChannels=[MARKUP_TEXT])
    edit_json(SOUND.paths["raw.json"], DetectedBadChannels={MARKUP_TEXT: "flat"})
    failure = FailureNote(MARKUP_TEXT, "epochs", MARKUP_TEXT, 'a" b.log')
    html = render_report([MARKUP_TEXT], [failure])
    assert read_report_text(html).count(MARKUP_TEXT) == 8
    assert "<b id=injected>" not in html
    assert 'href="a%22%20b.log"' in html


def test_recording_has_a_row_of_notes_only_if_there_are_any(output_dir):
    result = AnalysisResult(SOUND)
    vars(result.raw)["notes"] = []
    assert "Notes" not in read_report_text(render_recording(result))
    vars(result.raw)["notes"] = ["first", MARKUP_TEXT]
    assert f"Notes first {MARKUP_TEXT} Channels" in read_report_text(render_recording(result))


def test_only_the_strongest_line_noise_components_are_plotted(output_dir):
    pattern = {"F3": 1.0, "F4": 0.5, "P4": -1.0}
    components = [
        {"kind": "line", "score": score, "frequencies": [50 * score], "pattern": pattern}
        for score in range(1, 7)
    ]
    edit_json(SOUND.paths["raw.json"], Removed=components)
    text = read_report_text(render_recording(AnalysisResult(SOUND)))
    assert "Artefacts removed line noise (6 components)" in text
    assert re.findall(r"EEG: line noise at (\d+) Hz", text) == ["300", "250", "200", "150"]
