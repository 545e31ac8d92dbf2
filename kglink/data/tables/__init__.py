"""Reading tables as people have them: any common format, as a stream of rows that know their place."""

from kglink.data.tables.cell_types import as_ids
from kglink.data.tables.column_names import triple_columns
from kglink.data.tables.format import TableFormat
from kglink.data.tables.opening import fingerprint, open_table
from kglink.data.tables.table import Rows, Table

__all__ = ["Rows", "Table", "TableFormat", "as_ids", "fingerprint", "open_table", "triple_columns"]
