"""What a place to compute has to offer, and how it tells of its progress."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

Listener = Callable[[str, float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
T = TypeVar("T")
R = TypeVar("R")


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(label: str, share_done: float) -> None:
    if listener := _listener.get():
        listener(label, share_done)


class Backend(Protocol):
    @property
    def local(self) -> bool:
        """Whether tasks share this process's memory and temporary files."""

    def map(self, task: Callable[[T], R], items: Sequence[T], label: str) -> Iterator[R]:
        """The results, in the order of the items. The first item's error is the one raised."""

    def reduce(
        self, task: Callable[[T], R], items: Sequence[T], merge: Callable[[R, R], R], label: str
    ) -> R:
        """The merged results. `merge` is associative, and gets the earlier result first."""

    def hold(self, lazy: Sequence[Any]) -> Sequence[Any]:
        """Stand-ins for Dask's delayed values. Within a task, each may have become its value."""
