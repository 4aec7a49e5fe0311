"""The metrics of quality.tsv, and their outliers among comparable recordings. Imports no NumPy."""

import math
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto
from statistics import median
from typing import Any

from cuvee.report.formatting import format_number

MIN_PEER_COUNT = 4  # the fewest comparable rows among which outliers are flagged
_MIN_ROBUST_Z_SCORE = 3.5
_MAD_TO_SD = 1.4826  # for a normal distribution


class Tail(Enum):
    """The side of the median on which a value can be an outlier."""

    UPPER = auto()
    LOWER = auto()
    BOTH = auto()


@dataclass(frozen=True)
class QualityMetric:
    title: str
    min_deviation: float  # from the median; a smaller one is never an outlier
    tail: Tail
    is_per_recording: bool = False  # equal for all analyses of a recording


# By column of quality.tsv, except for `trials_dropped`, which is derived from two columns.
METRICS = {
    "bad_channels": QualityMetric("Bad channels", 3, Tail.UPPER),
    "bad_seconds": QualityMetric("Bad spans (s)", 20, Tail.UPPER, True),
    "trials_kept": QualityMetric("Trials kept", 10, Tail.LOWER),
    "trials_dropped": QualityMetric("Trials dropped (%)", 15, Tail.UPPER),
    "rank": QualityMetric("Rank of the noise", 5, Tail.LOWER),
    "whitened_noise_power": QualityMetric("Whitened noise power", 0.2, Tail.BOTH),
    "dss_components": QualityMetric("DSS components", 3, Tail.BOTH),
    "lead_field_error": QualityMetric("Lead-field error (fraction of power)", 0.1, Tail.UPPER),
    "head_shift_mm": QualityMetric("Head shift between runs (mm)", 4, Tail.UPPER, True),
    "head_radius_mm": QualityMetric("Head radius (mm)", 10, Tail.BOTH, True),
    "scalp_distance_mm": QualityMetric("Head points from the scalp (mm)", 2, Tail.UPPER, True),
    "sensor_distance_mm": QualityMetric("Sensors from the scalp (mm)", 6, Tail.BOTH, True),
    "nearest_sensor_mm": QualityMetric("Nearest MEG sensor (mm)", 8, Tail.BOTH, True),
}


@dataclass(frozen=True)
class Measurement:
    participant_id: str
    label: str  # the recording's name, and the analysis's unless the metric is per recording
    value: float
    peer_median: float
    is_outlier: bool

    def __str__(self) -> str:
        value, peer_median = format_number(self.value), format_number(self.peer_median)
        return f"{self.label} has {value}, where the median is {peer_median}"


def _get_value(row: dict[str, Any], column: str) -> float:
    """Return the metric `column` of a row, or NaN if it was not measured."""
    if column == "trials_dropped":
        event_count = _get_value(row, "trials_found") or math.nan
        return 100 * (1 - _get_value(row, "trials_kept") / event_count)
    value = row.get(column)
    return math.nan if value is None else float(value)


def _flag_outliers(
    values: dict[tuple[str, str], float], metric: QualityMetric
) -> list[Measurement]:
    """Compare `values`, by participant_id and label, with their median."""
    peer_median = median(values.values())
    robust_sd = _MAD_TO_SD * median(abs(value - peer_median) for value in values.values())
    threshold = max(_MIN_ROBUST_Z_SCORE * robust_sd, metric.min_deviation)
    if len(values) < MIN_PEER_COUNT:
        threshold = math.inf
    measurements = []
    for (participant_id, label), value in values.items():
        is_high = metric.tail is not Tail.LOWER and value - peer_median >= threshold
        is_low = metric.tail is not Tail.UPPER and peer_median - value >= threshold
        is_outlier = is_high or is_low
        measurements.append(Measurement(participant_id, label, value, peer_median, is_outlier))
    return measurements


def collect_measurements(rows: list[dict[str, Any]], column: str) -> list[Measurement]:
    """Compare each row's metric `column` with the rows of the same task, analysis and modality."""
    metric = METRICS[column]
    peer_groups: dict[tuple[str, str, bool], dict[tuple[str, str], float]] = defaultdict(dict)
    for row in rows:
        if math.isfinite(value := _get_value(row, column)):
            task_entities = row["recording"].partition("_task-")[2]
            analysis_name = "" if metric.is_per_recording else row["analysis"]
            is_meg = math.isfinite(_get_value(row, "nearest_sensor_mm"))
            label = f"{row['recording']} {analysis_name}".strip()
            peer_groups[task_entities, analysis_name, is_meg][row["participant_id"], label] = value
    return [m for values in peer_groups.values() for m in _flag_outliers(values, metric)]
