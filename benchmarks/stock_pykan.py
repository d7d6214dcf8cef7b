"""The paper's recipe on stock pykan, unattended. It shares no code with kanident.

The paper gives the shapes, L-BFGS at 0.1, lamb = 1e-4, a first grid of 3, the whole data set in each step, and the
order of the stages. The rest is as in pykan's examples, and in its favour: time is scaled to [-1, 1], the library
holds only the three functions that are needed, and the right shape of network is given.
"""

import contextlib
import io
import tempfile
import time
import warnings
from dataclasses import dataclass

import numpy as np
import sympy
import torch
from kan import MultKAN

GRIDS = (3, 5, 10)
STEPS = 20
LEARNING_RATE = 0.1
LAMB = 1e-4
LIBRARY = ["x", "exp", "sin"]


@dataclass(frozen=True)
class Outcome:
    seconds: float
    rmse_splines: float  # at the held-out rows, before any edge is fixed
    rmse_test: float
    formula: str  # in x = 2 t / duration - 1, or why there is none


def run_recipe(t: np.ndarray, y: np.ndarray, test: np.ndarray, order: int, seed: int) -> Outcome:
    x = torch.tensor(2 * t / t[-1] - 1).float()[:, None]
    y = torch.tensor(y).float()[:, None]
    data = {"train_input": x[~test], "train_label": y[~test], "test_input": x[test], "test_label": y[test]}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),  # pykan writes checkpoints where it runs
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        began = time.perf_counter()
        try:
            *errors, formula = _recipe(data, [1, 5, 1] if order == 1 else [1, [0, 6], 1], seed)
        except (RuntimeError, UnboundLocalError, ValueError) as failure:  # what NaN weights lead to
            errors = [np.nan, np.nan]
            formula = f"failed with {type(failure).__name__}"
        return Outcome(time.perf_counter() - began, *errors, formula)


def _recipe(data: dict[str, torch.Tensor], width: list, seed: int) -> tuple[float, float, str]:
    settings = {"opt": "LBFGS", "steps": STEPS, "lr": LEARNING_RATE}
    model = MultKAN(width=width, grid=GRIDS[0], k=3, seed=seed)
    model.fit(data, lamb=LAMB, **settings)
    for grid in GRIDS[1:]:
        model = model.refine(grid)
        model.fit(data, lamb=LAMB, **settings)
    model = model.prune()
    model.fit(data, **settings)
    splines = _rmse(model, data)
    model.auto_symbolic(lib=LIBRARY)
    model.fit(data, update_grid=False, **settings)
    formula = model.symbolic_formula(var=["x"])[0][0]
    rounded = formula.xreplace({number: sympy.N(number, 3) for number in formula.atoms(sympy.Float)})
    return splines, _rmse(model, data), str(rounded)


@torch.no_grad()
def _rmse(model: MultKAN, data: dict[str, torch.Tensor]) -> float:
    error = (model(data["test_input"]) - data["test_label"]).square().mean().sqrt()
    model(data["train_input"])  # pykan fits its shapes to the latest forward pass
    return float(error)
