"""Each section's sentences for the methods text, and its property rows. Imports no NumPy."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from cuvee.config import SummaryConfig
from cuvee.derivatives.enums import InverseMethod, NoiseSource
from cuvee.derivatives.schemas.anatomy_sidecars import ForwardSidecar
from cuvee.derivatives.schemas.inverse_sidecars import EstimateSidecar, PowerMapSidecar
from cuvee.derivatives.schemas.preprocessing_sidecars import CovarianceSidecar, RawSidecar
from cuvee.derivatives.schemas.summary_sidecars import SummarySidecar
from cuvee.report.formatting import format_number, join_words
from cuvee.report.sidecars import AnalysisSidecars, ArtifactKind, group_removed_components


class Topic(Enum):
    """The subject of a sentence. Members are in the order of the methods text."""

    SOFTWARE = auto()
    FILTER = auto()
    MAXWELL_FILTER = auto()
    REALIGNMENT = auto()
    ARTIFACTS = auto()
    ANATOMY = auto()
    COREGISTRATION = auto()
    HEAD_MODEL = auto()
    ANALYSIS = auto()
    REJECTION = auto()
    NOISE = auto()
    DSS = auto()
    INVERSE = auto()
    EVOKED_TEST = auto()
    POWER_TEST = auto()
    POWER_MAP = auto()
    EFFECT_MAP = auto()
    GPCA = auto()
    REGIONS = auto()
    GROUP = auto()
    GROUP_DESIGN = auto()
    GROUP_TEST = auto()
    GROUP_POWER_TEST = auto()
    GROUP_LOCATION = auto()
    GROUP_REGIONS = auto()


Sentences = Iterator[tuple[Topic, str]]  # without the full stop
PropertyRows = Iterator[tuple[str, str]]  # the label and the text

_ARTIFACT_NAMES = {
    ArtifactKind.BLINK: "blinks",
    ArtifactKind.HEARTBEAT: "heartbeats",
    ArtifactKind.LINE_NOISE: "line noise",
}
_METHOD_NAMES = {
    InverseMethod.BLOCK_CHAMPAGNE: "Block-Champagne (Feng et al., 2025), followed by averaging "
    "over the position and shape of each patch with an allowance for lead-field error",
    InverseMethod.ELORETA: "eLORETA (Pascual-Marqui et al., 2011)",
    InverseMethod.DSPM: "dSPM (Dale et al., 2000)",
    InverseMethod.LCMV: "an LCMV beamformer (Van Veen et al., 1997)",
}
_METRIC_NAMES = {"noise": "the noise's precision as the metric", "learned": "a learned metric"}
_NOISE_SOURCE_NAMES = {
    NoiseSource.RESIDUALS: "the trials minus their average, in the imaged window",
    NoiseSource.BASELINE: "the baseline",
    NoiseSource.EMPTY_ROOM: "an empty-room recording",
    NoiseSource.WHITE: "a white model",
}


def describe_preprocessing(raw: RawSidecar) -> Sentences:
    software = (
        f"cuvee {raw.software['cuvee']}, which uses MNE-Python (Gramfort et al., 2013) and "
        "Snakemake (Mölder et al., 2021)"
    )
    yield Topic.SOFTWARE, f"Data were analysed with {software}"
    low, high, sfreq = map(format_number, [*raw.passband, raw.sfreq])
    yield Topic.FILTER, f"Signals had a passband of {low} to {high} Hz, at a rate of {sfreq} Hz"
    if raw.maxwell_calibration_files is not None:
        yield Topic.MAXWELL_FILTER, "MEG data were Maxwell filtered (Taulu and Kajola, 2005)"
    if raw.maxwell_bad_channels is not None:
        yield Topic.MAXWELL_FILTER, "Noisy MEG channels were sought before Maxwell filtering"
    if raw.tsss_duration is not None:
        sentence = (
            f"The temporal extension (tSSS; Taulu and Simola, 2006) had buffers of "
            f"{raw.tsss_duration:g} s and a correlation limit of {raw.tsss_correlation:g}"
        )
        yield Topic.MAXWELL_FILTER, sentence
    if any(movement is not None for movement in raw.head_movements_mm):
        yield Topic.REALIGNMENT, "Head movements within runs were compensated"
    if any(raw.head_shifts_mm):
        yield Topic.REALIGNMENT, "Runs were realigned to the head position of the first"
    for kind in group_removed_components(raw):
        yield Topic.ARTIFACTS, f"Components of {_ARTIFACT_NAMES[kind]} were removed with DSS"
    if raw.detected_bad_channels:
        yield Topic.ARTIFACTS, "Channels that were found to be flat or noisy were left out"
    if raw.bridged_groups:
        yield Topic.ARTIFACTS, "Bridged electrodes were averaged in the data and the lead field"
    if raw.electrode_source:
        sentence = f"EEG had the average reference, and positions from the {raw.electrode_source}"
        yield Topic.COREGISTRATION, sentence


def describe_head_model(forward: ForwardSidecar, settings: dict[str, Any]) -> Sentences:
    """Describe a forward model; `settings` has its `spacing` and `conductivity`."""
    anatomy = forward.anatomy_description
    if forward.is_individual:
        anatomy = "subject's own FreeSurfer reconstruction"
    yield Topic.ANATOMY, f"The anatomy was the {anatomy}"
    yield Topic.COREGISTRATION, f"Coregistration was by {forward.coregistration_method}"
    conductivities = join_words(f"{conductivity:g}" for conductivity in settings["conductivity"])
    layers = f"three layers ({conductivities} S/m)" if forward.bem_layer_count == 3 else "one layer"
    sentence = (
        f"Lead fields of cortical sources ({settings['spacing']} spacing) came from a "
        f"boundary-element model of {layers}"
    )
    yield Topic.HEAD_MODEL, sentence
    sentence = (
        "Maps were morphed to fsaverage (Fischl et al., 1999), and regions are those of the "
        "Desikan-Killiany atlas (Desikan et al., 2006)"
    )
    yield Topic.REGIONS, sentence


def _format_inverse(estimate: EstimateSidecar) -> str:
    method = _METHOD_NAMES[estimate.method]
    prior_names = join_words(estimate.prior_names)
    priors = f" and spatial priors ({prior_names})" if prior_names else ""
    return f"Sources of {estimate.orientation} orientation{priors} were imaged with {method}"


def _format_detection(estimate: EstimateSidecar, null_distribution: str) -> str:
    return (
        f"Patches were detected at p < {estimate.alpha:g}, corrected over the cortex, against "
        f"{null_distribution}"
    )


def describe_evoked_patches(sidecars: AnalysisSidecars) -> Sentences:
    estimate = sidecars.estimate
    yield Topic.INVERSE, _format_inverse(estimate)
    yield Topic.EVOKED_TEST, _format_detection(estimate, "averages of randomly sign-flipped trials")


def _format_filter(estimate: EstimateSidecar) -> str:
    if estimate.method is InverseMethod.BLOCK_CHAMPAGNE:
        return "a linear spatial filter, fitted without regard to the effect"
    return f"the spatial filter of {_METHOD_NAMES[estimate.method]}"


def describe_evoked_effect(sidecars: AnalysisSidecars) -> Sentences:
    sentence = (
        f"Evoked effect maps came from {_format_filter(sidecars.estimate)}; each fold of trials "
        "was measured along the direction of the response in the other folds"
    )
    yield Topic.EFFECT_MAP, sentence


def describe_power_effect(sidecars: AnalysisSidecars) -> Sentences:
    if sidecars.analysis.against:
        sentence = (
            "Effect maps of power were differences of the trials' mean log power (dB), through "
            f"{_format_filter(sidecars.estimate)}"
        )
        yield Topic.EFFECT_MAP, sentence


def describe_evoked_dss(sidecars: AnalysisSidecars) -> Sentences:
    if sidecars.estimate.method is InverseMethod.BLOCK_CHAMPAGNE:
        yield Topic.DSS, "Each average was reduced to its leading evoked components by DSS"
    else:
        yield Topic.DSS, "Clusters of a dense map were tested on the evoked components from DSS"


def describe_whitening(sidecars: AnalysisSidecars) -> Sentences:
    covariance = CovarianceSidecar.load(sidecars.get_path("cov.json"))
    noise_source = _NOISE_SOURCE_NAMES[covariance.noise_source]
    yield Topic.NOISE, f"The shrunk noise covariance was estimated from {noise_source}"


def list_whitening_properties(sidecars: AnalysisSidecars) -> PropertyRows:
    covariance = CovarianceSidecar.load(sidecars.get_path("cov.json"))
    noise_source, rank = covariance.noise_source, covariance.rank
    power = format_number(covariance.whitened_noise_power, 2)
    yield "Noise", f"from the {noise_source}; rank {rank}; power {power} after whitening"


def describe_gpca(sidecars: AnalysisSidecars) -> Sentences:
    settings = SummaryConfig(**SummarySidecar.load(sidecars.get_path("gpca.json")).settings)
    details = [
        f"{_METRIC_NAMES.get(metric, f'the {metric} metric')} in {dimension}"
        for dimension, metric in (("space", settings.space), ("time", settings.time))
    ]
    if settings.rotate:
        details.append("varimax rotation")
    if settings.shrink:
        details.append("shrinkage according to the noise")
    if any(any(weights) for _, weights in settings.penalties):
        details.append("penalties for sparsity or smoothness")
    sentence = "Detected currents were summarised by generalised PCA (Allen et al., 2014)"
    yield Topic.GPCA, f"{sentence}, with {join_words(details)}"


def _read_power_map_noise(sidecars: AnalysisSidecars) -> NoiseSource:
    return PowerMapSidecar.load(sidecars.get_path("stc.json")).noise_source


def describe_power_patches(sidecars: AnalysisSidecars) -> Sentences:
    estimate = sidecars.estimate
    if sidecars.is_tested:
        yield Topic.INVERSE, _format_inverse(estimate)
        imaged = "the spatial filter was applied to"
        if estimate.method is InverseMethod.BLOCK_CHAMPAGNE:
            imaged = "the imaged patterns came from DSS of"
        sentences = (
            f"For changes of power, {imaged} the difference between "
            f"the covariances. {_format_detection(estimate, 'permutations of the labels')}"
        )
        yield Topic.POWER_TEST, sentences
    else:
        noise_source = _NOISE_SOURCE_NAMES[_read_power_map_noise(sidecars)]
        sentence = f"Band power was mapped with {_METHOD_NAMES[estimate.method]}"
        yield Topic.POWER_MAP, f"{sentence}, with noise from {noise_source}, and not tested"


def list_power_properties(sidecars: AnalysisSidecars) -> PropertyRows:
    if not sidecars.is_tested:
        noise_source = _read_power_map_noise(sidecars)
        is_measured = noise_source is NoiseSource.EMPTY_ROOM
        yield "Noise", "from the empty room" if is_measured else f"taken to be {noise_source}"
