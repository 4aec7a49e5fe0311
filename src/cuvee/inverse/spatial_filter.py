"""The linear spatial filter of an analysis, and the default one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mne
import numpy as np

from cuvee.algorithms.champagne.covariance_fit import COVARIANCE_FIT, fit_model_covariance
from cuvee.algorithms.patch_model.leadfields import compute_atoms, whiten_leadfield
from cuvee.algorithms.types import Array
from cuvee.derivatives.enums import InverseMethod, Units
from cuvee.derivatives.schemas.effect_arrays import SpatialFilterArrays
from cuvee.errors import InputError, translate_read_errors
from cuvee.inverse.parameters import SPATIAL_FILTER
from cuvee.inverse.problem import InverseProblem
from cuvee.preprocessing.channel_projection import find_channel_indices


@dataclass(frozen=True, kw_only=True)
class SpatialFilter(SpatialFilterArrays):
    """A linear map from the channels to every source, fitted blind to the conditions."""

    @classmethod
    def from_problem(
        cls,
        problem: InverseProblem,
        kernel: Array,
        whitener: Array,
        method: InverseMethod,
        units: Units,
    ) -> SpatialFilter:
        cortex = problem.source_model.cortex
        return cls(
            kernel=np.asarray(kernel, np.float32),
            whitener=whitener,
            channel_names=np.array(problem.sensors.channel_names),
            method=method,
            units=units,
            positions=problem.forward["source_rr"],
            lh_vertices=cortex.vertices[0],
            rh_vertices=cortex.vertices[1],
            subject=problem.source_model.subject,
        )

    @property
    def si_scale(self) -> float:
        """The factor from `units` to those of MNE's source estimates."""
        return 1e-9 if self.units is Units.NANOAMPERE_METRE else 1.0

    def make_stc(self, values: Array, tmin: float = 0.0, tstep: float = 1.0) -> Any:
        """Wrap (sources, times), or (sources, 3, times) as a vector estimate."""
        stc_class = mne.VectorSourceEstimate if values.ndim == 3 else mne.SourceEstimate
        return stc_class(values, [self.lh_vertices, self.rh_vertices], tmin, tstep, self.subject)

    def _apply_to_samples(self, samples: Array, inst: mne.Evoked | mne.BaseEpochs) -> Any:
        currents = np.tensordot(self.kernel, self.si_scale * self.whitener @ samples, 1)
        values = currents[:, 0] if currents.shape[1] == 1 else currents
        return self.make_stc(values, inst.times[0], 1 / inst.info["sfreq"])

    def apply(self, data: mne.Evoked | mne.BaseEpochs | mne.Covariance) -> Any:
        """Estimate the sources of an average, of trials, or of a covariance.

        Parameters
        ----------
        data : mne.Evoked, mne.Epochs or mne.Covariance
            With every channel of the filter, in any order.

        Returns
        -------
        stc : mne.VectorSourceEstimate, a generator of one for each trial, or mne.SourceEstimate
            In A·m, or for dSPM and LCMV in standard deviations of a single trial's noise. With
            fixed orientation they are signed and not vectors. A covariance gives the power,
            summed over the orientations.
        """
        if not isinstance(data, mne.Evoked | mne.BaseEpochs | mne.Covariance):
            raise InputError(
                f"data must be an mne.Evoked, Epochs or Covariance, got {type(data).__name__}."
            )
        channel_names = self.channel_names.tolist()
        if missing_names := sorted(set(channel_names) - set(data.ch_names)):
            raise InputError(
                f"data lacks the filter's channels {', '.join(missing_names[:8])}; use the "
                "recording that the filter was fitted to."
            )
        picks = find_channel_indices(channel_names, data.ch_names, "data")
        if isinstance(data, mne.Evoked):
            return self._apply_to_samples(data.data[picks], data)
        if isinstance(data, mne.BaseEpochs):
            return (self._apply_to_samples(trial[picks], data) for trial in data)
        matrix = (np.diag(data.data) if data["diag"] else data.data)[np.ix_(picks, picks)]
        whitened_cov = self.si_scale**2 * self.whitener @ matrix @ self.whitener.T
        return self.make_stc(np.sum(self.kernel @ whitened_cov * self.kernel, axis=(1, 2))[:, None])


