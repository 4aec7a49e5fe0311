"""The methods text, from the sidecars of finished results. Imports no NumPy."""

from collections import Counter, defaultdict
from typing import Any

from cuvee.config import Analysis, SummaryConfig
from cuvee.derivatives.schemas.group_sidecars import GroupSidecar
from cuvee.report.formatting import format_count, format_number
from cuvee.report.sections.descriptions import (
    Sentences,
    Topic,
    describe_head_model,
    describe_preprocessing,
)
from cuvee.report.sections.registry import get_sections
from cuvee.report.sidecars import AnalysisSidecars, read_group_design

_DSS_DEFINITION = (
    "denoising source separation (DSS; Särelä and Valpola, 2005; de Cheveigné and Simon, 2008)"
)


def _describe_analysis(sidecars: AnalysisSidecars) -> Sentences:
    if sidecars.epochs.rejection_threshold is not None:
        yield Topic.REJECTION, "Trials of outlying peak-to-peak range were dropped"
    for section in get_sections(sidecars.analysis):
        yield from section.describe_methods(sidecars)


def _describe_events(settings: dict[str, Any]) -> Sentences:
    if delay := (settings.get("events") or {}).get("delay"):
        yield Topic.ANALYSIS, f"Events were shifted by {1e3 * delay:g} ms for the stimulus delay"


def _format_definition(sidecars: AnalysisSidecars) -> str:
    definition = f"The analysis {sidecars.files.name} imaged the {sidecars.analysis.describe()}"
    if baseline := sidecars.epochs.baseline:
        definition += f" (baseline {' to '.join(map(format_number, baseline))} s)"
    return definition


def _describe_group(sidecar: GroupSidecar) -> Sentences:
    settings = SummaryConfig(**sidecar.settings).group
    sentence = (
        f"For the group, effect maps were smoothed by {settings.smoothing_mm:g} mm (FWHM) and "
        "summarised by generalised PCA (Allen et al., 2014)"
    )
    yield Topic.GROUP, sentence
    if not sidecar.is_tested:
        return
    bins = f", in bins of {format_number(1e3 * s)} ms" if (s := sidecar.bin_seconds) else ""
    sentence = (
        f"A linear model with subjects weighted by their precision was fitted at each point{bins}. "
        f"Clusters of its moderated t (Smyth, 2004) formed at p < {settings.cluster_p:g}, and "
        f"their mass (Maris and Oostenveld, 2007) was tested at p < {settings.alpha:g} with up to "
        f"{settings.n_permutations} sign flips of the residuals of the nuisance model "
        "(Freedman-Lane; Winkler et al., 2014)"
    )
    yield Topic.GROUP_TEST, sentence
    if sidecar.global_change is not None:
        sentence = (
            "For power, a point also counted if it stood out from each subject's median over the "
            "cortex, with the sign of the unadjusted effect"
        )
        yield Topic.GROUP_POWER_TEST, sentence
    sentence = (
        "A cluster's location was the centre of the subjects' patches, weighted by the group's "
        "effect, with a 95 % radius from resampling subjects and the head model's error"
    )
    yield Topic.GROUP_LOCATION, sentence
    sentence = "Regional means were tested with the same model, corrected over regions"
    yield Topic.GROUP_REGIONS, sentence


class MethodsText:
    """Counts distinct sentences, so that its size does not grow with the study.

    A sentence that applies to only some recordings, analyses or groups states to how many.
    """

    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()  # by unit of counting, such as "recordings"
        self._sentence_counts: dict[Topic, Counter[tuple[str, str]]] = defaultdict(Counter)

    def _add_sentences(self, unit: str, sentences: list[tuple[Topic, str]]) -> None:
        for topic, sentence in sentences:
            self._sentence_counts[topic][sentence, unit] += 1
        self._totals[unit] += 1

    def add_recording(self, sidecars: AnalysisSidecars, settings: dict[str, Any]) -> None:
        """Add the recording of an analysis; `settings` are those of its provenance."""
        sentences = [
            *describe_preprocessing(sidecars.raw),
            *_describe_events(settings),
            *describe_head_model(sidecars.forward, settings),
        ]
        self._add_sentences("recordings", sentences)

    def add_analysis(self, sidecars: AnalysisSidecars) -> None:
        self._add_sentences("analyses", list(_describe_analysis(sidecars)))
        # A definition has no unit, so it is never followed by a count.
        self._sentence_counts[Topic.ANALYSIS][_format_definition(sidecars), ""] += 1

    def add_group(self, name: str, sidecar: GroupSidecar, analysis: Analysis) -> None:
        self._add_sentences("group analyses", list(_describe_group(sidecar)))
        if not (design := read_group_design(sidecar)).is_default:
            definition = (
                f"The group analysis {name} estimated the effect “{design.description}” on the "
                f"{analysis.describe()}, with the model ~ {design.model} in "
                f"{format_count(sidecar.subject_count, 'subject')}"
            )
            self._sentence_counts[Topic.GROUP_DESIGN][definition, ""] += 1

    def format_paragraph(self) -> str:
        """Return the sentences in the order of `Topic`, with DSS defined at its first mention."""
        sentences = []
        for topic in Topic:
            for (sentence, unit), count in sorted(self._sentence_counts[topic].items()):
                total = self._totals[unit]
                qualifier = f" ({count} of {total} {unit})" if count < total else ""
                sentences.append(f"{sentence}{qualifier}.")
        return " ".join(sentences).replace(" DSS", f" {_DSS_DEFINITION}", 1)
