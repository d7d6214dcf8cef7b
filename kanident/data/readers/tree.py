"""Nested data, as JSON and .mat files hold it, becomes tables: one for each length of array."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from kanident.data.headers import UNNAMED_MARK, says_time, tidy
from kanident.data.limits import MAX_COLUMNS, MAX_JSON_VALUES, MIN_ROWS, check_cells, check_shape
from kanident.data.readers.cells import read_columns
from kanident.data.readers.facts import Fact, with_facts
from kanident.data.readers.grid import as_text
from kanident.data.table import Column, Table, moments_column, named_column, readings
from kanident.schema.errors import RecordError

MAX_DEPTH = 20  # far below Python's limit on recursion
MAX_NODES = 20_000  # bounds the time spent looking for arrays
NAME_KEYS = ("columns", "column_names", "names", "labels", "headers", "header", "colheaders", "fields")
LABEL_KEYS = ("label", "name")


def find_tables(tree: Any, format: str) -> list[Table]:
    """The likeliest to be the record come first."""
    harvest = _Harvest()
    harvest.visit(tree, (), [])
    by_length: dict[int, list[Column]] = defaultdict(list)
    for column in harvest.columns:
        by_length[len(column.values)].append(column)
    if not by_length:
        raise RecordError(f"The file holds no array of numbers with at least {MIN_ROWS} samples.")
    groups = sorted(by_length.values(), key=_promise, reverse=True)
    timed = [group for group in groups if _has_time(group) and len(group) > 1]
    if len(timed) > 1 and all(len(group) == 2 for group in timed):
        groups.insert(0, _side_by_side(timed))
    return [with_facts(Table(format, _numbered(group)), harvest.facts) for group in groups[:MAX_COLUMNS]]


@dataclass
class _Harvest:
    columns: list[Column] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    nodes: int = 0
    cells: int = 0
    gathered: int = 0  # values picked out of rows one by one, which ragged rows can multiply

    def visit(self, node: Any, path: tuple[str, ...], names: list[str]) -> None:
        """`names` are those that the parent offers for the columns of a matrix."""
        self.nodes += 1
        if len(path) > MAX_DEPTH or self.nodes > MAX_NODES:
            return
        if isinstance(node, Mapping):
            self._visit_mapping(node, path)
        elif isinstance(node, np.ndarray):
            self._visit_array(node, path, names)
        elif isinstance(node, list):
            self._visit_list(node, path, names)
        elif path:
            self.facts.append((tidy(path[-1]), tidy(as_text(node))))

    def _visit_mapping(self, node: Mapping[str, Any], path: tuple[str, ...]) -> None:
        if len(node) >= MIN_ROWS and all(key.isdigit() for key in node):  # pandas keys each row by its number
            return self._visit_list(list(node.values()), path, [])
        keyed = {key.lower(): value for key, value in node.items()}
        names = next((_names(keyed[key]) for key in NAME_KEYS if key in keyed), [])
        label = next((keyed[key] for key in LABEL_KEYS if isinstance(keyed.get(key), str) and keyed[key]), None)
        for key, value in node.items():
            renamed = label and key.lower() in ("values", "data", "y")
            self.visit(value, (*path, str(label) if renamed else key), names)
        return None

    def _visit_array(self, array: np.ndarray, path: tuple[str, ...], names: list[str]) -> None:
        array = array.squeeze()
        if array.size == 1:
            self.visit(array.item(), path, [])
        elif array.ndim == 1 and len(array) >= MIN_ROWS:
            self._add(".".join(path), array)
        elif array.ndim == 2 and max(array.shape) >= MIN_ROWS and min(array.shape) <= MAX_COLUMNS:
            self._add_matrix(list(array if array.shape[0] < array.shape[1] else array.T), path, names)

    def _visit_list(self, items: list[Any], path: tuple[str, ...], names: list[str]) -> None:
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
            self._add(".".join(path), items)

    def _visit_records(self, records: list[dict[str, Any]], path: tuple[str, ...]) -> None:
        keys = dict.fromkeys(key for record in records for key in record)
        self._gather(len(records), len(keys))
        for key in keys:
            self.visit([record.get(key) for record in records], (*path, key), [])

    def _gather(self, rows: int, columns: int) -> None:
        self.gathered += rows * columns
        check_shape(rows, columns)
        check_cells(self.gathered, MAX_JSON_VALUES)

    def _add_matrix(self, columns: list[Any], path: tuple[str, ...], names: list[str]) -> None:
        for k, samples in enumerate(columns):
            unnamed = f"{'.'.join(path)}{UNNAMED_MARK}{k}" if path else ""
            self._add(names[k] if len(names) == len(columns) else unnamed, samples)

    def _add(self, header: str, samples: Any) -> None:
        self.cells += len(samples)
        check_shape(len(samples), 1)
        check_cells(self.cells)
        self.columns.append(read_samples(tidy(header), samples))


def read_samples(header: str, samples: Any) -> Column:
    """A list or array of numbers, moments or text."""
    if isinstance(samples, np.ndarray) and samples.dtype.kind in "Mm":
        return moments_column(header, samples)
    try:
        values = np.array(samples, dtype=float)
    except (TypeError, ValueError, OverflowError):
        values = np.empty(())
    if values.ndim == 1:
        return named_column(0, header, readings(values))
    return read_columns([header], [pa.chunked_array([list(map(as_text, samples))], pa.string())])[0]


def _is_long(value: Any) -> bool:
    return (value.size if isinstance(value, np.ndarray) else len(value) if isinstance(value, list) else 0) >= MIN_ROWS


def _names(value: Any) -> list[str]:
    if isinstance(value, str):
        return re.split(r"\s*[,;]\s*" if re.search("[,;]", value) else r"\s+", value.strip())
    if not isinstance(value, list):
        return []
    return [str(item.get("name", "") if isinstance(item, dict) else item) for item in value[: MAX_COLUMNS + 1]]


def _has_time(group: list[Column]) -> bool:
    return any(column.kind in ("date", "clock") or _is_time_name(column) for column in group)


def _is_time_name(column: Column) -> bool:
    return says_time(column.header) or column.name.rpartition(".")[2] == "t"


def _promise(group: list[Column]) -> tuple[bool, bool, int]:
    numeric = [column for column in group if column.kind != "text"]
    return len(numeric) > 1, _has_time(group), len(numeric) * len(group[0].values)


def _side_by_side(groups: list[list[Column]]) -> list[Column]:
    """Signals that each have their own times, padded to one length, each after its time."""
    rows = max(len(group[0].values) for group in groups)
    check_shape(rows, 2 * len(groups))
    columns = [column for group in groups for column in sorted(group, key=lambda column: not _has_time([column]))]
    return [replace(c, values=np.pad(c.values, (0, rows - len(c.values)), constant_values=np.nan)) for c in columns]


def _numbered(group: list[Column]) -> tuple[Column, ...]:
    check_shape(len(group[0].values), len(group))
    return tuple(replace(column, position=k) for k, column in enumerate(group))
