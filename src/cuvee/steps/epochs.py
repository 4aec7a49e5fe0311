"""Extract an analysis's epochs and reject the outliers."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cuvee.algorithms.artifacts.trial_rejection import TRIAL_REJECTION
from cuvee.config.analysis import parse_analysis
from cuvee.derivatives.schemas.base import serialize_parameters
from cuvee.derivatives.schemas.preprocessing_sidecars import EpochsSidecar
from cuvee.preprocessing.analysis_epochs import make_analysis_epochs
from cuvee.preprocessing.parameters import HEAD_POSITION, RESAMPLING


def run(
    raws: list[Path], epochs: Path, sidecar: Path, analysis: dict[str, Any], reject: bool
) -> None:
    with TemporaryDirectory(dir=epochs.parent) as scratch_name:
        result = make_analysis_epochs(raws, parse_analysis(analysis), reject, Path(scratch_name))
        result.epochs.save(epochs, split_size="400MB")
    baseline = result.epochs.baseline
    EpochsSidecar(
        analysis=analysis,
        time_range=[result.epochs.tmin, result.epochs.tmax],
        baseline=list(baseline) if baseline else None,
        event_counts=result.event_counts,
        kept_counts=result.kept_counts,
        rejection_threshold=result.rejection_threshold,
        bad_channels=result.epochs.info["bads"],
        parameters=serialize_parameters(TRIAL_REJECTION, RESAMPLING, HEAD_POSITION),
    ).save(sidecar)
