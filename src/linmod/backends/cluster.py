"""Passes on a Dask cluster: a task per partition, and merges in a tree on the workers."""

from __future__ import annotations

import functools
import hashlib
import io
import logging
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import field
from functools import partial
from operator import truediv
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, TypeVar

import cloudpickle
import distributed

from linmod.backends import backend
from linmod.backends.threads import single_threaded_blas
from linmod.errors import LinmodError, first_line, quoted
from linmod.frozen import frozen
from linmod.version import VERSION

T = TypeVar("T")
R = TypeVar("R")
S = TypeVar("S")

CONNECT_SECONDS = 5
_WORKERLESS_SECONDS = 60
_FAN_IN = 4
_PIECE_BYTES = 2_000_000  # of a job or a result, which Dask copies several times on its way


@frozen
class _Refused:
    """A refusal travels as a value, so that the first partition's is raised, as on one machine."""

    message: str


def _packed(value: object) -> tuple[bytes, list[Any]]:
    """The value, and apart from it the futures inside it, which Dask must know of."""
    futures: list[Any] = []

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, item: object) -> int | None:
            if not isinstance(item, distributed.Future):
                return None
            futures.append(item)
            return len(futures) - 1

    buffer = io.BytesIO()
    Packer(buffer).dump(value)
    return buffer.getvalue(), futures


class _Job(NamedTuple):
    """Sent as one, since its parts often hold the same model."""

    task: Callable[[Any], Any]
    merge: Callable[[Any, Any], Any] | None = None
    finish: Callable[[Any], Any] | None = None


def _job(*pieces: bytes) -> _Job:
    job: _Job = pickle.loads(b"".join(pieces))
    return job


def _guarded(function: Callable[..., Any], *values: Any) -> Any:
    if refused := [one for one in values if isinstance(one, _Refused)]:
        return refused[0]
    try:
        with single_threaded_blas():
            return function(*values)
    except LinmodError as error:
        return _Refused(str(error))
    except (FileNotFoundError, PermissionError) as error:
        return _Refused(f"A worker cannot read {error.filename}. Every worker must see the files.")


def _run(job: _Job, item: bytes, *held: Any) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, index: Any) -> Any:
            return held[index]

    return _guarded(lambda *_: job.task(Unpacker(io.BytesIO(item)).load()), *held)


def _merged(job: _Job, *results: Any) -> Any:
    assert job.merge
    return functools.reduce(partial(_guarded, job.merge), results)


def _finished(job: _Job, total: Any) -> Any:
    return cloudpickle.dumps(_guarded(job.finish, total) if job.finish else total, protocol=5)


def _piece(whole: bytes, start: int) -> bytes:
    return whole[start : start + _PIECE_BYTES]


class _Download(io.RawIOBase):
    """Bytes that a worker holds, fetched a piece at a time as they are read."""

    def __init__(self, fetch: Callable[[int], bytes]) -> None:
        self._fetch, self._read, self._rest = fetch, 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(self._fetch(self._read))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest, self._read = rest[:size], rest[size:], self._read + size
        return size


def _refusal(result: Any) -> _Refused | None:
    return result if isinstance(result, _Refused) else None


def _parcels(task: Callable[[T], Mapping[int, Any]], numbered: tuple[int, T]) -> Any:
    """A row for each value, as bytes: pandas would change the types of a table's cells."""
    import pandas as pd  # type: ignore[import-untyped]

    sent = task(numbered[1])
    contents = pd.Series(list(map(pickle.dumps, sent.values())), dtype="large_binary[pyarrow]")
    places = pd.Series(list(sent), dtype="int64")
    return pd.DataFrame({"to": places, "from": numbered[0], "contents": contents})


def _gathered(gather: Callable[[list[Any]], S], parcels: Any) -> S:
    return gather(list(map(pickle.loads, parcels.sort_values("from")["contents"])))


