"""One list of channels, one projection and one whitener for data, noise and lead field."""

from collections.abc import Sequence
from dataclasses import replace

import mne
import numpy as np
from scipy.linalg import orth

from cuvee.algorithms import evoked_dss as evoked_dss
from cuvee.algorithms.covariance import Subspace, compute_sample_covariance
from cuvee.algorithms.types import Array
from cuvee.algorithms.whitening import rotate_to_leadfield_basis
from cuvee.constants import MIN_TRIALS
from cuvee.errors import InputError
from cuvee.preprocessing.parameters import CHANNEL_PROJECTION, NOISE_COVARIANCE
from cuvee.preprocessing.windows import check_imaged_sample_count


def get_data_channel_names(info: mne.Info, exclude: Sequence[str] = ()) -> list[str]:
    """Return the names of the good MEG and EEG channels that are not in `exclude`.

    Reference sensors are left out, since only the forward model uses them.
    """
    picks = mne.pick_types(
        info, meg=True, eeg=True, ref_meg=False, exclude=[*info["bads"], *exclude]
    )
    return [info["ch_names"][index] for index in picks]


def find_channel_indices(
    names: Sequence[str], available_names: Sequence[str], container_name: str
) -> list[int]:
    """Find channels in another list.

    Parameters
    ----------
    names, available_names : sequence of str
    container_name : str
        What `available_names` belongs to, for the error message if a channel is missing.

    Returns
    -------
    indices : list of int
        The index of each of `names` in `available_names`.
    """
    index_by_name = {name: index for index, name in enumerate(available_names)}
    if missing_names := [name for name in names if name not in index_by_name]:
        raise InputError(
            f"The {container_name} lacks the channels {', '.join(missing_names[:8])}; mark them "
            "bad."
        )
    return [index_by_name[name] for name in names]


def check_covariance_sample_count(epoch_data: Array, rank: int) -> None:
    """Raise `InputError` if (n_epochs, n_channels, n_times) is too small for a covariance."""
    epoch_count, _, time_count = epoch_data.shape
    min_sample_count = NOISE_COVARIANCE.min_samples_per_dimension * rank
    if epoch_count * time_count < min_sample_count:
        raise InputError(
            f"{epoch_count} trials of {time_count} samples are too few for {rank} independent "
            f"channels, which need {min_sample_count} samples in all; use a longer window or "
            "baseline, or more trials."
        )


