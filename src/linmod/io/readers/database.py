"""A table or a query of SQLite, DuckDB or PostgreSQL, which is only ever read.

The query stands inside a SELECT, on a connection that cannot write. Its rows come as a stream.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote

import polars as pl

from linmod.errors import LinmodError, first_line, import_extra, listing, option, suggestion
from linmod.frozen import frozen
from linmod.io.frames import series_of
from linmod.io.source import Header, ReadRequest, Source, partition_rows, stored

_SCHEMA = (
    "SELECT table_schema, table_name FROM information_schema.tables "
    "WHERE table_schema NOT IN ('information_schema', 'pg_catalog')"
)


@frozen
class Database:
    address: str
    name: str  # for messages

    catalogue: ClassVar[str] = _SCHEMA

    def tables(self) -> list[tuple[str, ...]]:
        """The parts of each table's or view's name."""
        with self.reader(f"{self.catalogue} ORDER BY 2") as reader:
            return [tuple(row.values()) for row in reader.read_all().to_pylist()]

    def reader(self, query: str) -> AbstractContextManager[Any]:
        """An Arrow stream."""
        raise NotImplementedError

    def columns(self, query: str) -> tuple[Sequence[str], Sequence[str]]:
        """Their names, and for each its type or first cell."""
        with self.reader(f"SELECT * FROM ({query}) AS q LIMIT 0") as reader:
            return reader.schema.names, list(map(self.type_of, reader.schema))

    def type_of(self, field: Any) -> str:
        return str(field.type)

    def cell(self, column: str, kind: str) -> str:
        """The column, in a type that Arrow carries with its meaning."""
        return f"EXTRACT(EPOCH FROM {column})" if "interval" in kind else column

    def frames(self, query: str, kinds: Sequence[str], at: Sequence[int]) -> Iterator[pl.DataFrame]:
        from linmod.io.readers.arrow import frames_of

        aliases = ", ".join(f"c{index}" for index in range(len(kinds)))
        cells = ", ".join(f"{self.cell(f'c{index}', kinds[index])} AS c{index}" for index in at)
        with self.reader(f"SELECT {cells} FROM ({query}) AS q({aliases})") as reader:
            batches = self.guarded(reader)
            yield from frames_of(self.name, reader.schema, lambda: batches, at)

    def guarded(self, batches: Any) -> Iterator[Any]:
        with self.refusing():
            yield from batches

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Each driver has exceptions of its own, and raises Arrow's in the middle of a stream."""
        try:
            yield
        except (LinmodError, MemoryError):
            raise
        except Exception as error:
            told = first_line(Exception(self.without_secrets(str(error))))
            told = re.sub(r"^([A-Z_]+: )?(\[libpq\] )?", "", told)
            raise LinmodError(f"Cannot read {self.name}: {told}.") from None

    def without_secrets(self, message: str) -> str:
        return message


class Sqlite(Database):
    """Each cell has a type of its own, so a column's is settled as that of a list would be."""

    @contextmanager
    def reader(self, query: str) -> Iterator[Any]:
        import sqlite3

        address = f"{Path(self.address).as_uri()}?mode=ro"
        with self.refusing(), closing(sqlite3.connect(address, uri=True)) as connection:
            yield connection.execute(query)

    def tables(self) -> list[tuple[str, ...]]:
        own = "type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        with self.reader(f"SELECT name FROM sqlite_master WHERE {own} ORDER BY 1") as cursor:
            return list(cursor)

    def columns(self, query: str) -> tuple[Sequence[str], Sequence[str]]:
        with self.reader(f"SELECT * FROM ({query}) LIMIT 1") as cursor:
            names = [one[0] for one in cursor.description]
            return names, [str(cell)[:50] for cell in cursor.fetchone() or names]

    def frames(self, query: str, kinds: Sequence[str], at: Sequence[int]) -> Iterator[pl.DataFrame]:
        size = partition_rows(4 * len(kinds))  # a cell in Python is several times its size
        with self.reader(f"SELECT * FROM ({query})") as cursor:
            rows = cursor.fetchmany(size)
            while True:
                yield pl.DataFrame({str(i): series_of([row[i] for row in rows]) for i in at})
                if not (rows := cursor.fetchmany(size)):
                    return


class DuckDb(Database):
    @contextmanager
    def reader(self, query: str) -> Iterator[Any]:
        duckdb = import_extra("duckdb", "databases", "Reading DuckDB")
        with self.refusing(), duckdb.connect(self.address, read_only=True) as connection:
            if len(connection.extract_statements(query)) > 1:
                raise LinmodError("query= takes one SELECT. Leave out the other statements.")
            connection.execute("SET autoinstall_known_extensions = false")
            connection.execute("SET enable_progress_bar = false")
            yield connection.sql(query).to_arrow_reader(2**16)


