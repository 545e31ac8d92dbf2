"""Reading tables as people have them: any common format, as a stream of rows that know their place."""

from kglink.data.tables.format import TableFormat
from kglink.data.tables.ids import as_ids
from kglink.data.tables.opening import open_table
from kglink.data.tables.source_files import fingerprint
from kglink.data.tables.table import Rows, Table
from kglink.data.tables.triple_columns import triple_columns

__all__ = ["Rows", "Table", "TableFormat", "as_ids", "fingerprint", "open_table", "triple_columns"]
