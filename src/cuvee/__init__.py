"""From MEG and EEG recordings to cortical sources."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cuvee.algorithms.champagne.solver import fit_block_champagne
    from cuvee.algorithms.dss import fit_dss
    from cuvee.algorithms.gpca.decomposition import fit_gpca
    from cuvee.algorithms.gpca.matrix_normal import learn_metrics
    from cuvee.algorithms.gpca.sparse_gpca import Penalty, fit_sparse_gpca
    from cuvee.denoise import Denoiser
    from cuvee.inverse.solver import find_sources, localize
    from cuvee.inverse.spatial_filter import read_spatial_filter

__all__ = [
    "Denoiser",
    "Penalty",
    "find_sources",
    "fit_block_champagne",
    "fit_dss",
    "fit_gpca",
    "fit_sparse_gpca",
    "learn_metrics",
    "localize",
    "read_spatial_filter",
]

# Imported on first use: the Snakefile imports this package at the start of every job.
_MODULE_BY_NAME = {
    "Denoiser": "denoise",
    "find_sources": "inverse.solver",
    "localize": "inverse.solver",
    "read_spatial_filter": "inverse.spatial_filter",
    "fit_block_champagne": "algorithms.champagne.solver",
    "fit_dss": "algorithms.dss",
    "fit_gpca": "algorithms.gpca.decomposition",
    "fit_sparse_gpca": "algorithms.gpca.sparse_gpca",
    "Penalty": "algorithms.gpca.sparse_gpca",
    "learn_metrics": "algorithms.gpca.matrix_normal",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'cuvee' has no attribute {name!r}")
    return getattr(import_module(f"cuvee.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
