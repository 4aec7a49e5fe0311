"""The index: subjects, groups, quality metrics and the methods text."""

import re

import numpy as np
from support.reports import (
    GROUP_PREFIX,
    MARKUP_TEXT,
    PATIENTS_PREFIX,
    PLACEHOLDER_TEXT,
    SOUND,
    decode_images,
    edit_json,
    render_index,
)
from support.workflow import read_report_text

from cuvee.config.analysis import EvokedAnalysis
from cuvee.derivatives import paths
from cuvee.derivatives.status import Status, StatusRow
from cuvee.planning.groups import GroupKey

GROUP_SIDECAR = f"{GROUP_PREFIX}group.json"


def test_names_reasons_and_messages_are_escaped(output_dir):
    edit_json(SOUND.paths["epo.json"], Analysis=EvokedAnalysis(condition=MARKUP_TEXT).model_dump())
    edit_json(GROUP_SIDECAR, Absent={"sub-04": MARKUP_TEXT})
    rows = [StatusRow("sub-02", "n/a", Status.FAILED, "ingest", MARKUP_TEXT, 'a" b.log')]
    html = render_index(output_dir, status_rows=rows, group_messages=[MARKUP_TEXT])
    # The condition is in the group's heading and in the methods text.
    assert read_report_text(html).count(MARKUP_TEXT) == 5
    assert "<b id=injected>" not in html
    assert 'href="a%22%20b.log"' in html


def test_every_status_other_than_ok_has_a_style(tmp_path):
    rows = [StatusRow(f"sub-{status}", "n/a", status) for status in Status]
    html = render_index(tmp_path, status_rows=rows, analyses=[], groups=[])
    for status in set(Status) - {Status.OK}:
        assert f'<span class="{status}">1 {status}</span>' in html
        assert re.search(rf"\.{status}(,| {{)", html)


def test_group_figure_is_copied_only_from_a_current_report(output_dir):
    assert len(decode_images(render_index(output_dir))) == 8
    edit_json(GROUP_SIDECAR, NumberOfSubjects=2, Absent={"sub-03": "listed under exclude"})
    html = render_index(output_dir)
    assert "2 subjects" in read_report_text(html)
    assert "Absent: sub-03 (listed under exclude)" in read_report_text(html)
    assert not decode_images(html)


def test_methods_text_follows_the_sidecars(output_dir):
    text = read_report_text(render_index(output_dir))
    phrases = "0.3 to 40 Hz", "blinks were removed", "Feng Z", "p < 0.05", "minus their average"
    for phrase in phrases:
        assert phrase in text
    assert not re.search("Taulu|Dale AM, Liu|Van Veen|heartbeats", text)

    edit_json(SOUND.paths["raw.json"], MaxwellFilter=[], Passband=[1, 30])
    edit_json(SOUND.paths["stc.json"], Method="dSPM", Alpha=0.01)
    text = read_report_text(render_index(output_dir))
    for phrase in ("1 to 30 Hz", "Taulu S", "Dale AM, Liu", "p < 0.01"):
        assert phrase in text
    assert "Champagne" not in text
    assert "(ico4 spacing)" in text

    settings = {"spacing": "oct6", "conductivity": [0.33, 0.01, 0.33]}
    edit_json(paths.TEMPLATE_PROVENANCE, Settings=settings)
    text = read_report_text(render_index(output_dir))
    assert re.search(r"oct6 spacing.*0.33, 0.01 and 0.33 S/m", text)


def test_group_analysis_is_listed_and_described_with_its_design(output_dir):
    edit_json(SOUND.paths["stc.json"], Method="LCMV")
    html = render_index(output_dir, groups=[GroupKey("demo", "patients")])
    assert f'href="{PATIENTS_PREFIX}report.html"' in html
    text = read_report_text(html)
    assert "patients group: patient minus control · response to sound" in text
    for phrase in ("the model ~ group in 8 subjects", "Winkler AM", "Smyth GK", "Van Veen BD"):
        assert phrase in text


def test_index_tolerates_corrupt_sidecars(output_dir):
    (output_dir / SOUND.paths["stc.json"]).write_text("{")
    (output_dir / GROUP_SIDECAR).write_text("{}")
    text = read_report_text(render_index(output_dir))
    assert "sub-01 ok" in text
    assert f"The group of sound {PLACEHOLDER_TEXT}" in text
    assert "No result is finished yet" in text


def test_index_of_ten_thousand_subjects_flags_the_only_outlier(tmp_path):
    rng = np.random.default_rng(0)
    participant_ids = [f"sub-{index:05}" for index in range(10_000)]
    quality_rows = [
        {
            "participant_id": participant_id,
            "recording": f"{participant_id}_task-a",
            "analysis": name,
            "trials_found": event_count,
            "trials_kept": event_count - rng.integers(4),
            "scalp_distance_mm": rng.uniform(1, 3),
            "nearest_sensor_mm": None,
        }
        for participant_id in participant_ids
        for name, event_count in {"rare": 40, "frequent": 400}.items()
    ]
    quality_rows[14_001]["trials_kept"] = 40
    status_rows = [StatusRow(label, "n/a", Status.OK) for label in participant_ids]
    html = render_index(
        tmp_path, status_rows=status_rows, quality_rows=quality_rows, analyses=[], groups=[]
    )
    assert (tmp_path / paths.INDEX).stat().st_size < 2.5e6
    text = read_report_text(html)
    assert text.count("Outlier:") == 1
    assert "Outcome sub-07000 ok logs Outlier: Trials dropped (%); Trials kept" in text
