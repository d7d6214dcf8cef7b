"""Rows of text cells, as a text file or a sheet has them, before the table in them is found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kanident.data.headers import MAX_HEADER_LENGTH
from kanident.data.limits import MAX_COLUMNS, MIN_ROWS, check_cells, check_shape
from kanident.schema.arrays import Indices, Mask

PADDING = " \t\"',;\u00a0\ufeff"
# A sheet's elapsed time of 24 hours or more reads as a date just after its day 0.
SHEET_EPOCHS = {1900: datetime(1899, 12, 31), 1904: datetime(1904, 1, 1)}
MAX_OTHER_LINES = 10_000  # that a file may have beside its rows


@dataclass(frozen=True)
class Grid:
    rows: pa.ChunkedArray  # of lists of strings, which need not be equally long

    @classmethod
    def of(cls, chunks: Iterable[pa.ListArray]) -> Self:
        """Trims the cells, and checks the limits as it goes. A few long rows are signals that run across."""
        kept = []
        count = 0
        cells = 0
        for chunk in chunks:
            count = count + len(chunk)
            cells = cells + len(chunk.values)
            check_shape(count - MAX_OTHER_LINES, 1)
            check_cells(cells)
            kept.append(pa.ListArray.from_arrays(chunk.offsets, _trimmed(chunk.values)))
        grid = cls(pa.chunked_array(kept, pa.list_(pa.string())))
        return cls(grid._transposed()) if grid._runs_across() else grid

    @classmethod
    def of_values(cls, rows: Sequence[Sequence[Any]]) -> Self:
        size = 8192
        texts = ([list(map(as_text, row)) for row in rows[k : k + size]] for k in range(0, len(rows), size))
        return cls.of(pa.array(chunk, pa.list_(pa.string())) for chunk in texts)

    def __len__(self) -> int:
        return len(self.rows)

    def widths(self) -> Indices:
        widths: Indices = pc.list_value_length(self.rows).to_numpy().astype(np.intp)
        return widths

    def filled(self) -> Mask:
        """The rows that are not blank."""
        parts = [np.zeros(0, bool)]
        for chunk in self.rows.chunks:
            characters = np.append(0, np.cumsum(pc.binary_length(chunk.values).to_numpy()))
            parts.append(np.diff(characters[chunk.offsets.to_numpy()]) > 0)
        return np.concatenate(parts)

    def lines(self, positions: Indices) -> list[list[str]]:
        return [line for k in positions for line in self.head(k, k + 1)]  # `take` would join all the chunks first

    def head(self, start: int, stop: int) -> list[list[str]]:
        return _clipped(self.rows[start:stop])

    def part(self, start: int, filled: Mask) -> Self:
        """The rows from `start` on that are `filled`."""
        return type(self)(self.rows[start:] if filled[start:].all() else self.rows[start:].filter(filled[start:]))

    def column(self, position: int) -> pa.ChunkedArray:
        """Empty where a row is too short."""
        parts = []
        for chunk in self.rows.chunks:
            offsets = chunk.offsets.to_numpy()
            wanted = offsets[:-1] + position
            absent = wanted >= offsets[1:]
            if absent.any():
                parts.append(chunk.values.take(pa.array(wanted, mask=absent)).fill_null(""))
            else:
                parts.append(chunk.values.take(wanted))
        return pa.chunked_array(parts, pa.string())

    def _runs_across(self) -> bool:
        return 0 < len(self) < MIN_ROWS and int(self.widths().max()) >= 3 * MIN_ROWS

    def _transposed(self) -> pa.ChunkedArray:
        width = int(self.widths().max())
        signals = [row.values for row in self.rows if len(row) > width / 2]
        check_shape(width, len(signals))
        padded = [pa.concat_arrays([cells, pa.repeat("", width - len(cells))]) for cells in signals]
        cells = pa.concat_arrays(padded).take(np.arange(width * len(signals)).reshape(-1, width).T.ravel())
        offsets = np.arange(width + 1, dtype=np.int32) * np.int32(len(signals))
        return pa.chunked_array([pa.ListArray.from_arrays(offsets, cells)])


def _trimmed(cells: pa.StringArray) -> pa.StringArray:
    """Most files have no padding at all, which takes far less time to see than to trim."""
    content = cells.buffers()[2].to_pybytes()
    return pc.utf8_trim(cells, PADDING) if any(char.encode()[0] in content for char in PADDING) else cells


def _clipped(rows: pa.ChunkedArray) -> list[list[str]]:
    """No wider than a table, and no cell longer than a header, which bounds the work done on them."""
    return [[cell[:MAX_HEADER_LENGTH] for cell in row] for row in pc.list_slice(rows, 0, MAX_COLUMNS + 1).to_pylist()]


def as_text(value: Any) -> str:
    """A typed cell as text that cannot be misread: 1.234 gains a digit, lest its point be taken for thousands."""
    if isinstance(value, float):
        text = repr(value)
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(value, date) and value.year in SHEET_EPOCHS:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        leap_day = timedelta(days=value.year == 1900 and value.month > 2)  # Excel counts a 29 February 1900
        return str(moment - SHEET_EPOCHS[value.year] + leap_day)
    return "" if value is None or isinstance(value, list | dict) else str(value)
