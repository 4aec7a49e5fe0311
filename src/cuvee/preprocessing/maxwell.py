"""Maxwell filtering, in two parts.

The temporal projection of tSSS needs the full bandwidth, so it precedes the band-pass filter. The
spatial part follows that filter, once the bad channels of all runs are known.
"""

from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np

from cuvee.algorithms.types import Array
from cuvee.bids.layout import filter_by_suffix, is_cleaned_epochs
from cuvee.config import PreprocessingConfig
from cuvee.errors import InputError, translate_read_errors
from cuvee.io.channels import pick_meg_sensors
from cuvee.io.runs import Run
from cuvee.io.spans import iter_segments, make_good_sample_mask
from cuvee.preprocessing.head_movement import restrict_to_samples
from cuvee.preprocessing.parameters import HEAD_POSITION, MAXWELL
from cuvee.preprocessing.raw_segments import make_raw_like

_MAGNETOMETER_SCALE = 100.0  # 1/m; MNE's weight of magnetometers against gradiometers
_RANK_TOLERANCE = 1e-8  # relative singular value; the operator's null space is rounding error
_CALIBRATION_SUFFIXES = {
    "calibration": "acq-calibration_meg.dat",
    "cross_talk": "acq-crosstalk_meg.fif",
}


def is_maxwell_filtered(info: mne.Info) -> bool:
    """Return whether the processing history records signal space separation."""
    return any(record.get("max_info", {}).get("sss_info") for record in info["proc_history"])


def needs_maxwell_filter(info: mne.Info, is_requested: bool) -> bool:
    """Return whether unfiltered data had active shielding, or are Neuromag and `is_requested`."""
    is_neuromag = {"grad", "mag"} <= set(info.get_channel_types())
    is_required = info.get("maxshield") or (is_requested and is_neuromag)
    return bool(is_required) and not is_maxwell_filtered(info)


def is_maxwell_required(runs: list[Run], settings: PreprocessingConfig) -> bool:
    """Return whether shielding, `settings` or continuous head positions call for the filter."""
    is_adjustable = not is_cleaned_epochs(runs[0].path)
    has_positions = any(run.has_head_coils or run.head_position_path for run in runs)
    is_requested = (
        settings.maxwell or settings.tsss or (settings.movement_compensation and has_positions)
    )
    return any(needs_maxwell_filter(run.raw.info, is_adjustable and is_requested) for run in runs)


def find_calibration_files(sidecar_paths: list[Path]) -> dict[str, Path]:
    """Return the fine-calibration and cross-talk files by their keywords in `maxwell_filter`."""
    return {
        keyword: paths[0]
        for keyword, suffix in _CALIBRATION_SUFFIXES.items()
        if (paths := filter_by_suffix(sidecar_paths, suffix))
    }


def _extract_good_windows(raw: mne.io.BaseRaw) -> tuple[mne.io.BaseRaw | None, float]:
    """Return evenly spaced windows without bad spans or boundaries, and their duration in s."""
    sfreq, segments = raw.info["sfreq"], list(iter_segments(raw))
    longest_length = max(stop - start for start, stop in segments)
    length = min(round(MAXWELL.bad_channel_window_s * sfreq), longest_length)
    is_good = make_good_sample_mask(raw)
    starts = [
        start
        for segment_start, segment_stop in segments
        for start in range(segment_start, segment_stop - length + 1, length)
        if is_good[start : start + length].all()
    ]
    if not starts:
        return None, 0.0
    window_count = min(len(starts), MAXWELL.bad_channel_window_count)
    indices = np.linspace(0, len(starts) - 1, window_count).round().astype(int)
    data = np.hstack([raw.get_data(None, starts[i], starts[i] + length) for i in indices])
    boundaries = mne.Annotations(np.arange(1, window_count) * length / sfreq, 0, "EDGE boundary")
    return mne.io.RawArray(data, raw.info).set_annotations(boundaries), length / sfreq


