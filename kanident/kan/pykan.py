"""The only module that touches pykan, which reseeds global generators, prints, and writes files if let."""

import io
import random
import tempfile
import threading
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import sympy
import torch
from kan import MultKAN
from kan.utils import SYMBOLIC_LIB
from torch import Tensor

from kanident.kan.network import Kan, Width
from kanident.kan.symbolic import FixedNetwork
from kanident.kan.training import Samples, Trained

LBFGS_STEPS = 20  # for each stage, as in pykan's examples
_in_use = threading.RLock()


@contextmanager
def contained() -> Iterator[None]:
    """In float64 and in silence, with the global generators left as they were."""
    with _in_use, torch.inference_mode(False), torch.random.fork_rng(devices=[]):
        dtype = torch.get_default_dtype()
        python_state = random.getstate()
        numpy_state = np.random.get_state()  # noqa: NPY002
        torch.set_default_dtype(torch.float64)
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                yield
        finally:
            torch.set_default_dtype(dtype)
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002


def to_multkan(network: Kan) -> MultKAN:
    """The batch's first member. Call it within `contained`."""
    grids = [layer.grid for layer in network.layers]
    order = network.layers[0].order
    model = MultKAN([list(nodes) for nodes in network.width], grid=grids, k=order, auto_save=False)
    model.to(network.layers[0].knots.device)
    for layer, theirs in zip(network.layers, model.act_fun, strict=True):
        theirs.grid.data = layer.knots[0].clone()
        theirs.mask.data = layer.mask[0].clone()
        theirs.coef.data = layer.weights[0, ..., :-1].clone()
        theirs.scale_base.data = layer.weights[0, ..., -1].clone()
        theirs.scale_sp.data = torch.ones_like(layer.mask[0])
    return model


def from_multkan(model: MultKAN, like: Kan) -> Kan:
    layers = []
    for layer, theirs in zip(like.layers, model.act_fun, strict=True):
        weights = torch.cat([theirs.coef * theirs.scale_sp.unsqueeze(-1), theirs.scale_base.unsqueeze(-1)], -1)
        layers.append(replace(layer, weights=weights.detach() * layer.mask.unsqueeze(-1)))
    return Kan(tuple(layers))


def fit_lbfgs(network: Kan, samples: Samples, lamb: float, learning_rate: float) -> Trained:
    """One stage as the paper trains it, by MultKAN.fit, on a batch of one."""

    def loss(prediction: Tensor, places: Tensor) -> Tensor:
        # pykan shuffles the points, so each is labelled by its place.
        return samples.error(prediction[places[:, 0].argsort()].T.unsqueeze(0))[0, 0]

    x = samples.x[0].T
    start = samples.error(network(samples.x).unsqueeze(1))
    places = torch.arange(len(x), device=x.device).unsqueeze(1)
    data = {"train_input": x, "train_label": places, "test_input": x, "test_label": places}
    with contained():
        model = to_multkan(network)
        log = model.fit(data, "LBFGS", LBFGS_STEPS, lamb=lamb, lr=learning_rate, loss_fn=loss, update_grid=False)
    errors = torch.cat([start, start.new_tensor([[float(rmse) ** 2 for rmse in log["test_loss"]]])], 1)
    if errors.isfinite().all():  # a long step can overflow, and then the stage has achieved nothing
        network = from_multkan(model, network)
    return Trained(network, network.forward(samples.x), errors)


@lru_cache(maxsize=64)
def product_formula(names: tuple[str, ...]) -> Any:
    """MultKAN's formula for one hidden node with these edges, with symbols for its numbers: `a` for the amplitude,
    and `a0`, `b0`, ... within each edge. It is taken node by node because pykan errs on several triple products."""
    affine = np.zeros((len(names), 1, 4), object)
    for k, name in enumerate(names):
        a, b = sympy.symbols(f"a{k} b{k}")
        affine[k, 0] = 1 if name.startswith("x") else a, b if name == "sin" else 0, 1, 0
    inner = SimpleNamespace(affine=affine, funs_sympy=[[SYMBOLIC_LIB[name][1]] for name in names])
    outer = SimpleNamespace(affine=np.array([[[1, 0, sympy.Symbol("a"), 0]]]), funs_sympy=[[SYMBOLIC_LIB["x"][1]]])
    ones = [[1] * len(names)] * 2
    zeros = [[0] * len(names)] * 2
    node = SimpleNamespace(
        width=[[1, 0], [0, 1] if len(names) > 1 else [1, 0], [1, 0]],
        width_in=[1, 1, 1],
        width_out=[1, len(names), 1],
        mult_arity=len(names),
        symbolic_fun=[inner, outer],
        **dict.fromkeys(("subnode_scale", "node_scale"), ones),
        **dict.fromkeys(("subnode_bias", "node_bias"), zeros),
    )
    return MultKAN.symbolic_formula(node, var=[sympy.Symbol("t")])[0][0]


def checkpoint(networks: Sequence[FixedNetwork]) -> bytes:
    """A zip that holds model_k_config.yml, model_k_state and model_k_cache_data, for MultKAN.loadckpt("model_k")."""
    archive = io.BytesIO()
    with _in_use, zipfile.ZipFile(archive, "w") as files:
        for k, network in enumerate(networks):
            names = tuple((*place, fixed.name) for place, fixed in network.edges.items())
            state, constant_files = _fixed_multkan(network.width, network.arity, names)
            affines = [state[f"symbolic_fun.{layer}.affine"].numpy() for layer in range(len(network.width) - 1)]
            for (layer, source, subnode), fixed in network.edges.items():
                affines[layer][subnode, source] = fixed[1:]
            saved = io.BytesIO()
            torch.save(state, saved)
            for suffix, content in (*constant_files.items(), ("state", saved.getvalue())):
                files.writestr(zipfile.ZipInfo(f"model_{k}_{suffix}"), content)
    return archive.getvalue()


@lru_cache(maxsize=256)
def _fixed_multkan(
    width: Width, arity: int, names: tuple[tuple[int, int, int, str], ...]
) -> tuple[dict[str, Tensor], dict[str, bytes]]:
    """A MultKAN with these functions fixed on its edges: its weights, and the checkpoint files that do not hold them.
    Building and saving one takes longer than training, so jobs of one shape share it and only fill in their numbers."""
    with contained(), tempfile.TemporaryDirectory() as folder:
        model = MultKAN([list(nodes) for nodes in width], grid=1, k=1, mult_arity=arity, auto_save=False)
        for splines in model.act_fun:
            splines.mask.data.zero_()
        for layer, source, subnode, name in names:
            model.fix_symbolic(layer, source, subnode, name, fit_params_bool=False, verbose=False, log_history=False)
        model.saveckpt(f"{folder}/model")
        files = {suffix: (Path(folder) / f"model_{suffix}").read_bytes() for suffix in ("config.yml", "cache_data")}
        # Views of one block are saved as one record, which is several times quicker.
        state = model.state_dict()
        block = torch.cat([tensor.flatten() for tensor in state.values()]).split([t.numel() for t in state.values()])
        return {name: part.view(tensor.shape) for (name, tensor), part in zip(state.items(), block, strict=True)}, files