@frozen
class Cluster:
    """Every task can be run again from the files, so a lost worker loses no row and adds none."""

    client: Any
    # The pieces of the last job, as the next often has the same large arrays.
    _sent: dict[bytes, Any] = field(default_factory=dict, compare=False)
    local: ClassVar[bool] = False

    @property
    def is_open(self) -> bool:
        return bool(self.client.status == "running")

    def map(self, task: Callable[[T], R], items: Sequence[T], label: str) -> Iterator[R]:
        shared, waiting = self._shared(_Job(task)), deque[Any]()
        ahead = 4 * max(sum(self.client.nthreads().values()), 1)
        for done in range(len(items)):
            while len(waiting) < ahead and done + len(waiting) < len(items):
                waiting.append(self._submit(shared, items[done + len(waiting)]))
            yield self._result(waiting.popleft(), label, partial(truediv, done, len(items)))

    def reduce(
        self,
        task: Callable[[T], R],
        items: Sequence[T],
        merge: Callable[[R, R], R],
        label: str,
        finish: Callable[[R], R] | None = None,
    ) -> R:
        shared = self._shared(_Job(task, merge, finish))
        level = [self._submit(shared, item) for item in items]
        keys, submit = [future.key for future in level], partial(self.client.submit, pure=False)
        while len(level) > 1:
            groups = (level[at : at + _FAN_IN] for at in range(0, len(level), _FAN_IN))
            # Merges go first, or the results of all the partitions would wait in memory.
            level = [submit(_merged, shared, *group, priority=1) for group in groups]

        def share_done() -> float:
            def count(dask_scheduler: Any) -> int:
                tasks = dask_scheduler.tasks
                return sum(
                    key not in tasks or tasks[key].state in ("memory", "released") for key in keys
                )

            return float(self.client.run_on_scheduler(count) / len(keys))

        def fetch(start: int) -> Any:
            return self._result(submit(_piece, whole, start), label, share_done)

        whole = submit(_finished, shared, level.pop())
        result: R = _accepted(pickle.load(io.BufferedReader(_Download(fetch))))
        return result

    def shuffle(
        self,
        task: Callable[[T], Mapping[int, R]],
        items: Sequence[T],
        count: int,
        gather: Callable[[list[R]], S],
        label: str,
    ) -> Sequence[S]:
        import dask.dataframe as dd

        shared = self._shared(_Job(partial(_parcels, task)))
        sent = [self._submit(shared, numbered) for numbered in enumerate(items)]
        self._check(sent, label)
        parcels = dd.from_delayed(sent, _parcels(lambda _: {}, (0, None)), verify_meta=False)
        placed = parcels.set_index("to", divisions=list(range(count + 1)), shuffle_method="tasks")
        shared = self._shared(_Job(partial(_gathered, gather)))
        gathered = [self._submit(shared, one) for one in self.hold(placed.to_delayed())]
        self._check(gathered, label)
        return gathered

    def _check(self, futures: Sequence[Any], label: str) -> None:
        """Waits for them and raises any refusal, but leaves their values on the workers."""
        for done, future in enumerate(self.client.map(_refusal, futures, pure=False)):
            self._result(future, label, partial(truediv, done, len(futures)))

    def hold(self, lazy: Sequence[Any]) -> Sequence[Any]:
        return list(self.client.compute(list(lazy)))

    def _shared(self, job: _Job) -> Any:
        """Sent once, as a task rather than scattered, so that it too can be made again."""
        pieces: list[Any] = []
        sent: dict[bytes, Any] = {}

        def write(data: Any) -> None:
            view = pickle.PickleBuffer(data).raw()
            for at in range(0, len(view), _PIECE_BYTES):
                piece = view[at : at + _PIECE_BYTES]
                digest = hashlib.sha256(piece).digest()
                if (future := self._sent.get(digest)) is None:
                    # Only a few are on their way at once, or their copies would pile up.
                    self._check(pieces[-_FAN_IN : 1 - _FAN_IN], "Sending the model")
                    future = self.client.submit(bytes, bytes(piece), pure=False)
                sent[digest] = future
                pieces.append(future)

        cloudpickle.dump(job, SimpleNamespace(write=write), protocol=5)
        self._sent.clear()
        self._sent.update(sent)
        return self.client.submit(_job, *pieces, pure=False)

    def _submit(self, task: Any, item: object) -> Any:
        packed, held = _packed(item)
        return self.client.submit(_run, task, packed, *held, pure=False)

    def _result(self, future: Any, label: str, share_done: Callable[[], float]) -> Any:
        staffed = time.monotonic()
        try:
            while True:
                try:
                    result = future.result(timeout=1)
                    break
                except TimeoutError:
                    backend.report(label, share_done())
                    if self.client.nthreads():
                        staffed = time.monotonic()
                    elif time.monotonic() - staffed > _WORKERLESS_SECONDS:
                        raise LinmodError("The cluster has lost all its workers.") from None
        except distributed.KilledWorker:
            raise LinmodError(
                "Workers died several times on one partition of the data. Give each more memory."
            ) from None
        except (CancelledError, ConnectionError, distributed.comm.CommClosedError) as error:
            raise LinmodError(
                f"Lost the scheduler ({first_line(error)}). Start it again."
            ) from None
        return _accepted(result)


def _accepted(result: Any) -> Any:
    if isinstance(result, _Refused):
        raise LinmodError(result.message)
    return result


def default_client() -> Any:
    try:
        return distributed.default_client()
    except ValueError:
        return None


@contextmanager
def connected(scheduler: Any) -> Iterator[Cluster]:
    """`scheduler` is an address, or a Client, which stays open."""
    if isinstance(scheduler, distributed.Client):
        _check_workers(scheduler)
        yield Cluster(scheduler)
        return
    if not isinstance(scheduler, str):
        raise LinmodError(f"scheduler must be an address or a Client, not {quoted(scheduler)}.")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise LinmodError(
            f"Cannot reach a Dask scheduler at {scheduler} ({first_line(error)}). Check the "
            "address, such as tcp://host:8786, and that `dask scheduler` runs there."
        ) from None
    with client:
        _check_workers(client)
        yield Cluster(client)


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """A client of worker processes on this machine, bound to loopback and with no dashboard."""
    with (
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _check_workers(client: Any) -> None:
    def version() -> str | None:  # a local function is sent whole, so it runs without linmod
        try:
            return str(__import__("linmod").__version__)
        except (ImportError, AttributeError):
            return None

    if client.status != "running":
        raise LinmodError("The Dask client is closed. Open a new one.")
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        raise LinmodError(
            f"The scheduler at {client.scheduler.address} has no workers. Start some with "
            "`dask worker`."
        ) from None
    for worker, found in client.run(version, on_error="ignore").items():
        if found != VERSION:
            has = f"has linmod {found}" if found else "lacks linmod"
            raise LinmodError(f"The worker at {worker} {has}. Install version {VERSION} on each.")
