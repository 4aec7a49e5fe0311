"""Noise covariances from an empty room and from the baseline."""

import mne
import numpy as np
import pytest
from support.bids_datasets import make_neuromag_info
from support.simulated_meg import (
    RECORDING_NAME,
    digitize_head,
    make_sensor_noise_mixing,
    write_empty_room_dataset,
)

from cuvee.derivatives.enums import NoiseSource
from cuvee.derivatives.schemas.preprocessing_arrays import EmptyRoomArrays
from cuvee.derivatives.schemas.preprocessing_sidecars import CovarianceSidecar, EmptyRoomSidecar
from cuvee.errors import InputError
from cuvee.steps import covariance, emptyroom, epochs, ingest

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INFO = digitize_head(make_neuromag_info(100), 100)
COVARIANCE_FILE_NAMES = "a_cov.fif", "b_cov.fif", "cov.json"


@pytest.mark.parametrize("use_maxwell", [False, True])
def test_empty_room_is_preprocessed_as_the_recording_or_rejected(tmp_path, use_maxwell):
    write_empty_room_dataset(tmp_path, INFO)
    (empty_room_path,) = tmp_path.glob("sub-emptyroom/ses-20200301/meg/*_meg.fif")
    empty_room = mne.io.read_raw_fif(empty_room_path, preload=True)
    empty_room[3, :] = 0
    empty_room.save(empty_room_path, overwrite=True)
    raw_paths = tmp_path / "a_raw.fif", tmp_path / "raw.json"
    arrays_path, sidecar_path = tmp_path / "emptyroom.npz", tmp_path / "emptyroom.json"
    settings = {"maxwell": use_maxwell}

    def run_emptyroom_step(is_required):
        paths = *raw_paths, arrays_path, sidecar_path, str(tmp_path), str(empty_room_path)
        emptyroom.run(*paths, None, is_required, settings)

    ingest.run(
        *raw_paths, str(tmp_path), [f"{tmp_path}/{RECORDING_NAME}_meg.fif"], settings, {}, None
    )
    run_emptyroom_step(is_required=True)
    epochs.run([raw_paths[0]], tmp_path / "a_epo.fif", tmp_path / "epo.json", {}, True)
    output_paths = [tmp_path / name for name in COVARIANCE_FILE_NAMES]
    covariance.run(tmp_path / "a_epo.fif", [arrays_path], *output_paths, (0, 0.5), None)
    sidecar = CovarianceSidecar.load(output_paths[2])
    assert sidecar.noise_source is NoiseSource.EMPTY_ROOM
    assert 60 < sidecar.rank <= 80 if use_maxwell else sidecar.rank == 306
    noise_levels = make_sensor_noise_mixing(INFO).diagonal()
    samples = EmptyRoomArrays.load(arrays_path).data / noise_levels[:, None]
    assert np.linalg.matrix_rank(samples, rtol=1e-5) == pytest.approx(sidecar.rank, abs=1)
    assert samples[3].std() > 0.05 * samples.std()

    empty_room.info["chs"][7]["loc"][:3] += 0.02
    empty_room.save(empty_room_path, overwrite=True)
    with pytest.raises(InputError, match="other sensor positions"):
        run_emptyroom_step(is_required=True)
    run_emptyroom_step(is_required=False)
    assert EmptyRoomArrays.load(arrays_path) == EmptyRoomArrays(None, None, None)
    assert "other sensor positions" in EmptyRoomSidecar.load(sidecar_path).rejection_reason


def test_baseline_with_other_noise_than_the_window_fails_the_whitening_check(tmp_path):
    data = 1e-13 * np.random.default_rng(0).standard_normal((40, 306, 71))
    data[..., :21] /= 10
    mne.EpochsArray(data, INFO, tmin=-0.2, event_id={"condition": 1}).save(tmp_path / "a_epo.fif")
    output_paths = [tmp_path / name for name in COVARIANCE_FILE_NAMES]
    with pytest.raises(InputError, match="Whitened by the baseline") as error:
        covariance.run(tmp_path / "a_epo.fif", [], *output_paths, (0, 0.5), (-0.2, 0))
    assert error.value.metrics["WhitenedNoisePower"] == pytest.approx(100, rel=0.1)
