"""The rows of quality.tsv: what the validations measured, for each analysis of each recording."""

from collections.abc import Iterator
from typing import Any

from cuvee.bids.tables import read_json
from cuvee.derivatives.analysis_files import AnalysisFiles
from cuvee.errors import InputError
from cuvee.execution.subject_state import SubjectState

# By column: the sidecar and its key.
_METRICS = {
    "bad_channels": ("epo.json", "BadChannels"),
    "bad_seconds": ("raw.json", "BadSeconds"),
    "head_shift_mm": ("raw.json", "HeadShiftsMM"),
    "head_radius_mm": ("fwd.json", "HeadRadiusMM"),
    "scalp_distance_mm": ("fwd.json", "ScalpDistanceMM"),
    "sensor_distance_mm": ("fwd.json", "SensorDistanceMM"),
    "nearest_sensor_mm": ("fwd.json", "NearestSensorMM"),
    "trials_found": ("epo.json", "TrialsFound"),
    "trials_kept": ("epo.json", "TrialsKept"),
    "noise": ("cov.json", "Noise"),
    "rank": ("cov.json", "Rank"),
    "whitened_noise_power": ("cov.json", "WhitenedNoisePower"),
    "dss_components": ("ave.json", "Components"),
    "lead_field_error": ("stc.json", "LeadFieldError"),
}
QUALITY_COLUMNS = ("participant_id", "session", "recording", "analysis", *_METRICS)


def _reduce_metric(key: str, value: Any) -> Any:
    if isinstance(value, dict):  # by condition of a contrast
        return min(value.values())
    if isinstance(value, list):
        return len(value) if key == "BadChannels" else max(value, default=None)
    return value


def _read_metrics(state: SubjectState, files: AnalysisFiles) -> dict[str, Any]:
    graph, sidecars = state.graph, {}
    for name in {name for name, _ in _METRICS.values()} & files.paths.keys():
        if graph.is_current(graph.get_job(files.paths[name])):
            try:
                sidecars[name] = read_json(graph.output_dir / files.paths[name])
            except InputError:
                continue
    failed_metrics: dict[str, float] = {}
    for job in state.failures.keys() & state.collect_analysis_jobs(files):
        if getattr(job.wildcards, "recording", None) == str(files.recording):
            failed_metrics |= state.failures[job].metrics
    return {
        column: _reduce_metric(key, failed_metrics.get(key, sidecars.get(name, {}).get(key)))
        for column, (name, key) in _METRICS.items()
    }


def build_quality_rows(states: list[SubjectState]) -> Iterator[dict[str, Any]]:
    """Yield the rows by column. Sidecars that are not current leave their cells None."""
    for state in states:
        for files in state.plan.analysis_files:
            yield {
                "participant_id": files.recording.participant_id,
                "session": files.recording.session,
                "recording": files.recording.name,
                "analysis": files.name,
                **_read_metrics(state, files),
            }
