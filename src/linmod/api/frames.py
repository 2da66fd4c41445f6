"""The frames that results come in."""

import polars as pl


class Frame(pl.DataFrame):
    """A Polars frame that prints as wide as it needs, where Polars would fold a long number."""

    def __str__(self) -> str:
        with pl.Config(tbl_width_chars=-1):
            return super().__str__()
