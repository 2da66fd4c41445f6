"""The key `reading`: how a model reads new data."""

from linmod.io import ReadOptions
from linmod.io.options import Unit
from linmod.model_file.codec import COUNT, FLAG, NUMBER, TEXT, Field, list_of, optional, record

READING = record(
    ReadOptions,
    na=list_of(TEXT),
    default_na=FLAG,
    not_na=Field(list_of(TEXT), default=()),
    flags=Field(list_of(TEXT), default=()),
    exact_labels=Field(FLAG, default=False),
    date_format=optional(TEXT),
    century=Field(optional(COUNT), default=None),
    serial_dates=Field(list_of(TEXT), default=()),
    decimal_comma=Field(FLAG, "had_decimal_comma"),
    units=Field(list_of(record(Unit, column=TEXT, symbol=TEXT, largest=NUMBER)), default=()),
)
