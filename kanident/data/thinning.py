"""Chooses the rows of a long signal to draw."""

import numpy as np

from kanident.schema.arrays import Floats, Indices


def thin(values: Floats, limit: int) -> Indices:
    """At most `limit` rows, in order: the ends, and the lowest and highest of each run. Missing values are skipped."""
    rows = np.flatnonzero(np.isfinite(values))
    if len(rows) <= limit:
        return rows
    run = -(-len(rows) // (limit // 2 - 1))
    runs = np.pad(values[rows], (0, -len(rows) % run), mode="edge").reshape(-1, run)
    first = np.arange(len(runs)) * run
    chosen = np.concatenate([[0, len(rows) - 1], first + runs.argmin(axis=1), first + runs.argmax(axis=1)])
    return rows.take(np.unique(np.minimum(chosen, len(rows) - 1)))
