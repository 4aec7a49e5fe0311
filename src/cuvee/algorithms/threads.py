"""Control of the BLAS thread pools."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _get_controller() -> ThreadpoolController:
    return ThreadpoolController()  # discovering the libraries takes longer than a small fit


def limit_blas_threads() -> AbstractContextManager[object]:
    """Use one BLAS thread: on matrices of a few hundred rows, more only add synchronisation."""
    return _get_controller().limit(limits=1, user_api="blas")
