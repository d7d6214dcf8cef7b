"""What every format is read into, before any column has a role."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kanident.data.headers import split_unit
from kanident.data.limits import MAX_MAGNITUDE
from kanident.schema.arrays import Floats, Indices
from kanident.schema.base import Notice
from kanident.schema.summary import DroppedRows

LISTED_ROWS = 10  # of those dropped for one reason; enough to find the fault in the file
LISTED_COLUMNS = 24  # keeps an error message readable

MAX_ZONE_CHANGES = 1000  # two a year for each of many tags
DAY = 86400.0

# From which moment on a log's clock is how far ahead of UTC, both in seconds.
Zones = tuple[tuple[float, float], ...]
# A `date` is a moment in seconds since 1970, a `clock` a time of day in seconds since midnight.
Kind = Literal["number", "date", "clock", "text"]


@dataclass(frozen=True, eq=False)
class Column:
    position: int
    header: str  # as the file has it; empty where it has none
    values: Floats  # NaN where a cell is empty or unreadable
    kind: Kind = "number"
    name: str = ""  # the header without its unit
    unit: str | None = None
    distinct: str = ""  # stands for a name that another column has too
    doubt: str | None = None  # why the values may be misread, should the column be used
    scaled: bool = False  # row numbers, multiplied by the sample interval
    labels: tuple[str, ...] = ()  # the texts of a column that has only a few; its values are positions among them
    zones: Zones = ()  # where dates name them; the values are then in UTC
    turn: float | None = None  # of an angle or counter that wrapped round, and is now continuous

    @property
    def span(self) -> float:
        known = self.values[np.isfinite(self.values)]
        return float(np.ptp(known)) if len(known) else 0.0

    def repeats(self, other: Column) -> bool:
        return np.array_equal(self.values, other.values, equal_nan=True)

    @property
    def label(self) -> str:
        return self.distinct or self.name or self.header or f"column {self.position}"


@dataclass(frozen=True)
class Table:
    """Columns of equal length."""

    format: str
    columns: tuple[Column, ...]
    interval: float | None = None  # seconds between rows, where the file states it
    origin: float = 0.0  # the stated time of the first row
    time_unit: str | None = None  # stated apart from the headers
    dropped: tuple[DroppedRows, ...] = ()  # lines that did not become rows
    row_numbers: Indices | None = None  # each row's place among the file's, where some were dropped
    notices: tuple[Notice, ...] = ()
    roles_given: bool = False  # by a program, which needs no word on what was assumed
    part: str | None = None  # which of the file's sheets it is

    @property
    def rows(self) -> int:
        return len(self.columns[0].values) if self.columns else 0


@dataclass(frozen=True)
class Roles:
    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]
    notices: tuple[Notice, ...] = ()
    set_point: Column | None = None
    mode: Column | None = None  # 1 in automatic, 0 in manual


def named_column(position: int, header: str, values: Floats, kind: Kind = "number") -> Column:
    name, unit = split_unit(header)
    return Column(position, header, values, kind, name, unit)


def moments_column(header: str, moments: np.ndarray) -> Column:
    """From an array of datetime64 or timedelta64."""
    seconds = (moments - np.zeros(1, moments.dtype)) / np.timedelta64(1, "s")
    return replace(named_column(0, header, seconds, "date" if moments.dtype.kind == "M" else "clock"), unit="s")


def zones_of(moments: Floats, ahead: Floats) -> Zones:
    """From how far each moment's clock is ahead of UTC, or NaN where that is not known."""
    known = np.isfinite(moments + ahead)
    rows = np.flatnonzero(known)[np.diff(ahead[known], prepend=np.nan) != 0][:MAX_ZONE_CHANGES]
    return tuple(sorted(zip(moments[rows].tolist(), ahead[rows].tolist(), strict=True)))


def with_distinct_names(table: Table) -> Table:
    """Columns that share a name go by their whole headers, and by their positions too if those are alike."""
    names, headers = (Counter(getattr(column, part) for column in table.columns) for part in ("label", "header"))
    renamed = [
        replace(column, distinct=column.header if headers[column.header] == 1 else f"{column.label} {column.position}")
        if names[column.label] > 1
        else column
        for column in table.columns
    ]
    return replace(table, columns=tuple(renamed))


def readings(values: Floats) -> Floats:
    """The values, with NaN for infinities and overload codes."""
    return np.where((values <= MAX_MAGNITUDE) & (values >= -MAX_MAGNITUDE), values, np.nan)


def dropped(reason: str, rows: Indices) -> list[DroppedRows]:
    return (
        [DroppedRows(reason=reason, count=len(rows), first=np.sort(rows)[:LISTED_ROWS].tolist())] if len(rows) else []
    )


def listing(columns: Iterable[Column]) -> str:
    """Columns as a message names them: by position, and by header where they have one."""
    names = [f"{column.position} {column.header!r}" if column.header else str(column.position) for column in columns]
    return ", ".join(names[:LISTED_COLUMNS]) + (", …" if len(names) > LISTED_COLUMNS else "")
