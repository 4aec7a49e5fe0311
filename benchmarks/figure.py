"""Plot the ground truth beside each solver: `python benchmarks/figure.py docs/accuracy.png`."""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import cases
import mne
import numpy as np
import scores
from accuracy import CUVEE_SOLVERS, PEER_SOLVERS
from matplotlib.figure import Figure

from cuvee.anatomy import template
from cuvee.report.plots.brain import Brain
from cuvee.report.plots.colors import ColorScale
from cuvee.simulation import head_models

SEED = 1002  # the first reported case with three patches
VIEW_NAMES = "left, lateral", "right, lateral", "left, medial", "right, medial"


def render_views():
    with TemporaryDirectory() as directory:
        path = Path(directory, "inflated.npz")
        template.read_inflated_surface().save(path)
        views = {view.name: view for view in Brain(path).views}
    return [views[name] for name in VIEW_NAMES]


def upsample_to_fsaverage5(values, spacing):
    """Give each vertex of fsaverage5 the value of its nearest source; the medial wall gets 0."""
    left, right = head_models.get_template_source_space("ico5")
    vertices = np.r_[left["vertno"], left["np"] + right["vertno"]]
    upsampled = np.zeros(left["np"] + right["np"])
    upsampled[vertices] = values @ scores.get_meshes(spacing, "ico5")[1]
    return upsampled


def plot_estimates(resolution):
    case = cases.simulate_case("eeg64", SEED, resolution=resolution)
    forward = cases.get_assumed_forward("eeg64", resolution)[1]
    solvers = {"cuvee": CUVEE_SOLVERS["cuvee"], **PEER_SOLVERS}
    estimates = {"truth": scores.compute_true_weights(case).T @ case.time_courses}
    estimates |= {name: solver(case, forward) for name, solver in solvers.items()}

    figure, views = Figure((9, 9.5), layout="constrained"), render_views()
    rows = figure.subfigures(len(estimates))
    for row, (name, sources) in zip(rows, estimates.items(), strict=True):
        if name == "truth":
            caption = f"64-channel EEG at {case.snr_db:.0f} dB"
        else:
            metrics = scores.score_estimate(case, sources)
            caption = f"EMD {metrics['emd']:.0f} mm, AP {metrics['ap']:.2f}"
        row.suptitle(f"{name}: {caption}", x=0.01, ha="left", fontsize=11)
        amplitude = np.linalg.norm(sources, axis=1)
        amplitude = upsample_to_fsaverage5(amplitude, resolution.solver_spacing)
        scale = ColorScale.from_values(amplitude, name)
        for axes, view in zip(row.subplots(1, len(views)), views, strict=True):
            axes.imshow(view.render_image(amplitude, scale))
            axes.set_axis_off()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, nargs="?", default=Path("accuracy.png"))
    parser.add_argument("--tiny", action="store_true", help="use a coarse mesh")
    args = parser.parse_args()
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    plot_estimates(cases.TINY if args.tiny else cases.FULL).savefig(args.output, dpi=90)


if __name__ == "__main__":
    main()