class Postgres(Database):
    catalogue = f"{_SCHEMA} UNION SELECT schemaname, matviewname FROM pg_matviews"
    _CASTS: ClassVar[dict[str, str]] = {
        "money": "CAST(CAST({} AS NUMERIC) AS DOUBLE PRECISION)",  # which would come in cents
        "interval": "CAST(EXTRACT(EPOCH FROM {}) AS DOUBLE PRECISION)",
        "extension": "CAST({} AS TEXT)",  # an exact number, an enum, a UUID and the like
    }

    @contextmanager
    def reader(self, query: str) -> Iterator[Any]:
        driver = import_extra("adbc_driver_postgresql.dbapi", "databases", "Reading PostgreSQL")
        with (
            self.refusing(),
            driver.connect(self.address) as connection,
            connection.cursor() as cursor,
        ):
            cursor.execute("SET TRANSACTION READ ONLY")
            cursor.execute(query)
            yield cursor.fetch_record_batch()

    def type_of(self, field: Any) -> str:
        is_money = b"money" in (field.metadata or {}).values()
        return "money" if is_money else str(field.type)

    def cell(self, column: str, kind: str) -> str:
        return next((sql for one, sql in self._CASTS.items() if one in kind), "{}").format(column)

    def without_secrets(self, message: str) -> str:
        """The driver quotes the piece of a URL that it cannot parse."""
        found = re.findall(r"(?is)^\w+://[^/:]*:(.*)@|password=(.*)", self.address)
        for secret in filter(None, (text for pair in found for text in pair)):
            own = secret.partition("&")[0]
            for piece in {own, unquote(own), *re.findall(r'"([^"]+)"', message)} - {""}:
                if piece in secret or piece in unquote(own):
                    message = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "***", message)
        return message


def open_server(url: str, name: str, request: ReadRequest) -> Source:
    if not url.startswith(("postgresql://", "postgres://")):
        raise LinmodError(
            f"Cannot read {name}. A URL must begin with postgresql://. For SQLite and DuckDB, name "
            "the file; fetch or export anything else first."
        )
    if "@" in re.sub(r"^\w+://[^/@]*@", "", url):
        raise LinmodError(
            f"In the URL of {name}, write a name's or password's @ as %40, and its / as %2F."
        )
    return open_database(Postgres(url, name), request)


def open_database(database: Database, request: ReadRequest) -> Source:
    table, query = request.options.table, request.options.query
    if not all(one is None or (isinstance(one, str) and one.strip()) for one in (table, query)):
        raise LinmodError('table= and query= take text, as in table="sales".')
    if table and query:
        raise LinmodError("Give table= or query=, not both.")
    if query:
        name, query = f"a query of {database.name}", "\n" + query.rstrip("; \t\r\n") + "\n"
        if not re.match(
            r"(?is)(\s|\(|--[^\n]*|/\*.*?\*/)*+(select|with|values|table|from|pivot|unpivot)\b",
            query,
        ):
            raise LinmodError("query= takes one SELECT, since linmod only reads a database.")
    else:
        parts = _table(database, table)
        name = f"table {table or parts[-1]} of {database.name}"
        query = "SELECT * FROM " + ".".join('"' + part.replace('"', '""') + '"' for part in parts)
    names, kinds = database.columns(query)

    def split(positions: Sequence[int]) -> Any:
        return stored(partial(database.frames, query, kinds, positions or [0]), name)

    return Source(Header.of(name, names), split, takes=("table", "query"), glimpse=kinds)


def _table(database: Database, table: str | None) -> tuple[str, ...]:
    tables = database.tables()
    names = dict.fromkeys(parts[-1] for parts in tables)
    if table is None:
        if len(tables) == 1:
            return tables[0]
        holds = f"the tables {listing(names, 20)}" if tables else "no table"
        example = option("table", next(iter(names), "sales"))
        raise LinmodError(
            f"{database.name} has {holds}. Name one, as in {example}, or give query=."
        )
    for same in (str, str.casefold):
        for parts in tables:
            if same(table) in (same(parts[-1]), same(".".join(parts))):
                # Which of several schemas a bare name means is the database's own choice.
                shared = sum(one[-1] == parts[-1] for one in tables) > 1
                return parts[-1:] if shared and same(table) == same(parts[-1]) else parts
    hint = suggestion(table, names, "tables")
    raise LinmodError(f"There is no table {table} in {database.name}. {hint}")
