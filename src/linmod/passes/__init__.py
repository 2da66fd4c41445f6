"""Run a function over the parts of a table and merge the results. Knows nothing of regression."""

from linmod.passes.runner import Runner
from linmod.passes.threads import Threads, single_threaded_blas

__all__ = ["Runner", "Threads", "single_threaded_blas"]
