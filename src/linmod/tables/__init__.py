"""From a file or frame, as its owner has it, to typed batches of rows.

A source knows its header and cuts itself into pieces. Loading looks at every piece once, agrees
on how each wanted column is read, and gives a table: parts that any pass can map over.
"""

from linmod.tables.batch import Batch
from linmod.tables.dataset import Data, Dataset, can_travel, open_dataset, paths_of
from linmod.tables.loading import Want
from linmod.tables.options import ReadArguments, ReadOptions
from linmod.tables.reading import Kind, Reading
from linmod.tables.table import Table

__all__ = [
    "Batch",
    "Data",
    "Dataset",
    "Kind",
    "ReadArguments",
    "ReadOptions",
    "Reading",
    "Table",
    "Want",
    "can_travel",
    "open_dataset",
    "paths_of",
]
