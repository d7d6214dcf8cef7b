"""Runs the rivals that the options name."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from kanident.data.experiment import Experiment
from kanident.estimation.split import held_out
from kanident.schema.arrays import Floats
from kanident.schema.options import Options
from kanident.schema.result import Comparison
from kanident.structures.rivals.arx import fit_arx
from kanident.structures.rivals.mlp import HIDDEN_WIDTHS, fit_mlp
from kanident.structures.rivals.rival import Rival


def compare(record: Experiment, options: Options, device: str = "cpu") -> list[tuple[Comparison, Floats]]:
    """Each rival's figures for each output, and its simulation at every row. `mlp` is two rivals, the smaller first."""
    test = held_out(len(record.time), options.seed)
    compared = []
    for output in record.outputs:
        known = np.where(test, np.nan, output.values)
        fits: dict[str, list[Callable[[], Rival]]] = {
            "mlp": [partial(fit_mlp, record.time, known, width, options.seed, device) for width in HIDDEN_WIDTHS],
            "arx": [partial(fit_arx, record.time, known, record.inputs)],
        }
        for method in dict.fromkeys(options.compare):
            for fit in fits[method]:
                began = time.perf_counter()
                rival = fit()
                comparison = Comparison(
                    method=method,
                    output=output.name,
                    structure=rival.structure,
                    parameter_count=rival.parameter_count,
                    seconds=time.perf_counter() - began,
                    rmse_test=_rmse((rival.simulated - output.values)[test & np.isfinite(output.values)]),
                )
                compared.append((comparison, rival.simulated))
    return compared


def _rmse(errors: Floats) -> float | None:
    with np.errstate(over="ignore"):
        rmse = float(np.sqrt(np.square(errors).mean())) if len(errors) else np.nan
    return rmse if np.isfinite(rmse) else None
