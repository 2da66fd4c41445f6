"""Figures that show themselves: in a notebook at once, and in a window on request."""

import io
import os
from typing import Any

from matplotlib.figure import Figure

from linmod.errors import LinmodError, listing, printable, quoted
from linmod.io.writing import StrPath, replacing

FORMATS = ("png", "svg", "pdf")


class Plot(Figure):
    """It belongs to no window until `show`, so a thousand of them cost only their memory."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()

    def show(self, warn: bool = True) -> None:
        """Open it in a window, and wait until that is closed."""
        from matplotlib import pyplot

        pyplot.figure(self)
        pyplot.show()
        pyplot.close(self)


class Plots(dict[str, Figure]):
    """Figures by name. As a whole it shows the first."""

    def __missing__(self, name: str) -> Figure:
        raise UnknownPlotError(
            f"There is no plot {quoted(name)}. The plots are {listing(self, 60)}."
        )

    @property
    def _first(self) -> Any:
        return next(iter(self.values()))

    def show(self) -> None:
        self._first.show()

    def _repr_png_(self) -> bytes | None:
        return self._first._repr_png_() if self else None

    def __repr__(self) -> str:
        return f"Plots: {', '.join(map(printable, self))}"


class UnknownPlotError(LinmodError, KeyError):
    __str__ = LinmodError.__str__


def write(figure: Figure, path: StrPath) -> None:
    form = os.fspath(path).rpartition(".")[2].lower()
    if form not in FORMATS:
        raise LinmodError(f"{quoted(path)} must end in .png, .svg or .pdf.")
    with replacing(path) as temporary:
        figure.savefig(temporary, format=form, dpi=150)
