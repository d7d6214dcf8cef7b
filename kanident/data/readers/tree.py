"""Nested data, as JSON and .mat files hold it, becomes tables: one for each length of array."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from kanident.data.headers import UNNAMED_MARK, says_time, starts_with_t, tidy
from kanident.data.limits import MAX_COLUMNS, MAX_JSON_VALUES, MIN_ROWS, check_cells, check_shape
from kanident.data.readers.cells import read_columns
from kanident.data.readers.facts import Fact, Settings, is_setting, settings_in, with_facts
from kanident.data.readers.grid import as_text
from kanident.data.readers.tags import by_signal
from kanident.data.table import Column, Table, moments_column, named_column, readings
from kanident.schema.errors import RecordError

MAX_DEPTH = 32  # far below Python's limit on recursion
MAX_NODES = 20_000  # bounds the time spent looking for arrays
MAX_SETTINGS = 1000  # a few for each column
# Of the samples. A script's loop that starts or stops a few steps off leaves its arrays this much apart in length.
LENGTH_TOLERANCE = 0.02
NAME_KEYS = ("columns", "column_names", "names", "labels", "headers", "header", "colheaders", "fields")
LABEL_KEYS = ("label", "name")


Path = tuple[str, ...]


def find_tables(tree: Any, format: str) -> list[Table]:
    """The likeliest to be the record come first."""
    harvest = _Harvest()
    harvest.visit(tree, (), [])
    if not harvest.columns:
        raise RecordError(harvest.cut_short or f"The file holds no array of numbers with at least {MIN_ROWS} samples.")
    alike: dict[tuple[int, Settings], list[Column]] = defaultdict(list)
    for column, settings in zip(harvest.columns, harvest.settings(), strict=True):
        alike[len(column.values), settings].append(column)
    tables = [
        Table(format, tuple(columns), interval=settings.interval, origin=settings.origin, time_unit=settings.time_unit)
        for (_, settings), columns in alike.items()
    ]
    tables = sorted(tables, key=_promise, reverse=True)[:MAX_COLUMNS]
    tables = _side_by_side(tables) + _nearly_as_long(tables)
    return [by_signal(_numbered(table), {}, np.empty(0, np.intp)) for table in tables]


@dataclass
class _Harvest:
    columns: list[Column] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)  # of the columns
    facts: list[tuple[Path, Fact]] = field(default_factory=list)
    cut_short: str = ""  # why some of the tree was not searched
    nodes: int = 0
    cells: int = 0
    gathered: int = 0  # values picked out of rows one by one, which ragged rows can multiply

    def visit(self, node: Any, path: Path, names: list[str]) -> None:
        """`names` are those that the parent offers for the columns of a matrix."""
        self.nodes += 1
        if len(path) > MAX_DEPTH:
            self.cut_short = f"The arrays are nested deeper than the limit of {MAX_DEPTH} levels. Send them alone."
        elif self.nodes > MAX_NODES:
            self.cut_short = f"No array lies among the first {MAX_NODES:,} entries, which is the limit. Send it alone."
        elif isinstance(node, Mapping):
            self._visit_mapping(node, path)
        elif isinstance(node, np.ndarray):
            self._visit_array(node, path, names)
        elif isinstance(node, list):
            self._visit_list(node, path, names)
        elif path and node is not None and len(self.facts) < MAX_SETTINGS and is_setting(name := tidy(path[-1])):
            self.facts.append((path, (name, tidy(as_text(node)))))

    def settings(self) -> list[Settings]:
        """Of each column: those in the smallest struct around it that states an interval, or else the whole file's."""
        structs: dict[Path, list[Fact]] = defaultdict(list)
        for path, fact in sorted(self.facts, key=lambda each: len(each[0])):
            structs[path[:-1]].append(fact)
        stated: dict[Path, Settings] = {}
        for struct, facts in structs.items():
            around = [struct[:depth] for depth in range(len(struct) + 1)] if settings_in(facts).interval else []
            stated |= {scope: settings_in([*facts, *structs.get(scope, [])]) for scope in around if scope not in stated}
        stated.setdefault((), settings_in(fact for _, fact in self.facts))
        return [next(stated[path[:k]] for k in range(len(path), -1, -1) if path[:k] in stated) for path in self.paths]

    def _visit_mapping(self, node: Mapping[str, Any], path: Path) -> None:
        if len(node) >= MIN_ROWS and all(key.isdigit() for key in node):  # pandas keys each row by its number
            return self._visit_list(list(node.values()), path, [])
        keyed = {key.lower(): value for key, value in node.items()}
        names = next((_names(keyed[key]) for key in NAME_KEYS if key in keyed), [])
        label = next((keyed[key] for key in LABEL_KEYS if isinstance(keyed.get(key), str) and keyed[key]), None)
        for key, value in node.items():
            renamed = label and key.lower() in ("values", "data", "y")
            self.visit(value, (*path, str(label) if renamed else key), names)
        return None

    def _visit_array(self, array: np.ndarray, path: Path, names: list[str]) -> None:
        array = array.squeeze()
        if array.size == 1:
            self.visit(array.item(), path, [])
        elif array.ndim == 1 and len(array) >= MIN_ROWS:
            self._add(path, _joined(path), array)
        elif array.ndim == 2 and max(array.shape) >= MIN_ROWS and min(array.shape) <= MAX_COLUMNS:
            self._add_matrix(list(array if array.shape[0] < array.shape[1] else array.T), path, names)

    def _visit_list(self, items: list[Any], path: Path, names: list[str]) -> None:
        middle = items[len(items) // 2] if items else None
        long = len(items) >= MIN_ROWS
        if long and isinstance(middle, dict) and not any(_is_long(value) for value in middle.values()):
            self._visit_records([item for item in items if isinstance(item, dict)], path)
        elif long and isinstance(middle, list) and len(middle) <= len(items):
            rows = [item for item in items if isinstance(item, list)]
            if all(isinstance(cell, str) and re.search(r"^\D", cell) for cell in rows[0]):
                names = rows[0]
                rows = rows[1:]
            self._gather(len(rows), len(middle))
            self._add_matrix(
                [[row[k] if k < len(row) else None for row in rows] for k in range(len(middle))], path, names
            )
        elif isinstance(middle, list | dict | np.ndarray):
            for k, item in enumerate(items):
                self.visit(item, (*path, names[k] if len(names) == len(items) else str(k)), [])
        elif long:
            self._add(path, _joined(path), items)

    def _visit_records(self, records: list[dict[str, Any]], path: Path) -> None:
        keys = dict.fromkeys(key for record in records for key in record)
        self._gather(len(records), len(keys))
        for key in keys:
            self.visit([record.get(key) for record in records], (*path, key), [])

    def _gather(self, rows: int, columns: int) -> None:
        self.gathered += rows * columns
        check_shape(rows, columns)
        check_cells(self.gathered, MAX_JSON_VALUES)

    def _add_matrix(self, columns: list[Any], path: Path, names: list[str]) -> None:
        for k, samples in enumerate(columns):
            unnamed = f"{_joined(path)}{UNNAMED_MARK}{k}" if path else ""
            self._add(path, names[k] if len(names) == len(columns) else unnamed, samples)

    def _add(self, path: Path, header: str, samples: Any) -> None:
        self.cells += len(samples)
        check_shape(len(samples), 1)
        check_cells(self.cells)
        self.paths.append(path)
        self.columns.append(read_samples(tidy(header), samples))


def read_samples(header: str, samples: Any) -> Column:
    """A list or array of numbers, moments or text."""
    if isinstance(samples, np.ndarray) and samples.dtype.kind in "Mm":
        return moments_column(header, samples)
    try:
        values = np.array(samples, dtype=float)
    except TypeError, ValueError, OverflowError:
        values = np.empty(())
    if values.ndim == 1:
        return named_column(0, header, readings(values))
    return read_columns([header], [pa.chunked_array([list(map(as_text, samples))], pa.string())])[0]


def _joined(path: Path) -> str:
    """A part in brackets is the unit of the one before."""
    return ".".join(filter(None, path)).replace(".(", " (")


def _is_long(value: Any) -> bool:
    return (value.size if isinstance(value, np.ndarray) else len(value) if isinstance(value, list) else 0) >= MIN_ROWS


def _names(value: Any) -> list[str]:
    if isinstance(value, str):
        return re.split(r"\s*[,;]\s*" if re.search("[,;]", value) else r"\s+", value.strip())
    if not isinstance(value, list):
        return []
    return [str(item.get("name", "") if isinstance(item, dict) else item) for item in value[: MAX_COLUMNS + 1]]


def _is_time(column: Column) -> bool:
    if column.kind in ("date", "clock") or says_time(column.header) or column.name.rpartition(".")[2] == "t":
        return True
    return starts_with_t(column.name) and bool((np.diff(column.values) >= 0).all())


def _has_time(table: Table) -> bool:
    return any(map(_is_time, table.columns))


def _promise(table: Table) -> tuple[bool, bool, int]:
    numeric = [column for column in table.columns if column.kind != "text"]
    return len(numeric) > 1, _has_time(table), len(numeric) * table.rows


def _side_by_side(tables: list[Table]) -> list[Table]:
    """Signals that each have their own times or interval, as one table in which each follows its time."""
    timed = [sorted(t.columns, key=_is_time, reverse=True) for t in tables if _has_time(t) and len(t.columns) > 1]
    if not timed and len({table.interval for table in tables} - {None}) > 1:
        timed = [
            [named_column(0, "time (s)", table.origin + table.interval * np.arange(table.rows)), *table.columns]
            for table in tables
            if table.interval
        ]
    if len(timed) < 2 or any(len(columns) != 2 for columns in timed):
        return []
    return [replace(tables[0], columns=_padded([column for columns in timed for column in columns]))]


def _nearly_as_long(tables: list[Table]) -> list[Table]:
    """The first table takes in the arrays that are a few samples longer or shorter, unless they have their own time."""
    first = tables[0]
    near = [
        table
        for table in tables[1:]
        if 0 < abs(table.rows - first.rows) <= max(2, LENGTH_TOLERANCE * first.rows)
        and table.interval == first.interval
        and not _has_time(table)
        and len(table.columns) <= 2  # more are another test
    ]
    if not near:
        return tables
    columns = [*first.columns, *(column for table in near for column in table.columns)]
    doubt = "it has {:,} samples beside {:,}, and is aligned at the start; if that is wrong, so is the dead time"
    columns = [
        column
        if len(column.values) == first.rows
        else replace(column, doubt=doubt.format(len(column.values), first.rows))
        for column in columns
    ]
    return [replace(first, columns=_padded(columns)), *(t for t in tables[1:] if not any(t is other for other in near))]


def _padded(columns: list[Column]) -> tuple[Column, ...]:
    rows = max(len(column.values) for column in columns)
    check_shape(rows, len(columns))
    return tuple(
        replace(c, values=np.pad(c.values, (0, rows - len(c.values)), constant_values=np.nan)) for c in columns
    )


def _numbered(table: Table) -> Table:
    check_shape(table.rows, len(table.columns))
    table = replace(table, columns=tuple(replace(column, position=k) for k, column in enumerate(table.columns)))
    return table if table.interval else replace(table, interval=with_facts(table, []).interval)
