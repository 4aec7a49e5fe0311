"""Which analyses a subject's recordings get. That depends on the subject's own files alone."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cuvee.bids.recording_id import RecordingId
from cuvee.bids.trial_counts import TrialCounts
from cuvee.config import Analysis, Config
from cuvee.config.analysis import ANALYSIS_TYPES, EvokedAnalysis
from cuvee.constants import MIN_TRIALS
from cuvee.planning.recording import EventSummary

_MIN_DEFAULT_TRIALS = MIN_TRIALS + 5  # a default analysis should survive the rejection of a few
_MAX_LABEL_LENGTH = 60
_REST_ANALYSES = {
    name: analysis_type.model_validate(settings)
    for analysis_type in ANALYSIS_TYPES.values()
    for name, settings in analysis_type.rest_defaults.items()
}


@dataclass(frozen=True)
class AnalysisSelection:
    """Both mappings are by recording, and then by the name of the analysis."""

    analyses: dict[RecordingId, dict[str, Analysis]]
    skip_reasons: dict[RecordingId, dict[str, str]]


def _convert_to_camel_case(condition: str) -> str:
    text = unicodedata.normalize("NFKD", condition).encode("ascii", "ignore").decode()
    first_word, *other_words = re.findall("[A-Za-z0-9]+", text) or [""]
    label = first_word + "".join(word[0].upper() + word[1:] for word in other_words)
    return label[:_MAX_LABEL_LENGTH]


def make_default_labels(
    conditions: Iterable[str], reserved: Iterable[str] = _REST_ANALYSES
) -> dict[str, str]:
    """Return a BIDS label for each condition, unique even where case is ignored."""
    labels = {condition: _convert_to_camel_case(condition) for condition in conditions}
    use_counts = Counter(label.lower() for label in (*labels.values(), *reserved))
    for condition, label in labels.items():
        if not label or use_counts[label.lower()] > 1:
            labels[condition] = f"{label}{zlib.crc32(condition.encode()):08x}"
    return labels


def build_name_regex(config: Config, analysis_type: type[Analysis]) -> str:
    """Return a regular expression for the names of the analyses of one type.

    Default evoked analyses are named after each subject's events, so they match any name, and
    their rule comes last in the workflow's `ruleorder`.
    """
    if config.analyses is None and analysis_type is EvokedAnalysis:
        return "[A-Za-z0-9]+"
    analyses = config.analyses or _REST_ANALYSES
    names = [name for name, analysis in analyses.items() if type(analysis) is analysis_type]
    return "|".join(names) or "-"  # no name has a hyphen


def list_task_analyses(analyses: Mapping[str, Analysis], task: str) -> list[Analysis]:
    """Return those of `analyses` that may read the recordings of `task`."""
    return [
        analysis
        for analysis in analyses.values()
        if analysis.task in (None, task) or (analysis.resolved_against or analysis).task == task
    ]


def get_against_recording(recording: RecordingId, analysis: Analysis) -> RecordingId:
    """Return the recording that holds the trials to subtract, which may be `recording` itself."""
    against = analysis.resolved_against
    return recording.replace_task(against.task) if against and against.task else recording


def _list_default_analyses(config: Config, summary: EventSummary) -> dict[str, Analysis]:
    """Return an evoked analysis for each trial type or, without trials, the resting analyses."""
    if summary.is_rest:
        return {
            name: analysis
            for name, analysis in _REST_ANALYSES.items()
            if not analysis.band or config.preprocessing.contains_band(analysis.band)
        }
    labels = make_default_labels(summary.counts.trial_types)
    return {labels[name]: EvokedAnalysis(condition=[name], exact=True) for name in labels}


def count_trials(
    recording: RecordingId, analysis: Analysis, counts: dict[RecordingId, TrialCounts]
) -> int:
    """Return the number of trials; for a contrast, that of the condition with fewer."""
    trial_count = counts[recording].count_trials(analysis.condition, analysis.exact)
    if against := analysis.resolved_against:
        against_counts = counts[get_against_recording(recording, analysis)]
        return min(trial_count, against_counts.count_trials(against.condition, analysis.exact))
    return trial_count


def select_analyses(
    config: Config, summaries: dict[RecordingId, EventSummary]
) -> AnalysisSelection:
    """Return the analyses that each of a subject's recordings has trials for, and why not others.

    A configured analysis with too few trials is selected, and fails. A default one is skipped; if
    that leaves the subject without any, the one with the most trials is selected, so that the
    subject fails visibly.
    """
    counts = {recording: summary.counts for recording, summary in summaries.items()}
    selection = AnalysisSelection({r: {} for r in counts}, {r: {} for r in counts})
    required_count = MIN_TRIALS if config.analyses else _MIN_DEFAULT_TRIALS
    selectable_count = 1 if config.analyses else _MIN_DEFAULT_TRIALS
    fallbacks = []
    # Steps get `inverse` from `Config.get_inverse`, so that changing it does not rerun the epochs.
    configured = {
        name: analysis.model_copy(update={"inverse": None}) if analysis.inverse else analysis
        for name, analysis in (config.analyses or {}).items()
    }
    for recording, skip_reasons in selection.skip_reasons.items():
        candidates = configured or _list_default_analyses(config, summaries[recording])
        for name, analysis in candidates.items():
            if analysis.task not in (None, recording.task):
                continue
            if get_against_recording(recording, analysis) not in counts:
                skip_reasons[name] = f"{name} has no recording to subtract from {recording.task}"
                continue
            trial_count = count_trials(recording, analysis, counts)
            if analysis.segment_seconds or trial_count >= selectable_count:
                selection.analyses[recording][name] = analysis
                continue
            skip_reasons[name] = (
                f"{name} has {trial_count} of the {required_count} trials needed in "
                f"{recording.task}"
            )
            if trial_count:
                fallbacks.append((trial_count, recording, name, analysis))
    if fallbacks and not any(selection.analyses.values()):
        _, recording, name, analysis = max(fallbacks, key=lambda fallback: fallback[0])
        selection.analyses[recording][name] = analysis
        del selection.skip_reasons[recording][name]
    return selection