def read_spatial_filter(path: Path | str) -> SpatialFilter:
    """Read an analysis's `*_filter.npz`, whose `apply` takes epochs, averages and covariances."""
    with translate_read_errors(Path(path)):
        return SpatialFilter.load(Path(path))


def _standardize(weights: Array, output_covs: Array) -> Array:
    """Give each source's `weights` outputs of unit covariance, given (sources, k, k)."""
    variances, orientations = np.linalg.eigh(output_covs)
    floored = variances + SPATIAL_FILTER.orientation_floor * variances[:, -1:]
    return np.asarray(
        orientations / np.sqrt(floored)[:, None] @ orientations.swapaxes(1, 2) @ weights
    )


def _fit_source_covariance(problem: InverseProblem, covariance: Array) -> Array:
    """Return Block-Champagne's model of a (channels, channels) covariance."""
    sensors, probes = problem.sensors, problem.source_model.patch_prior.probes
    subspace = sensors.compute_subspace(covariance)
    reducer = subspace.reduction_matrix @ sensors.projector
    leadfield, _ = whiten_leadfield(problem.source_model.current_leadfield, reducer)
    stride = max(round(probes.shape[0] / COVARIANCE_FIT.block_count), 1)
    atoms = compute_atoms(probes[::stride], leadfield)
    model_cov = fit_model_covariance(subspace.variances, atoms, reducer * subspace.scales)
    patterns = sensors.compute_dewhitener(reducer, covariance)
    return np.asarray(patterns @ model_cov @ patterns.T)


def fit_standardized_filter(
    problem: InverseProblem, covariance: Array, is_power: bool = False
) -> SpatialFilter:
    """Fit the default filter: each source's best linear detector, at equal noise everywhere.

    The filter of a source with the lead field L is (L' C⁻¹ L)^(-1/2) L' C⁻¹. The power of its
    output is the evidence that Block-Champagne has for adding that source to the model covariance
    C, so a single source peaks at its true position at any depth. One factor for the whole map
    gives a source of median depth a gain of 1, so the output does not depend on the scale of C.

    Parameters
    ----------
    problem : InverseProblem
    covariance : array, shape (channels, channels)
        C, of the ongoing activity in single trials.
    is_power : bool
        Whether `covariance` holds the rhythms to be measured. With any error in the lead field,
        the filter would then cancel a strong one. So C is Block-Champagne's model of `covariance`,
        which has the lead field's own topographies. And white sensor noise is made equal instead
        of the power under C, with which two silent orientations would dilute a change.

    Returns
    -------
    spatial_filter : SpatialFilter
        In nAm.
    """
    sensors, source_model = problem.sensors, problem.source_model
    if is_power:
        covariance = _fit_source_covariance(problem, covariance)
    subspace = sensors.compute_subspace(covariance)
    variances = subspace.variances + SPATIAL_FILTER.diagonal_loading * subspace.variances.mean()
    whitener = subspace.reduction_matrix @ sensors.projector / np.sqrt(variances)[:, None]
    leadfield, scale = whiten_leadfield(source_model.current_leadfield, whitener)
    if len(whitener) > SPATIAL_FILTER.max_rank:
        topographies = leadfield.reshape(-1, len(whitener))
        axes = np.linalg.eigh(topographies.T @ topographies)[1][:, -SPATIAL_FILTER.max_rank :]
        leadfield, whitener = np.tensordot(leadfield, axes, 1), axes.T @ whitener

    kernel = _standardize(leadfield, leadfield @ leadfield.swapaxes(1, 2))
    if is_power:
        sensor_topographies = whitener * subspace.scales
        sensor_cov = np.float32(sensor_topographies @ sensor_topographies.T)
        kernel = _standardize(kernel, np.tensordot(kernel, sensor_cov, 1) @ kernel.swapaxes(1, 2))
    gains = np.linalg.norm(kernel @ leadfield.swapaxes(1, 2), axis=(1, 2))
    kernel *= 1e9 * np.sqrt(kernel.shape[1]) / (scale * np.median(gains))
    return SpatialFilter.from_problem(
        problem, kernel, whitener, InverseMethod.BLOCK_CHAMPAGNE, Units.NANOAMPERE_METRE
    )
