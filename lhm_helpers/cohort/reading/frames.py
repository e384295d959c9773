"""Parquet files, and the frames of pandas, polars or any library that speaks Arrow."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from lhm_helpers.cohort.reading.cells import Cells, damaged, require_within_limits

# As floats, which a gap would make of them, long ids would lose their last digits.
_EXACT = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def is_frame(source: object) -> bool:
    return isinstance(source, pd.DataFrame) or hasattr(source, "__arrow_c_stream__")


def read_frame(source: Any) -> Cells:
    """A frame's cells, with rows numbered from 0. A named index is a column."""
    if not isinstance(source, pd.DataFrame):
        frame = _from_arrow(pa.table(source))
        for name in frame.select_dtypes("category"):
            # Such categories come in no chosen order, so they are sorted as any text is.
            if not frame[name].cat.ordered:
                frame[name] = frame[name].astype("str")
        return Cells(frame)
    named = [level for level in source.index.names if level and level not in source]
    frame = (source.reset_index(named) if named else source).reset_index(drop=True)
    for k, kind in enumerate(frame.dtypes):
        if isinstance(kind, pd.ArrowDtype):
            column = pa.chunked_array(frame.iloc[:, k]).to_pandas(types_mapper=_EXACT.get)
            frame.isetitem(k, column)
    return Cells(frame)


def read_parquet(path: Path) -> Cells:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            require_within_limits(path, cells=file.metadata.num_rows * file.metadata.num_columns)
            frame = _from_arrow(file.read())
    except pa.ArrowException as error:
        raise damaged(path, error) from None
    return Cells(frame.set_axis(range(1, len(frame) + 1)))


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    """Without columns of lists or records, or the row numbers that pandas writes."""
    kept = [
        k
        for k, field in enumerate(table.schema)
        if not (pa.types.is_nested(field.type) or re.fullmatch(r"__index_level_\d+__", field.name))
    ]
    return table.select(kept).to_pandas(ignore_metadata=True, types_mapper=_EXACT.get)
