"""Ids are strings, whatever type a file holds them in."""

import pyarrow as pa
import pyarrow.compute as pc

from kglink.errors import InputError

SIGNIFICANT_BITS = {16: 11, 32: 24, 64: 53}


def as_ids(column: pa.Array | pa.ChunkedArray, where: str = "a column of ids") -> pa.StringArray:
    """Cells [n] -> trimmed strings [n], null where blank. `where` leads the message of an `InputError`."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = _float_ids(column, where)
    try:
        ids = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowException:
        raise InputError(f"{where}: an id must be text or a number, not {column.type}") from None
    blank = pc.equal(ids, "")
    if pc.any(blank).as_py():
        ids = pc.if_else(blank, None, ids)
    return ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids


def _float_ids(column: pa.Array | pa.ChunkedArray, where: str) -> pa.Array | pa.ChunkedArray:
    """pandas turns a column of integers into floats when a cell is missing: 7.0 is the id 7, NaN is none."""
    numbers = column.cast(pa.float64())
    numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
    largest = pc.max(pc.abs(numbers)).as_py() or 0
    if largest >= 2 ** SIGNIFICANT_BITS[column.type.bit_width]:
        raise InputError(
            f"{where}: the id {largest:.0f} is held as a floating-point number, which has lost its last "
            "digits. Save the column as integers or text."
        )
    whole = pc.floor(numbers)
    return pc.if_else(
        pc.equal(whole, numbers), whole.cast(pa.int64()).cast(pa.string()), column.cast(pa.string())
    )
