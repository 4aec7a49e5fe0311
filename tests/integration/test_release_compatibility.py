"""The results, configurations and Python examples of release 0.1.0, taken from git."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile

import mne
import numpy as np
import pytest
import yaml
from scipy import sparse
from support.bids_datasets import write_study
from support.simulated_eeg import get_head_model, simulate_experiment
from support.workflow import (
    ROOT,
    assert_equal_outputs,
    hash_files,
    read_report_text,
    read_statuses,
    run_workflow,
)

from cuvee.config import InverseConfig, validate_config
from cuvee.derivatives.schemas import (
    anatomy_arrays,
    anatomy_sidecars,
    denoise_arrays,
    denoise_sidecars,
    group_arrays,
    group_sidecars,
    inverse_arrays,
    inverse_sidecars,
    preprocessing_sidecars,
    summary_arrays,
    summary_sidecars,
)
from cuvee.derivatives.schemas.base import serialize_fields
from cuvee.inverse.problem import InverseProblem
from cuvee.inverse.spatial_filter import fit_standardized_filter

RELEASE_COMMIT = "2f8ad91"
SCHEMA_BY_PATTERN = {
    "anatomy/*_atlas.npz": anatomy_arrays.AtlasArrays,
    "anatomy/*_morph.npz": anatomy_arrays.MorphArrays,
    "anatomy/*_scalp.npz": anatomy_arrays.ScalpArrays,
    "anatomy/*_inflated.npz": anatomy_arrays.InflatedSurfaceArrays,
    "sub-*/eeg/*_coreg.npz": anatomy_arrays.CoregistrationArrays,
    "sub-*/eeg/*_maps.npz": anatomy_arrays.MorphedMapArrays,
    "sub-*/eeg/*_dss.npz": denoise_arrays.EvokedDSSFile,
    "sub-*/eeg/*_factors.npz": inverse_arrays.EstimateFactors,
    "sub-*/eeg/*_native.npz": inverse_arrays.NativeMaps,
    "sub-*/eeg/*go_fields.npz": inverse_arrays.EvokedSensorFields,
    "sub-*/eeg/*alpha_fields.npz": inverse_arrays.SensorFields,
    "sub-*/eeg/*_gpca.npz": summary_arrays.SummaryArrays,
    "group/*_gpca.npz": group_arrays.GroupComponentArrays,
    "group/*_maps.npz": group_arrays.GroupMaps,
    "sub-*/eeg/*_raw.json": preprocessing_sidecars.RawSidecar,
    "sub-*/eeg/*_epo.json": preprocessing_sidecars.EpochsSidecar,
    "sub-*/eeg/*_cov.json": preprocessing_sidecars.CovarianceSidecar,
    "sub-*/eeg/*_fwd.json": anatomy_sidecars.ForwardSidecar,
    "sub-*/eeg/*_ave.json": denoise_sidecars.EvokedSidecar,
    "sub-*/eeg/*go_stc.json": inverse_sidecars.EstimateSidecar,
    "sub-*/eeg/*alpha_stc.json": inverse_sidecars.PowerMapSidecar,
    "sub-*/eeg/*_gpca.json": summary_sidecars.SummarySidecar,
    "group/*_group.json": group_sidecars.GroupSidecar,
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    command = ["git", "archive", RELEASE_COMMIT]
    if (
        not shutil.which("git")
        or (
            archive := subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
        ).returncode
    ):
        pytest.skip("needs a clone with the project's history")
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(directory, filter="data")
    return directory


def list_code_blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text("utf-8"), re.DOTALL)


def test_stored_results_open_and_a_rerun_takes_them_over(release, tmp_path):
    bids_root, output_dir = write_study(tmp_path / "raw", 2), tmp_path / "out"
    analyses = {"go": {"condition": "go"}, "alpha": {"band": [8, 13]}}
    settings = {"bids_root": str(bids_root), "output_dir": str(output_dir), "analyses": analyses}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(settings))
    command = [sys.executable, "-m", "snakemake", "--configfile", tmp_path / "study.yaml"]
    environment = os.environ | {"PYTHONPATH": str(release / "src")}
    subprocess.run(command, cwd=release, env=environment, capture_output=True, check=True)
    assert not list(output_dir.glob("**/*_provenance.json"))

    schemas = {
        path: s for pattern, s in SCHEMA_BY_PATTERN.items() for path in output_dir.glob(pattern)
    }
    assert schemas.keys() == {*output_dir.glob("*/**/*.npz"), *output_dir.glob("[gs]*/**/*.json")}
    for path, schema in schemas.items():
        stored = np.load(path) if path.suffix == ".npz" else json.loads(path.read_text("utf-8"))
        loaded = serialize_fields(schema.load(path))
        for key in set(stored) - {"FormatVersion"}:
            if path.suffix == ".npz":
                np.testing.assert_array_equal(loaded[key], stored[key], f"{key} of {path.name}")
            else:
                assert loaded[key] == stored[key], f"{key} of {path.name}"
    for path in output_dir.glob("sub-*/**/*_stc.h5"):
        assert mne.read_source_estimate(path).data.any()

    original_dir = shutil.copytree(output_dir, tmp_path / "original")
    run_workflow(output_dir, bids_root=bids_root, analyses={"go": analyses["go"]})
    assert read_statuses(output_dir) == ["ok"] * 2
    assert "The analysis go imaged" in read_report_text(output_dir / "index.html")
    assert not [*output_dir.glob("sub-*/**/*alpha*"), *output_dir.glob("group/*alpha*")]
    for pattern in ("sub-*/**/*alpha*", "sub-*/**/*.h5", "sub-*/**/*.tsv", "group/*"):
        assert hash_files(original_dir, pattern) <= hash_files(output_dir), pattern
    assert all(
        (output_dir / p.relative_to(original_dir)).exists()
        for p in original_dir.glob("[gs]*/**/*desc-go*")
    )
    assert_equal_outputs(output_dir, original_dir, "sub-*/eeg/*go_clusters.tsv")


def test_documented_configurations_are_accepted(release, tmp_path):
    for path in ("freesurfer", "coreg", "atlases"):
        (tmp_path / path).mkdir()
    for hemi in ("lh", "rh"):
        (tmp_path / f"atlases/{hemi}.Yeo2011_7Networks_N1000.annot").touch()
    pages = [release / "config/README.md", *release.glob("docs/*.md")]
    texts = [block for page in pages for block in list_code_blocks(page, "yaml")]
    assert len(texts) == 4
    for text in (*texts, (release / "config/config.yaml").read_text()):
        settings = yaml.safe_load(text.replace("/data/", f"{tmp_path}/"))
        assert validate_config(settings).model_fields_set == settings.keys()


def build_example_inputs():
    """Return the variables that the manual's examples assume."""
    rng = np.random.default_rng(0)
    epochs, noise_cov, _ = simulate_experiment(0)
    ring = sparse.csr_array(np.roll(np.eye(30), 1, 0) + np.roll(np.eye(30), -1, 0))
    gain, noise = rng.standard_normal((12, 30)), rng.standard_normal((40, 30))
    return {
        **{"epochs": epochs, "evoked": epochs.average(), "noise_cov": noise_cov},
        **{
            "forward": get_head_model()[1],
            "gain": gain,
            "data": gain[:, :2] @ noise[:2],
            "adjacency": ring,
        },
        **{"baseline_cov": np.eye(12), "biased_cov": gain @ gain.T, "mesh": ring, "noise": noise},
        "X": noise[::-1] + np.outer(np.hanning(40), 5 * np.hanning(30)),
    }


@pytest.mark.parametrize(
    ("page", "variable"), [("python", "pca"), ("denoising", "found"), ("gpca", "focal")]
)
@pytest.mark.parametrize("is_current_manual", [False, True], ids=["release", "current"])
def test_documented_python_examples_run(
    release, page, variable, is_current_manual, tmp_path, monkeypatch
):
    path, namespace = (
        (ROOT if is_current_manual else release) / f"docs/{page}.md",
        build_example_inputs(),
    )
    monkeypatch.chdir(tmp_path)
    if page == "python" and is_current_manual:
        epochs, forward = namespace["epochs"], namespace["forward"]
        problem = InverseProblem.from_settings(InverseConfig(), epochs.info, forward, None, [])
        spatial_filter = fit_standardized_filter(problem, namespace["noise_cov"].data)
        spatial_filter.save("sub-01_task-demo_desc-flash_filter.npz")
    for block in list_code_blocks(path, "python"):
        exec(block, namespace)
    assert namespace[variable] is not None
    if page == "python":
        assert len(namespace["estimate"].clusters) == 1
