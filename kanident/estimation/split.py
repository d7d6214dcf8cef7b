"""The paper's split: a random fifth of the rows is held out for the test error."""

import numpy as np

from kanident.schema.arrays import Mask

TEST_SHARE = 0.2


def held_out(row_count: int, seed: int) -> Mask:
    """One row at random from each run of five, so that every part of the record is both trained and tested on."""
    run = round(1 / TEST_SHARE)
    runs = row_count // run
    mask = np.zeros(row_count, bool)
    mask[np.arange(runs) * run + np.random.default_rng(seed).integers(run, size=runs)] = True
    return mask
