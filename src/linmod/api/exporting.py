"""A model that runs where linmod is not: in a database, or in a spreadsheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from linmod.api.judged import Judged
from linmod.errors import LinmodError
from linmod.io.writing import StrPath, check_outputs
from linmod.render.notes import notes_of


@dataclass(frozen=True, eq=False)
class Exports(Judged):
    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: Literal["sqlite", "duckdb", "postgres"] = "sqlite",
        *,
        keep_columns: str | Sequence[str] = (),
    ) -> str:
        """A query that predicts each row of a table, and is NULL where `predict` gives none.

        It has the column `fit`, and `fit_original` where the response is a log or a root.

        `table` is a name such as "sales" or "shop.sales", or a list of a name's parts.

        `dialect` is "sqlite", "duckdb" or "postgres".

        `keep_columns` are columns of the table to put beside the predictions, such as its key.
        """
        from linmod.export import predictor, sql

        keep = [keep_columns] if isinstance(keep_columns, str) else keep_columns
        if not (isinstance(keep, list | tuple) and all(isinstance(name, str) for name in keep)):
            raise LinmodError('A query needs the names of its columns, as in keep_columns=["id"].')
        return sql.query(
            predictor.predictions(self._fit), table, dialect, keep, self._fit.provenance.headers
        )

    def to_excel(self, path: StrPath) -> None:
        """Write the coefficient table, and a sheet that predicts from what is typed into it.

        `path` is the file, whose name ends in .xlsx.
        """
        from linmod.export import workbook

        check_outputs([path], [*self._sources, self._file])
        workbook.write(self._fit, path, notes_of(self._fit))
