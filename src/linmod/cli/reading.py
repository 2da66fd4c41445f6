"""The flags of every command that reads a table."""

from linmod.cli.parser import Group, Parser


def row_range(text: str) -> list[int | None]:
    """4,23; or, to read on to the end, 4,None or just 4,"""
    return [None if word.strip() in ("", "None") else int(word) for word in text.split(",")]


def add_reading(parser: Parser) -> None:
    add = Group(parser, "reading").add
    add("--na", "TEXT", "read this as missing too; repeatable", action="append")
    text = "keep NA, NULL and the like as labels"
    add("--no-default-na", None, text, dest="default_na", action="store_false")
    add("--not-na", "NUMBER", "keep this, though it looks like a code; repeatable", action="append")
    text = "letters to read past after a figure, as in 12.3 p; repeatable"
    add("--flags", "LETTER", text, action="append")
    text = "keep labels apart that differ only in case or spaces"
    add("--exact-labels", None, text, action="store_true")
    add("--decimal", "MARK", "the decimal mark: . or ,")
    add("--date-format", "FORMAT", "dmy, mdy, ymd, or a pattern such as %d/%m/%Y")
    add("--century", "YEAR", "two-digit years lie in the 100 from this one", type=int)
    text = "its numbers are a spreadsheet's dates; repeatable"
    add("--serial-dates", "COLUMN", text, action="append")
    add("--sep", "CHAR", "the separator, such as ; or tab")
    add("--encoding", "NAME", "such as cp1252")
    add("--sheet", "NAME", "a workbook's sheet, by name or number")
    add("--header", "ROW", "the row that holds the column names", type=int)
    add("--no-header", None, "name the columns V1, V2, ...", dest="header", action="store_false")
    add("--rows", "FIRST,LAST", "the rows that hold the observations", type=row_range)
    add("--scheduler", "ADDRESS", "run on this Dask scheduler")
    add("--workers", "N", "run on a local Dask cluster of N workers", type=int)