@dataclass(frozen=True)
class MaxwellFilter:
    """The Maxwell filter of one recording, and of its empty room."""

    destination: mne.Transform
    """The device-to-head transform that the data are moved to."""
    calibration_paths: dict[str, Path]
    """From `find_calibration_files`."""
    run_path: Path
    """The data file, which an error names if there is no calibration file."""

    @property
    def _error_path(self) -> Path:
        return next(iter(self.calibration_paths.values()), self.run_path)

    def _run_mne_filter(
        self, raw: mne.io.BaseRaw, positions: Array | None = None, **options: object
    ) -> mne.io.BaseRaw:
        head_pos = None if positions is None else restrict_to_samples(positions, raw)
        origin = np.array(HEAD_POSITION.origin_m)
        with translate_read_errors(self._error_path):
            return mne.preprocessing.maxwell_filter(
                raw, origin, head_pos=head_pos, **self.calibration_paths, **options
            )

    def find_bad_channels(self, raw: mne.io.BaseRaw) -> dict[str, str]:
        """Return "noisy" or "flat" for each MEG channel that the basis does not explain."""
        windows, duration = _extract_good_windows(raw)
        if windows is None:
            return {}
        with translate_read_errors(self._error_path):
            noisy_names, flat_names = mne.preprocessing.find_bad_channels_maxwell(
                windows,
                duration=duration,
                origin=np.array(HEAD_POSITION.origin_m),
                verbose="error",
                **self.calibration_paths,
            )
        return dict.fromkeys(noisy_names, "noisy") | dict.fromkeys(flat_names, "flat")

    def apply_temporal_projection(
        self, raw: mne.io.BaseRaw, positions: Array | None, settings: PreprocessingConfig
    ) -> mne.io.BaseRaw:
        """Return a copy without the time courses that tSSS finds (Taulu and Simola, 2006).

        Parameters
        ----------
        raw : mne.io.BaseRaw
            Not yet low-pass filtered. A segment that is shorter than a buffer is annotated as bad
            in the copy, since MNE leaves its interference in place.
        positions : ndarray, shape (n_positions, 10), or None
            From `estimate_head_positions`.
        settings : PreprocessingConfig
        """
        sfreq, duration = raw.info["sfreq"], settings.tsss_duration
        segments = list(iter_segments(raw))
        short_segments = [(a, b) for a, b in segments if b - a < round(duration * sfreq)]
        if len(short_segments) == len(segments):
            raise InputError(
                f"{self.run_path} has no continuous {duration:g} s; lower "
                "preprocessing.tsss_duration, or set preprocessing.tsss to false."
            )
        sample_rate = min(sfreq, 2 * raw.info["lowpass"])  # of independent samples
        if duration * sample_rate < MAXWELL.min_tsss_sample_count:
            raise InputError(
                f"{self.run_path} has a bandwidth of {sample_rate / 2:g} Hz, too little for tSSS "
                f"buffers of {duration:g} s; set preprocessing.tsss_duration to "
                f"{np.ceil(MAXWELL.min_tsss_sample_count / sample_rate):g} or more."
            )
        projected = self._run_mne_filter(
            raw,
            positions,
            st_only=True,
            st_duration=duration,
            st_correlation=settings.tsss_correlation,
        )
        for start, stop in short_segments:
            projected.annotations.append(start / sfreq, (stop - start) / sfreq, "BAD tSSS")
        return projected

    def compute_operator(self, info: mne.Info) -> tuple[Array, mne.Info]:
        """Compute signal space separation (Taulu and Kajola, 2005) for a head at rest.

        Returns
        -------
        operator : ndarray, shape (n_channels, n_channels)
            The identity for channels other than MEG.
        filtered_info : mne.Info
        """
        identity = mne.io.RawArray(np.eye(info["nchan"]), info)
        filtered = self._run_mne_filter(identity, destination=self.destination)
        return filtered.get_data(), filtered.info

    def apply_spatial_filter(
        self, raw: mne.io.BaseRaw, positions: Array | None
    ) -> tuple[Array, mne.Info]:
        """Apply signal space separation, and move the head from `positions` to the destination.

        Returns
        -------
        data : ndarray, shape (n_channels, n_times)
        filtered_info : mne.Info
        """
        operator, filtered_info = self.compute_operator(raw.info)
        if positions is None:
            return operator @ raw.get_data(), filtered_info
        # MNE leaves skipped spans unfiltered, so none is skipped.
        data = self._run_mne_filter(
            make_raw_like(raw, raw.get_data()),
            positions,
            destination=self.destination,
            skip_by_annotation=(),
        ).get_data(raw.ch_names)
        # Each position keeps other components. Dimensions that exist only at some times would
        # inflate the rank, so the data are projected onto those of the head at rest.
        picks = pick_meg_sensors(raw.info)
        block = operator[np.ix_(picks, picks)]
        scales = np.where(np.array(raw.get_channel_types(picks)) == "mag", _MAGNETOMETER_SCALE, 1)
        vectors, singular_values, _ = np.linalg.svd(scales[:, None] * block / scales)
        basis = vectors[:, singular_values > _RANK_TOLERANCE * singular_values[0]]
        data[picks] = basis / scales[:, None] @ (basis.T * scales @ data[picks])
        return data, filtered_info
