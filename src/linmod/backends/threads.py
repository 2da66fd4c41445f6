"""Passes on this machine's cores."""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ContextDecorator, nullcontext
from dataclasses import field
from typing import Any, ClassVar, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

from linmod.backends import backend
from linmod.errors import LinmodError
from linmod.frozen import frozen

T = TypeVar("T")
R = TypeVar("R")
S = TypeVar("S")

_THREADED_BLAS_FROM = 500
_HUNG_AFTER = 5  # seconds, for a thousandth of a second's work
_MOST_THREADS = 8  # past this, the partitions in flight cost more memory than the cores save time


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_THREADS)


_first_user = functools.cache(os.getpid)
_task = threading.local()


def check_not_forked() -> None:
    """Polars' threads do not survive a fork, so a child of a process that used them would hang."""
    if _first_user() != os.getpid() or _polars_hangs():
        raise LinmodError(
            "This process was forked from one that had used linmod or Polars, and would hang. "
            "Start it by spawn, as with multiprocessing.get_context('spawn').Pool()."
        )


@functools.cache
def _polars_hangs() -> bool:
    """Only trying tells whether the parent had started Polars' threads."""
    processes = sys.modules.get("multiprocessing.process")
    if not (
        processes and processes.parent_process() and "multiprocessing.popen_fork" in sys.modules
    ):
        return False
    import polars as pl

    def use_them() -> None:
        pl.read_csv(b"a,b\n1,2\n").lazy().group_by("a").sum().sort("a").collect()

    trial = threading.Thread(target=use_them, daemon=True)
    trial.start()
    trial.join(_HUNG_AFTER)
    return trial.is_alive()


def check_wanted() -> None:
    """For a long task to call now and then. It ends one whose result nobody waits for any more."""
    if (abandoned := getattr(_task, "abandoned", None)) and abandoned.is_set():
        raise CancelledError


@functools.cache
def _blas_libraries(_with_scipy: bool) -> list[Any]:
    """SciPy brings one of its own, so they are looked for again once it is imported."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # Otherwise threadpoolctl would ignore every other thread's later settings.
    OpenBLASController.clear_controlling_thread()


class _BlasLimit(ContextDecorator):
    """BLAS's thread count belongs to the process: the first user in sets it, the last resets."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                libraries = _blas_libraries("scipy.linalg" in sys.modules)
                self._before = [(library, library.num_threads) for library in libraries]
                for library in libraries:
                    _set_threads(library, 1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            for library, count in () if self._users else self._before:
                _set_threads(library, count)


_BLAS_LIMIT = _BlasLimit()


def single_threaded_blas() -> _BlasLimit:
    return _BLAS_LIMIT


def blas_for(size: int) -> AbstractContextManager[None]:
    """For algebra on matrices of this size. Small ones gain less than BLAS's threads cost."""
    return single_threaded_blas() if size < _THREADED_BLAS_FROM else nullcontext()


def _with_one_blas_thread(task: Callable[[T], R], item: T) -> R:
    with single_threaded_blas():
        return task(item)


@frozen
class Threads:
    """Results merge in the order of the items, so the number of threads changes no bit."""

    count: int = field(default_factory=_cores)
    local: ClassVar[bool] = True
    is_open: ClassVar[bool] = True

    def map(self, task: Callable[[T], R], items: Sequence[T], label: str) -> Iterator[R]:
        alone = len(items) < 2 or self.count < 2
        # The limit is not held across a yield: a caller that stops early would leave it set.
        task = functools.partial(_with_one_blas_thread, task)
        results = map(task, items) if alone else self._in_parallel(task, items)
        for done, result in enumerate(results, 1):
            backend.report(label, done / len(items))
            yield result

    def reduce(
        self,
        task: Callable[[T], R],
        items: Sequence[T],
        merge: Callable[[R, R], R],
        label: str,
        finish: Callable[[R], R] | None = None,
    ) -> R:
        with single_threaded_blas():
            total = functools.reduce(merge, self.map(task, items, label))
            return finish(total) if finish else total

    def shuffle(
        self,
        task: Callable[[T], Mapping[int, R]],
        items: Sequence[T],
        count: int,
        gather: Callable[[list[R]], S],
        label: str,
    ) -> Sequence[S]:
        places: list[list[R]] = [[] for _ in range(count)]
        for sent in self.map(task, items, label):
            for place, value in sent.items():
                places[place].append(value)
        return list(self.map(gather, places, label))

    def hold(self, lazy: Sequence[Any]) -> Sequence[Any]:
        return lazy

    def _in_parallel(self, task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        abandoned = threading.Event()
        pool = ThreadPoolExecutor(
            self.count, initializer=setattr, initargs=(_task, "abandoned", abandoned)
        )
        waiting: deque[Future[R]] = deque()
        try:
            for item in items:
                waiting.append(pool.submit(task, item))
                if len(waiting) > self.count + 1:  # results must not pile up unread
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
