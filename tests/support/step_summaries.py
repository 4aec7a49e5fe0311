"""Small numeric summaries of each step's outputs, which are stored as references."""

import json
import re
import zlib
from collections import defaultdict

import mne
import nibabel as nib
import numpy as np
import pandas as pd
from support.workflow import read_report_text

from cuvee.derivatives.provenance import Provenance

# Absolute values ignore the signs of eigenvectors, and this tolerance the rounding of other CPUs.
RELATIVE_TOLERANCE = 1e-3
FIF_READERS = {
    "raw": lambda path: mne.io.read_raw_fif(path).apply_proj().get_data(),
    "epo": lambda path: mne.read_epochs(path).get_data(),
    "ave": lambda path: [evoked.data for evoked in mne.read_evokeds(path)],
    "cov": lambda path: mne.read_cov(path).data,
    "fwd": lambda path: mne.read_forward_solution(path)["sol"]["data"],
    "trans": lambda path: mne.read_trans(path)["trans"],
    "src": lambda path: np.vstack([s["rr"][s["vertno"]] for s in mne.read_source_spaces(path)]),
    "bem": lambda path: mne.read_bem_solution(path)["solution"],
}


def read_arrays(path):
    """Return a file's content as arrays by name. A report is reduced to its words."""
    suffix, _, extension = path.name.rpartition("_")[2].partition(".")
    if extension == "npz":
        return dict(np.load(path))
    if extension == "tsv":
        return dict(pd.read_csv(path, sep="\t").items())
    if extension == "h5":
        return {"": mne.read_source_estimate(path).data}
    if extension == "func.gii":
        return {"": [array.data for array in nib.load(path).darrays]}
    if extension == "fif" and suffix in FIF_READERS:
        return {"": FIF_READERS[suffix](path)}
    if extension == "html":
        return {"": sorted(set(re.findall("[A-Za-z]{2,}", read_report_text(path))))}
    if extension == "json":
        return {"": sorted(json.loads(path.read_text("utf-8")))}
    return {}


def summarize_array(array):
    """Return the size, and two sums that change with the values and with their order."""
    values = np.ravel(array)
    if values.dtype.kind not in "biuf":
        return [values.size, f"{zlib.crc32(' '.join(map(str, values)).encode()):08x}"]
    magnitudes = np.abs(np.nan_to_num(values.astype(float)))
    weights = np.random.default_rng(0).random(values.size) ** 4
    return [
        values.size,
        *(float(f"{total:.6g}") for total in (magnitudes.sum(), magnitudes @ weights)),
    ]


def summarize_steps(output_dir):
    """Return each step's version, its upstream steps and the summaries of its outputs.

    Only the first subject is included, to keep the reference small.
    """
    steps = defaultdict(lambda: {"version": 0, "upstream": [], "outputs": {}})
    paths = sorted(output_dir.glob("**/*_provenance.json"))
    first_paths = {}
    for path in paths:
        provenance = Provenance.load(path)
        key = provenance.step, re.sub(r"sub-\w+?_", "", path.name)
        if first_paths.setdefault(key, path) != path:
            continue
        step = steps[provenance.step]
        upstream = {Provenance.load(output_dir / other).step for other in provenance.upstream}
        step |= {"version": provenance.version, "upstream": sorted(upstream | {*step["upstream"]})}
        for name in provenance.output_sizes:
            for array_name, array in read_arrays(output_dir / name).items():
                label = f"{name.rpartition('/')[2]} {array_name}".strip()
                step["outputs"][label] = summarize_array(array)
    return dict(steps)


def is_equal_summary(first, second):
    if first is None or second is None or isinstance(first[1], str) or isinstance(second[1], str):
        return first == second
    return first[0] == second[0] and np.allclose(first, second, RELATIVE_TOLERANCE, 0)


def find_unversioned_changes(reference, actual):
    """Return the changed outputs of each step that has no new version, nor one upstream."""

    def has_new_version(name):
        is_new = name not in reference or actual[name]["version"] > reference[name]["version"]
        return is_new or any(map(has_new_version, actual[name]["upstream"]))

    changes = {}
    for name in (name for name in actual if not has_new_version(name)):
        expected, outputs = reference[name]["outputs"], actual[name]["outputs"]
        labels = sorted(expected.keys() | outputs.keys())
        if changed := [k for k in labels if not is_equal_summary(expected.get(k), outputs.get(k))]:
            changes[name] = changed
    return changes