class ChannelProjection:
    """The channels in use, with every projector applied and the EEG on the average reference.

    Parameters
    ----------
    info : mne.Info
        Its projectors are used, whether active or not.
    names : list of str
        The channels, in the order of all arrays.
    projs : sequence of mne.Projection
        Further projectors, such as those of a noise covariance.

    Attributes
    ----------
    channel_names : list of str
    channel_types : ndarray of str, shape (n_channels,)
    projector : ndarray, shape (n_channels, n_channels)
        Orthogonal.
    """

    def __init__(self, info: mne.Info, names: list[str], projs: Sequence[mne.Projection] = ()):
        self.channel_names = names
        self.channel_types = np.array(
            info.get_channel_types(find_channel_indices(names, info["ch_names"], "recording"))
        )
        average_reference = 1.0 * (self.channel_types == "eeg")
        vectors = [average_reference]
        for proj in (*info["projs"], *projs):
            for weights in proj["data"]["data"]:
                weight_by_name = dict(zip(proj["data"]["col_names"], weights, strict=True))
                vectors.append(np.array([weight_by_name.get(name, 0.0) for name in names]))
        unit_vectors = [vector / np.linalg.norm(vector) for vector in vectors if vector.any()]
        if unit_vectors:
            tolerance = CHANNEL_PROJECTION.projector_rank_tolerance
            removed_basis = orth(np.array(unit_vectors).T, tolerance)
        else:
            removed_basis = np.empty((len(names), 0))
        self.projector = np.eye(len(names)) - removed_basis @ removed_basis.T

    def compute_subspace(self, covariance: Array) -> Subspace:
        """Return the range of a (n_channels, n_channels) covariance after projection."""
        data_subspace = Subspace.from_covariance(
            self.projector @ covariance @ self.projector, self.channel_types
        )
        rank = len(data_subspace.variances)
        if rank < CHANNEL_PROJECTION.min_rank:
            raise InputError(
                f"The data have rank {rank}; source imaging needs at least "
                f"{CHANNEL_PROJECTION.min_rank} independent channels."
            )
        return data_subspace

    def get_covariance_matrix(self, covariance: mne.Covariance) -> Array:
        """Return a covariance as a (n_channels, n_channels) array, without projection."""
        picks = find_channel_indices(self.channel_names, covariance.ch_names, "noise covariance")
        full_matrix = np.diag(covariance.data) if covariance["diag"] else covariance.data
        return np.asarray(full_matrix[np.ix_(picks, picks)])

    def compute_whitener(self, covariance: mne.Covariance | Array) -> Array:
        """Return the (rank, n_channels) whitener of a covariance, including the projection."""
        if isinstance(covariance, mne.Covariance):
            covariance = self.get_covariance_matrix(covariance)
        return np.asarray(self.compute_subspace(covariance).whitener @ self.projector)

    def get_data(self, inst: mne.Evoked | mne.BaseEpochs) -> Array:
        """Return the validated samples of these channels, without projection.

        Returns
        -------
        data : ndarray, shape (n_channels, n_times) or (n_epochs, n_channels, n_times)
            In SI units. A view if `inst` is epochs with exactly these channels.
        """
        if isinstance(inst, mne.BaseEpochs) and inst.ch_names == self.channel_names:
            samples = inst.get_data(copy=False)
        else:
            samples = inst.get_data(
                find_channel_indices(self.channel_names, inst.ch_names, "recording")
            )
        if not np.isfinite(samples).all() or not samples.any():
            raise InputError("The data must be finite, and not all zero.")
        window = inst.times[0], inst.times[-1]
        check_imaged_sample_count(samples.shape[-1], window, inst.info["sfreq"])
        return np.asarray(samples)

    def compute_dewhitener(self, whitener: Array, covariance: Array) -> Array:
        """Compute the inverse of a whitener within the range of a covariance.

        A pseudo-inverse would leave that range where two channel types have dimensions in common,
        as after Maxwell filtering.

        Parameters
        ----------
        whitener : ndarray, shape (rank, n_channels)
        covariance : ndarray, shape (n_channels, n_channels)

        Returns
        -------
        dewhitener : ndarray, shape (n_channels, rank)
        """
        patterns = self.projector @ covariance @ whitener.T
        return np.linalg.solve(whitener @ patterns, patterns.T).T

    def compute_channel_type_scales(self, leadfield: Array) -> Array:
        """Return, for each row of (n_channels, n), the RMS row norm within its channel type."""
        row_power = np.sum(leadfield**2, axis=1)
        return np.sqrt(
            [
                row_power[self.channel_types == channel_type].mean()
                for channel_type in self.channel_types
            ]
        )

    def fit_evoked_dss(
        self,
        inst: mne.Evoked | mne.BaseEpochs,
        leadfield: Array,
        noise_cov: mne.Covariance,
        total_cov: mne.Covariance | None = None,
    ) -> evoked_dss.EvokedDSSResult:
        """Reduce a response to its DSS components (de Cheveigné and Simon, 2008).

        Parameters
        ----------
        inst : mne.Evoked or mne.BaseEpochs
            With epochs the null distribution comes from sign flips, and else from a noise model.
        leadfield : ndarray, shape (n_channels, n_sources, n_orientations)
            Orders the whitened dimensions by their sensitivity to the cortex.
        noise_cov : mne.Covariance
            Of a single epoch.
        total_cov : mne.Covariance or None
            Of noise and response together. The default is the epochs' sample covariance.

        Returns
        -------
        result : EvokedDSSResult
            With its dewhitener.
        """
        samples, info = self.get_data(inst), inst.info
        sparse_leadfield = leadfield[:, :: CHANNEL_PROJECTION.source_stride]
        sparse_leadfield = sparse_leadfield.reshape(len(leadfield), -1)
        noise_whitener = rotate_to_leadfield_basis(
            self.compute_whitener(noise_cov), sparse_leadfield
        )
        spectrum = evoked_dss.compute_response_spectrum(
            len(inst.times), info["sfreq"], info["highpass"], info["lowpass"]
        )
        if isinstance(inst, mne.Evoked):
            drift_cutoff = CHANNEL_PROJECTION.drift_cutoff_hz
            drift_basis_size = int(2 * drift_cutoff * len(inst.times) / info["sfreq"])
            average_whitener = noise_whitener * np.sqrt(inst.nave)
            result = evoked_dss.decompose_average(
                samples, average_whitener, spectrum, drift_basis_size
            )
        else:
            if len(samples) < MIN_TRIALS:
                raise InputError(
                    f"The sign-flip test needs at least {MIN_TRIALS} trials, got {len(samples)}; "
                    "give their average."
                )
            check_covariance_sample_count(samples, len(noise_whitener))
            total_whitener = self.compute_whitener(
                compute_sample_covariance(samples) if total_cov is None else total_cov
            )
            total_whitener = rotate_to_leadfield_basis(total_whitener, sparse_leadfield)
            result = evoked_dss.decompose_trials(samples, noise_whitener, total_whitener, spectrum)
        dewhitener = self.compute_dewhitener(result.whitener, self.get_covariance_matrix(noise_cov))
        return replace(result, dewhitener=dewhitener)
