"""A historian's long table, with one row for each tag and time, gets a column for each tag."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from kanident.data import vocabulary
from kanident.data.headers import tidy, words
from kanident.data.limits import check_shape
from kanident.data.table import Table, named_column
from kanident.data.time.channels import merge_channels
from kanident.data.time.clocks import time_candidates
from kanident.schema.arrays import Mask

MAX_TAGS = 32  # a column with more distinct texts holds messages, not the names of signals


def pivot_tags(table: Table, cells: list[pa.ChunkedArray], keep: Mask) -> Table:
    """`cells` are the table's columns as text, and `keep` marks the lines that became its rows."""
    tagged = [c for c in table.columns if c.kind == "text" and vocabulary.TAG.search(words(c.header))]
    if not tagged or not (times := list(time_candidates(table))):
        return table
    numbers = [c for c in table.columns if c.kind == "number" and c not in times]
    values = [c for c in numbers if words(c.name).startswith(("val", "wert"))] or numbers
    tags = cells[tagged[0].position].filter(keep).combine_chunks().dictionary_encode()
    if len(values) != 1 or not 1 < len(tags.dictionary) <= MAX_TAGS:
        return table
    check_shape(table.rows, len(tags.dictionary))
    channels = []
    for k, tag in enumerate(tags.dictionary.to_pylist()):
        rows = np.flatnonzero(tags.indices.to_numpy() == k)
        channels.append((times[0].values[rows], named_column(k + 1, tidy(tag), values[0].values[rows])))
    return merge_channels(table, replace(times[0], position=0), channels)
