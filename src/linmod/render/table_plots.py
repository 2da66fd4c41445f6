"""A scatterplot matrix."""

import itertools

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure

from linmod.errors import LinmodError
from linmod.render.figures import Plot
from linmod.render.plots import BLUE, GREY, ORANGE, short_label, with_fonts
from linmod.transforms.levels import ordered

_MOST_COLUMNS = 8


def scatterplot_matrix(rows: pl.DataFrame, by: str | None) -> Figure:
    """Each pair once, below a histogram of each column."""
    names = [name for name in rows.columns if name != by]
    if not names:
        raise LinmodError("A scatterplot matrix needs columns of numbers that vary, and none does.")
    count = min(len(names), _MOST_COLUMNS)
    figure = Plot(figsize=(size := 1.5 + 1.15 * count, size), layout="constrained")
    if len(names) > count:
        figure.suptitle(f"The first {count} of {len(names)} numbers", fontsize=10)
    grid = figure.add_gridspec(count, count)
    groups = (
        {label: rows.filter(pl.col(by) == label) for label in ordered(rows[by])}
        if by
        else {"": rows}
    )
    colors = [*(BLUE, ORANGE), *map(colormaps["tab20"], range(4, 20)), GREY, "black"]
    for row, column in itertools.combinations_with_replacement(range(count), 2):
        axes, x, y = figure.add_subplot(grid[column, row]), names[row], names[column]
        if row == column:
            values = rows[x].to_numpy()
            axes.hist(values[np.isfinite(values)], 15, color="#b6bcc6")
        for (label, own), color in (
            zip(groups.items(), colors, strict=False) if row < column else ()
        ):
            axes.scatter(own[x], own[y], 7, color=color, alpha=0.55, linewidths=0, label=label)
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params(nbins=3)
        left, bottom = row == 0 < column, column == count - 1
        axes.tick_params(labelsize=8, labelleft=left, left=row < column, labelbottom=bottom)
        axes.set_xlabel(short_label(x, 16) * bottom, parse_math=False, fontsize=9)
        axes.set_ylabel(short_label(y, 16) * (row == 0), parse_math=False, fontsize=9)
    if by and count > 1:
        labels = [short_label(label, 20) for label in groups]
        legend = figure.legend(
            figure.axes[1].collections,
            labels,
            title=short_label(by),
            loc="upper right",
            frameon=False,
            markerscale=2,
        )
        for text in (legend.get_title(), *legend.get_texts()):
            text.set_parse_math(False)
    return with_fonts({"": figure})[""]
