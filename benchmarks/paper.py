"""The paper's Tables 1 and 2 with its MLP and ARX, and its recipe on stock pykan beside our upload-to-result time.

python -m benchmarks.paper [--stock N] [--seed S]

Stock pykan takes minutes for each system, so --stock says how many of the seven it gets. Both sides have one thread.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np

from kanident.estimation.split import held_out
from kanident.schema.result import Result
from tests.servers import Server

TIME = np.arange(10_000) * 0.01
NOISE = 0.005  # the paper does not state it; its test losses imply it
REPEATS = 5


@dataclass(frozen=True)
class System:
    name: str
    parameters: dict[str, float]
    published_loss: str = "–"
    published_noisy_loss: str = "–"
    published_error: str = "–"  # the largest relative error among the parameters that the paper prints

    @property
    def order(self) -> int:
        return 1 if "time_constant" in self.parameters else 2

    def response(self, noise: float, seed: int) -> np.ndarray:
        if self.order == 1:
            clean = self.parameters["gain"] * -np.expm1(-TIME / self.parameters["time_constant"])
        else:
            zeta = self.parameters["damping_ratio"]
            damped = np.sqrt(1 - zeta**2)
            clean = 1 - np.exp(-zeta * TIME) * (np.cos(damped * TIME) + zeta / damped * np.sin(damped * TIME))
        return clean + noise * np.random.default_rng([seed, SYSTEMS.index(self)]).standard_normal(len(TIME))


def first_order(tau: float, *published: str) -> System:
    return System(f"K = 2, τ = {tau}", {"gain": 2, "time_constant": tau}, *published)


def second_order(zeta: float, *published: str) -> System:
    return System(f"ωn = 1, ζ = {zeta}", {"gain": 1, "natural_frequency": 1, "damping_ratio": zeta}, *published)


# The orders alternate, so that any --stock above 1 takes in both. The paper's first test loss is unreadable.
SYSTEMS = [
    first_order(10, "–", "5.1e-03", "1.8e-07"),
    second_order(0.5, "7.9e-08", "–", "2.0e-08"),
    first_order(20, "4.5e-05", "5.1e-03", "9.0e-04"),
    second_order(0.25, "1.8e-07", "–", "0"),
    first_order(50, "1.5e-07", "5.2e-03", "1.4e-07"),
    second_order(0.1, "3.6e-06", "–", "5.0e-03"),
    first_order(40),
]


def upload(http: httpx.Client, y: np.ndarray, **options: object) -> tuple[Result, float]:
    """The result of a CSV upload, and the seconds from sending it to holding the answer."""
    table = b"t,y\n" + b"".join(b"%.2f,%r\n" % row for row in zip(TIME.tolist(), y.tolist(), strict=True))
    began = time.perf_counter()
    job = http.post("/v1/jobs", content=table, params=options, headers={"Prefer": "wait=60"}).raise_for_status().json()
    while not job["done"]:
        job = http.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=60"}).raise_for_status().json()
    seconds = time.perf_counter() - began
    if job["status"] != "succeeded":
        raise RuntimeError(job["error"])
    return Result.model_validate(job["result"]), seconds


def parameter_error(system: System, result: Result) -> str:
    model = result.models[0]
    if len(model.poles) != system.order or not system.parameters.keys() <= model.parameters.keys():
        return f"wrong structure: {model.structure}"
    return f"{max(abs(model.parameters[name].value / true - 1) for name, true in system.parameters.items()):.1e}"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title: str, *names: str) -> None:
    print(f"\n{title}\n")
    row(*names)
    row(*["---"] * len(names))


def table(http: httpx.Client, order: int, seed: int) -> None:
    header(
        f"Table {order}. Test RMSE (parameters, seconds), and the largest relative error of a parameter.",
        *("System", "Noise", "Paper", "KAN", "MLP", "ARX", "Paper's error", "Our error"),
    )
    systems = sorted((s for s in SYSTEMS if s.order == order), key=lambda s: list(s.parameters.values()))
    for system, noise in ((system, noise) for system in systems for noise in (0, NOISE)):
        result, _ = upload(http, system.response(noise, seed), compare=["mlp", "arx"], seed=seed)
        kan, mlps, arx = ([c for c in result.comparisons if c.method == method] for method in ("kan", "mlp", "arx"))
        figures = [
            f"{np.inf if c.rmse_test is None else c.rmse_test:.1e} ({c.parameter_count}, {c.seconds:.2f})"
            for c in (kan[0], mlps[order - 1], arx[0])  # the paper gives the second order the wider MLP
        ]
        loss, error = (system.published_noisy_loss, "–") if noise else (system.published_loss, system.published_error)
        row(system.name, noise, loss, *figures, error, parameter_error(system, result))


def race(http: httpx.Client, systems: list[System], seed: int) -> None:
    from benchmarks.stock_pykan import run_recipe  # torch takes seconds to import

    header(
        f"Noise-free records. Ours is the median of {REPEATS} uploads; pykan's time has no upload, import or start-up.",
        *("System", "Ours, s", "Stock pykan, s", "Ratio", "Our RMSE", "Its splines'", "Its formula's", "Its formula"),
    )
    for system in systems:
        y = system.response(0, seed)
        results, seconds = zip(*(upload(http, y, seed=seed) for _ in range(REPEATS)), strict=True)
        ours = np.median(seconds)
        theirs = run_recipe(TIME, y, held_out(len(y), seed), system.order, seed)
        errors = f"{results[0].fits[0].rmse_test:.1e}", f"{theirs.rmse_splines:.1e}", f"{theirs.rmse_test:.1e}"
        row(
            system.name, f"{ours:.3f}", f"{theirs.seconds:.0f}", f"{theirs.seconds / ours:.0f}", *errors, theirs.formula
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--stock", type=int, default=2, choices=range(len(SYSTEMS) + 1))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        for order in (1, 2):
            table(server.http, order, arguments.seed)
        if arguments.stock:
            race(server.http, SYSTEMS[: arguments.stock], arguments.seed)


if __name__ == "__main__":
    main()
