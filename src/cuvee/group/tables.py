"""The group's long-format tables, joined with the columns of participants.tsv."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuvee.bids.participants import Participants
from cuvee.bids.tables import is_missing, read_table, write_table
from cuvee.group.cohort import IDENTITY_COLUMNS, Cohort, Member
from cuvee.group.group_gpca import GroupComponents

type _MemberRow = tuple[Member, Iterable[Any]]

_REGION_COLUMNS = (
    *("annotation", "hemi", "region"),
    *("amplitude", "unthresholded", "peak_amplitude", "latency_s", "effect"),
)
_TIME_TOLERANCE = 1e-5  # s: tables have six significant digits


def _write_joined_table(
    path: Path, columns: Sequence[str], rows: Iterable[_MemberRow], participants: Participants
) -> None:
    """Write each row between its member's identity and its participant's values."""
    joined_rows = ([*member.identity, *values, member.analysis] for member, values in rows)
    write_participant_table(
        path, [*IDENTITY_COLUMNS, *columns, "analysis"], joined_rows, participants
    )


def write_participant_table(
    path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]], participants: Participants
) -> None:
    """Write rows that start with a `participant_id`, followed by that participant's values."""
    header = list(columns)
    for name in participants.columns:
        while name in header:
            name = f"participant_{name}"
        header.append(name)
    missing_row = [None] * len(participants.columns)
    joined_rows = ([*row, *(participants.get_row(row[0]) or missing_row)] for row in rows)
    write_table(path, header, joined_rows)


def write_score_table(
    path: Path, cohort: Cohort, components: GroupComponents, participants: Participants
) -> None:
    """Write `scores.tsv`: one row per recording and component."""
    scores, detected_scores = components.scores, components.detected_scores
    rows = (
        (member, (index + 1, scores[member_index, index], detected_scores[member_index, index]))
        for member_index, member in enumerate(cohort.members)
        for index in range(scores.shape[1])
    )
    _write_joined_table(path, ("component", "score", "detected_score"), rows, participants)


def write_time_course_table(
    path: Path, cohort: Cohort, components: GroupComponents, participants: Participants
) -> None:
    """Write `courses.tsv`: one row per recording, component and time."""
    rows = (
        (member, (number, time, amplitude))
        for member, time_courses in zip(cohort.members, components.time_courses, strict=True)
        for number, time_course in enumerate(time_courses.T, 1)
        for time, amplitude in zip(cohort.times, time_course, strict=True)
    )
    _write_joined_table(path, ("component", "time", "amplitude"), rows, participants)


def _read_region_samples(path: Path) -> dict[tuple[str, str, str], list[list[float]]]:
    """Return the rows (time, amplitude, unthresholded, effect) of each region."""
    samples_by_region: dict[tuple[str, str, str], list[list[float]]] = {}
    for row in read_table(path):
        region_key = row["annotation"], row["hemi"], row["region"]
        cells = row["time"], row["amplitude"], row["unthresholded"], row["effect"]
        sample = [np.nan if is_missing(cell) else float(cell) for cell in cells]
        samples_by_region.setdefault(region_key, []).append(sample)
    return samples_by_region


def _summarize_regions(cohort: Cohort) -> Iterator[_MemberRow]:
    """Yield each region's means, peak and peak latency over the times that all members cover."""
    start, stop = cohort.times[0] - _TIME_TOLERANCE, cohort.times[-1] + _TIME_TOLERANCE
    has_time_axis = len(cohort.times) > 1
    for member in cohort.members:
        for region_key, rows in _read_region_samples(Path(member.regions)).items():
            samples = np.array(rows)
            if has_time_axis:
                samples = samples[(samples[:, 0] >= start) & (samples[:, 0] <= stop)]
            amplitudes = samples[:, 1:3] if cohort.is_power else np.abs(samples[:, 1:3])
            peak_index = np.abs(amplitudes[:, 0]).argmax()
            peak_amplitude = amplitudes[peak_index, 0]
            latency = samples[peak_index, 0] if peak_amplitude and has_time_axis else None
            effect = samples[:, 3].mean()
            yield member, [*region_key, *amplitudes.mean(axis=0), peak_amplitude, latency, effect]


def write_region_table(path: Path, cohort: Cohort, participants: Participants) -> None:
    """Write `regions.tsv`: one row per recording and region."""
    _write_joined_table(path, _REGION_COLUMNS, _summarize_regions(cohort), participants)
