"""Workbooks: xlsx, xlsb, xls and ods. Run in isolation, since the parser is native code."""

import io
from dataclasses import replace
from typing import Any

from python_calamine import CalamineWorkbook

from kanident.data.headers import tidy
from kanident.data.limits import MIN_ROWS, check_cells, check_shape
from kanident.data.readers.grid import Grid
from kanident.data.readers.layout import find_table
from kanident.data.readers.text import read_text
from kanident.data.table import Table
from kanident.schema.errors import RecordError, RecordTooLargeError

MAX_SHEETS = 32  # each sheet is loaded in full


def read_workbook(content: bytes) -> list[Table]:
    """A table for each sheet that has one, in the workbook's order, and those too short to use last."""
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    tables = []
    cells = 0
    for name in workbook.sheet_names[:MAX_SHEETS]:
        sheet = workbook.get_sheet_by_name(name)
        check_shape(sheet.height, 1)
        check_cells(cells := cells + sheet.height * sheet.width)
        if table := _read_sheet(sheet.to_python(skip_empty_area=False)):
            tables.append(replace(table, format="workbook", part=f"sheet {tidy(name)!r}"))
    if not tables:
        raise RecordError("No sheet holds a table of numbers. Send rows of samples, with a column for each signal.")
    return sorted(tables, key=lambda table: table.rows < MIN_ROWS)


def _read_sheet(rows: list[list[Any]]) -> Table | None:
    try:
        if rows and len(rows[0]) == 1 and isinstance(rows[len(rows) // 2][0], str):  # text pasted into one column
            return read_text("".join(f"{row[0]}\n" for row in rows).encode())
        return find_table(Grid.of_values(rows), "workbook")
    except RecordTooLargeError:
        raise
    except RecordError:
        return None
