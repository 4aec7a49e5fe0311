"""Recovery of simulated components by the summary: `python benchmarks/gpca_recovery.py [N]`.

An error is the sine of the angle between a true pattern or time course and the component matched
to it; a source without a component has the error 1. PCA is given the number of sources.
"""

import argparse
from functools import partial

import mne
import numpy as np
from gpca_studies import simulate_in_sensor_space, simulate_in_source_space
from scipy.optimize import linear_sum_assignment
from threadpoolctl import threadpool_limits

from cuvee.anatomy.cortex import Cortex
from cuvee.config import SummaryConfig
from cuvee.inverse.gpca_summary import summarize_currents
from cuvee.simulation import head_models

FIRST_SEED = 2000  # the defaults were chosen on seeds below 100
BOOTSTRAP_COUNT = 2000
VARIANTS = {
    "default": {},
    "rotate: false": {"rotate": False},
    "shrink: false": {"shrink": False},
    "identity metrics": {"space": "identity", "time": "identity"},
    "learned metrics": {"space": "learned", "time": "learned"},
}


def compute_cosines(expected, estimated):
    norm_products = np.outer(np.linalg.norm(expected, axis=0), np.linalg.norm(estimated, axis=0))
    return np.abs(expected.T @ estimated) / norm_products


def compute_errors(study, time_courses, patterns):
    """Return the mean error of the patterns and of the time courses."""
    cosines = np.array(
        [compute_cosines(study.patterns, patterns), compute_cosines(study.waveforms, time_courses)]
    )
    sources, components = linear_sum_assignment(cosines.prod(axis=0), maximize=True)
    sines = np.ones(cosines.shape[:2])
    sines[:, sources] = np.sqrt(1 - cosines[:, sources, components].clip(max=1) ** 2)
    return sines.mean(axis=1)


def fit_pca(study):
    basis, mixing = np.linalg.qr(study.kernel.reshape(-1, len(study.time_courses)))
    u, _, vt = np.linalg.svd(mixing @ study.time_courses, full_matrices=False)
    return vt[: study.source_count].T, basis @ u[:, : study.source_count]


def fit_summary(study, adjacency, settings):
    result = summarize_currents(
        study.patch_kernels, study.time_courses, study.noise, adjacency, settings
    )
    return result.scores, result.patterns.reshape(len(study.patterns), -1)


def print_rows(name, studies, variants):
    """Print PCA's errors, and each variant's ratio to them with a bootstrap interval."""
    adjacency = Cortex.from_source_space(head_models.get_template_source_space()).edges
    pca_errors = np.array([compute_errors(study, *fit_pca(study)) for study in studies])
    pattern_error, time_course_error = pca_errors.mean(axis=0)
    print(f"| {name}, {len(studies)} | PCA | {pattern_error:.2f} | {time_course_error:.2f} |")
    rng = np.random.default_rng(0)
    resamples = rng.integers(len(studies), size=(BOOTSTRAP_COUNT, len(studies)))
    for variant in variants:
        errors, has_correct_count = [], []
        for study in studies:
            time_courses, patterns = fit_summary(
                study, adjacency, SummaryConfig(**VARIANTS[variant])
            )
            errors.append(compute_errors(study, time_courses, patterns))
            has_correct_count.append(time_courses.shape[1] == study.source_count)
        errors = np.array(errors)
        ratios = errors.mean(axis=0) / pca_errors.mean(axis=0)
        bootstrap_ratios = errors[resamples].mean(axis=1) / pca_errors[resamples].mean(axis=1)
        intervals = np.quantile(bootstrap_ratios, (0.025, 0.975), axis=0).T
        cells = [
            f"{ratio:.2f} ({low:.2f} to {high:.2f})"
            for ratio, (low, high) in zip(ratios, intervals, strict=True)
        ]
        is_worse = np.any(errors > pca_errors + 0.1, axis=1)
        cells += [f"{np.mean(has_correct_count):.0%}", f"{np.mean(is_worse):.0%}"]
        print(f"| | {variant} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study_count", nargs="?", type=int, default=80, metavar="N")
    parser.add_argument("--tiny", action="store_true", help="smoke test at the smallest size")
    arguments = parser.parse_args()
    mne.set_log_level("error")
    threadpool_limits(1)
    # Model error needs a second forward model, which would dominate the time of a smoke test.
    simulate_trials = partial(simulate_in_sensor_space, has_model_error=not arguments.tiny)
    simulate_blurred = partial(simulate_in_source_space, is_blurred=True)
    scenarios = [  # each with the variants that are run on structured noise
        ("Block-Champagne", simulate_trials, list(VARIANTS)),
        ("Patches", simulate_in_source_space, ["default"]),
        ("Minimum norm", simulate_blurred, ["default", "identity metrics"]),
    ]
    print(
        "| Study | Method | Patterns | Courses | Right number | Worse by 0.1 |\n" + "|---" * 6 + "|"
    )
    for name, simulate_study, variants in scenarios:
        for is_structured in (True, False):
            study_count = arguments.study_count // (1 if is_structured else 2)
            seeds = range(FIRST_SEED, FIRST_SEED + (1 if arguments.tiny else study_count))
            studies = [study for seed in seeds if (study := simulate_study(seed, is_structured))]
            if is_structured:
                print_rows(f"{name}, structured", studies, variants)
            else:
                print_rows(f"{name}, white", studies, ["default"])


if __name__ == "__main__":
    main()
