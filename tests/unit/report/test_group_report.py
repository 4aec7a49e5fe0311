"""A group's report, from the demo's comparison of patients with controls."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.reports import MARKUP_TEXT, PATIENTS_PREFIX, PLACEHOLDER_TEXT, edit_json
from support.workflow import read_report_text

from cuvee.bids.tables import read_json, read_table, write_table
from cuvee.config.analysis import EvokedAnalysis, PowerAnalysis
from cuvee.derivatives import paths
from cuvee.derivatives.schemas.group_design import GroupDesign
from cuvee.report.formatting import format_signed
from cuvee.report.group.document import render_group_report
from cuvee.report.group.result import GroupResult

SUFFIXES = "gpca.npz", "clusters.tsv", "values.tsv", "regiontests.tsv", "maps.npz", "group.json"
AGAINST_FLASH = {"condition": "sound", "against": {"condition": "flash"}}


@pytest.fixture
def result(output_dir):
    files = (Path(PATIENTS_PREFIX + suffix) for suffix in SUFFIXES)
    return GroupResult(*files, EvokedAnalysis(condition="sound"))


def render_text(result, **overrides):
    html = render_group_report("demo", "name", replace(result, **overrides), Path(paths.INFLATED))
    assert "<b id=injected>" not in html
    assert PLACEHOLDER_TEXT not in html
    return read_report_text(html)


def edit_design(result, **fields):
    edit_json(result.sidecar_path, Design=read_json(result.sidecar_path)["Design"] | fields)


def edit_table(path, **cells):
    rows = [row | cells for row in read_table(path)]
    write_table(path, list(rows[0]), [row.values() for row in rows])


def test_sections_are_in_order_and_agree_with_the_tables(result):
    text, cluster = render_text(result), result.clusters[0]
    values = [float(row["effect"]) for row in result.subject_values if row["cluster"] == "1"]
    phrases = [
        "8 subjects.",
        "Tested effect group: patient minus control",
        "Formula ~ group Subjects control: 4; patient: 4",
        "Design matrix",
        "higher for patient than for control",
        f"1 {cluster['hemi']} {cluster['region']}",
        f"mm {format_signed(cluster['effect'])} ",
        "biased away from zero",
        f"patient: 4 subjects, mean {np.mean(values[4:]):.3g}"[:-1],
        "mean of control mean of patient",
        "Regions",
        "Mean of the subjects' results",
        "GPCA components",
    ]
    assert re.search(".*".join(map(re.escape, phrases)), text)
    assert not re.search("Global change|Both conditions", text)


def test_regions_that_are_significant_only_at_their_peak_come_first(result):
    edit_table(result.region_tests_path, p_value=0.5, peak_p_value=0.5)
    rows = read_table(result.region_tests_path)
    rows[-1] |= {"peak_p_value": 0.01, "region": MARKUP_TEXT}
    write_table(result.region_tests_path, list(rows[0]), [row.values() for row in rows])
    pattern = rf"1 of {len(rows)} regions .*{re.escape(MARKUP_TEXT)}.* {len(rows) - 1} regions wi"
    assert re.search(pattern, render_text(result))


def test_values_are_plotted_against_a_covariate(result):
    ages = [20.0 + index for index in range(8)]
    edit_design(result, columns=["intercept", "age"], effect_values=ages)
    text = render_text(result)
    for phrase in ("age from 20 to 27", "increase with age", "age ≤ 23.5", "age > 23.5"):
        assert phrase in text


def test_levels_and_columns_are_escaped(result):
    levels = [MARKUP_TEXT] * 4 + ["b"] * 4
    edit_design(result, effect_values=levels, variance_groups=levels, description=MARKUP_TEXT)
    edit_design(result, model=MARKUP_TEXT, columns=["intercept", MARKUP_TEXT])
    edit_json(result.sidecar_path, Absent={"sub-09": MARKUP_TEXT})
    text = render_text(result)
    assert f"Absent: sub-09 ({MARKUP_TEXT})" in text
    assert f"{MARKUP_TEXT}: 4 subjects, mean" in text


@pytest.mark.parametrize(
    ("sides", "expected"),
    [([], "sound flash"), (["session b", "session a"], "session b session a")],
)
def test_both_conditions_of_an_evoked_contrast_are_plotted(result, sides, expected):
    result.maps.cluster_time_courses[:, 1] = 0
    result.maps.save(result.maps_path)
    text = render_text(result, analysis=EvokedAnalysis(**AGAINST_FLASH), paired_sides=sides)
    assert f"Both conditions, mean over subjects (nAm) {expected}" in text


def test_power_has_both_levels_and_the_global_change(result):
    change = {"effect": -1.5, "ci_low": -2, "ci_high": -1, "cohens_d": -2, "t": -6, "p_value": 0.01}
    edit_json(result.sidecar_path, GlobalChange=change, EffectUnits="dB", SubjectUnits="dB")
    edit_table(result.values_path, condition=12.0, against=14.0)
    edit_table(result.region_tests_path, latency_s=None, peak_effect=None, peak_p_value=None)
    text = render_text(result, analysis=PowerAnalysis(band=(8, 13), **AGAINST_FLASH))
    assert "sound 12.0 dB flash 14.0 dB" in text
    assert "is −1.5 dB (95 % interval −2 to −1;" in text
    assert "Time (ms)" not in text


def test_untested_plain_power_has_no_effect_map_or_tables(result):
    for path in (result.clusters_path, result.values_path, result.region_tests_path):
        path.write_text(path.read_text().partition("\n")[0] + "\n")
    edit_design(result, **vars(GroupDesign.for_mean(result.sidecar.subjects)))
    text = render_text(result, analysis=PowerAnalysis(band=(8, 13)))
    assert not re.search("Effect map|Significant clusters|Regions|Design matrix", text)
