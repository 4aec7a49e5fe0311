"""Summarise a recording's detected currents by GPCA, with metrics estimated from the noise."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from cuvee.algorithms.gpca.decomposition import GPCA_PARAMETERS
from cuvee.algorithms.gpca.matrix_normal import MATRIX_NORMAL
from cuvee.algorithms.gpca.operators import METRIC_VALIDATION
from cuvee.algorithms.gpca.rotation import VARIMAX
from cuvee.algorithms.gpca.shrinkage import SHRINKAGE
from cuvee.algorithms.gpca.sparse_gpca import SPARSE_GPCA
from cuvee.algorithms.noise_models import NOISE_MODEL
from cuvee.bids.tables import write_table
from cuvee.config import SummaryConfig
from cuvee.derivatives.schemas.base import serialize_parameters
from cuvee.derivatives.schemas.inverse_arrays import EstimateFactors
from cuvee.derivatives.schemas.summary_arrays import SummaryArrays
from cuvee.derivatives.schemas.summary_sidecars import SummarySidecar
from cuvee.inverse.gpca_metrics import NOISE_FLOOR
from cuvee.inverse.gpca_summary import GPCA_SUMMARY, summarize_currents


def run(
    factors: Path, components: Path, time_courses: Path, sidecar: Path, summary: dict[str, Any]
) -> None:
    settings = SummaryConfig(**summary)
    estimate = EstimateFactors.load(factors)
    times, source_count = estimate.times, estimate.patch_kernels.shape[1]
    edges = estimate.edge_rows, estimate.edge_columns
    adjacency = sparse.csr_array((np.ones(len(edges[0])), edges), (source_count, source_count))
    result = summarize_currents(
        estimate.patch_kernels,
        estimate.time_courses,
        estimate.noise_time_courses,
        adjacency,
        settings,
    )

    amplitudes = np.linalg.norm(result.scores, axis=0)
    SummaryArrays(
        time_courses=result.scores / amplitudes,
        amplitudes=amplitudes,
        patterns=result.patterns,
        explained=result.explained,
        unsmoothed_scores=result.unsmoothed_scores,
        noise_sd=result.noise_sd,
        times=times,
        lh_vertices=estimate.lh_vertices,
        rh_vertices=estimate.rh_vertices,
    ).save(components)
    numbers = range(1, len(amplitudes) + 1)
    columns = [f"{prefix}{number}" for prefix in ("component", "unsmoothed") for number in numbers]
    write_table(
        time_courses, ["time", *columns], np.c_[times, result.scores, result.unsmoothed_scores]
    )
    SummarySidecar(
        component_count=len(amplitudes),
        explained=result.explained.tolist(),
        noise_trial_count=len(estimate.noise_time_courses),
        metrics=result.metric_description,
        smoothing_widths=result.smoothing_widths.round(2).tolist(),
        stability=result.stability,
        settings=settings.model_dump(exclude={"group"}),
        parameters=serialize_parameters(
            GPCA_SUMMARY,
            NOISE_FLOOR,
            NOISE_MODEL,
            MATRIX_NORMAL,
            GPCA_PARAMETERS,
            METRIC_VALIDATION,
            VARIMAX,
            SHRINKAGE,
            SPARSE_GPCA,
        ),
    ).save(sidecar)
