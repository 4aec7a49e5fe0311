"""Estimate the covariances of an epoch: of its noise, and of noise and response together."""

from pathlib import Path

from cuvee.algorithms.covariance import COVARIANCE
from cuvee.derivatives.schemas.base import serialize_parameters
from cuvee.derivatives.schemas.preprocessing_sidecars import CovarianceSidecar
from cuvee.preprocessing.noise_covariance import estimate_epoch_covariances
from cuvee.preprocessing.parameters import CHANNEL_PROJECTION, EMPTY_ROOM, NOISE_COVARIANCE


def run(
    epochs: Path,
    emptyroom: list[Path],
    noise_cov: Path,
    total_cov: Path,
    sidecar: Path,
    window: tuple[float, float],
    baseline: tuple[float, float] | None,
) -> None:
    covariances = estimate_epoch_covariances(epochs, emptyroom, window, baseline)
    covariances.noise_cov.save(noise_cov)
    covariances.total_cov.save(total_cov)
    CovarianceSidecar(
        noise_source=covariances.noise_source,
        rank=covariances.rank,
        shrinkage=covariances.shrinkage,
        whitened_noise_power=covariances.whitened_noise_power,
        parameters=serialize_parameters(
            COVARIANCE, NOISE_COVARIANCE, EMPTY_ROOM, CHANNEL_PROJECTION
        ),
    ).save(sidecar)
