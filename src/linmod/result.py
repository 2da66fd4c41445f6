"""What every result can do: print, show in a notebook, and give its values as JSON."""

import dataclasses
import functools
import inspect
import math
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from linmod.errors import check_options

F = TypeVar("F", bound=Callable[..., Any])


class Result:
    """A subclass is a frozen dataclass, and names its view: a function in `render`.

    The layers that compute results stand below `render`, so it is looked up when a result is first
    shown. A job thus loads only the views that it uses.
    """

    _view: ClassVar[str]  # such as "evaluation_view:score"

    def __init_subclass__(cls) -> None:
        cls.__repr__ = Result.__repr__  # type: ignore[method-assign]  # or @frozen gives its own
        members = {name: one for base in cls.__mro__[::-1] for name, one in vars(base).items()}
        for name, method in members.items():
            if name[0] != "_" and inspect.isfunction(method) and not hasattr(method, "__wrapped__"):
                code = method.__code__
                names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
                setattr(cls, name, refusing_unknown(method, names))

    def _blocks(self) -> Any:
        return in_render(self._view)(self)

    def _page_blocks(self) -> Any:
        return in_render("blocks:without_repeats")(self._blocks())

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON values, with None for what is undefined."""
        return dict(plain(self))

    def to_markdown(self) -> str:
        """What `print` shows, as Markdown."""
        return str(in_render("markup:to_markdown")(self._page_blocks()))

    def to_latex(self) -> str:
        """What `print` shows, as LaTeX."""
        return str(in_render("markup:to_latex")(self._page_blocks()))

    def to_html(self) -> str:
        """What `print` shows, as HTML."""
        return str(in_render("markup:to_html")(self._page_blocks()))

    def __repr__(self) -> str:
        return str(in_render("blocks:to_text")(self._page_blocks()))

    def _repr_html_(self) -> str:
        return self.to_html()


def refusing_unknown(function: F, names: Iterable[str]) -> F:
    """The same function, with a LinmodError for a keyword that is none of `names`."""
    known = dict.fromkeys(name for name in names if name != "self")

    @functools.wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        check_options(function.__name__, options, known)
        return function(*arguments, **options)

    return cast(F, checked)


def in_render(name: str) -> Any:
    return pkgutil.resolve_name(f"linmod.render.{name}")


def plain(value: Any) -> Any:
    """As strict JSON values. A field whose name starts with an underscore is left out."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        return {name: plain(getattr(value, name)) for name in names if not name.startswith("_")}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value
