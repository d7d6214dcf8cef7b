"""A machine with its CUDA device, beside the same machine without it.

python -m benchmarks.gpu [single queue training sizes candidates]
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # as in a worker

import argparse
import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from sqlalchemy import func, select, update

from benchmarks import plants
from benchmarks.nonlinear_plants import nonlinear_record
from benchmarks.service import Site, step_test, timed
from kanident import pipeline
from kanident.data import read_record
from kanident.data.storage import dump_record
from kanident.kan.learning import SplineTraining
from kanident.schema.options import Options
from kanident_worker.runner import GPU_BATCH_SIZE
from kanident_worker.store.jobs import Jobs, Submission, new_job_id
from kanident_worker.store.tables import jobs
from tests.servers import Server, eventually
from tests.service.deployments import WAIT

DEVICES = ("cpu", "auto", "cuda")
# Nodes in each of two hidden layers, and the finest grid.
NETWORKS = ((4, 20), (6, 20), (8, 20), (10, 20), (12, 20), (12, 31))
JOBS_PER_PROCESS = 192


def network(nodes: int, grid: int) -> dict[str, list[int]]:
    return {"width": [1, nodes, nodes, 1], "grids": [3, grid]}


def single() -> Iterator[str]:
    """Upload to result, each record on every device in turn."""
    laws = [nonlinear_record(name, "steps", 1) for name in ("tank", "duffing", "drag", "pendulum", "bilinear")]
    steps = plants.mixed(40, 102)
    kinds = {
        "a usual job": [case.body() for case in steps],
        "an equation": [
            {"time": law.t.tolist(), "input": law.u.tolist(), "output": law.y.tolist(), "options": {"nonlinear": True}}
            for law in laws
        ],
        "the first large network": [steps[0].body() | {"options": network(*NETWORKS[-1])}],
        "a later one": [steps[0].body() | {"options": network(*NETWORKS[-1])}],
    }
    with contextlib.ExitStack() as stack:
        folders = {device: stack.enter_context(Site("embedded")).folder for device in DEVICES}
        servers = {d: stack.enter_context(Server(folder, data_dir=folder, device=d)) for d, folder in folders.items()}

        def identify(device: str, body: dict[str, Any]) -> None:
            job = servers[device].http.post("/v1/jobs", json=body, headers=WAIT).json()
            assert job["status"] == "succeeded", job

        for kind, bodies in kinds.items():
            seconds = np.median([[timed(identify, device, body) for device in DEVICES] for body in bodies], axis=0)
            yield f"{kind}: " + ", ".join(f"{1000 * s:.0f} ms {d}" for d, s in zip(DEVICES, seconds, strict=True))


def _drain(records: Sequence[tuple[bytes, int]], device: str, processes: int) -> float:
    """Jobs a second, from a queue that fills at once when every process is ready."""
    count = JOBS_PER_PROCESS * processes
    with Site("embedded") as site:
        for k in range(count):
            record, samples = records[k % len(records)]
            Jobs(site.engine).submit(Submission(new_job_id(), "", record, "{}", samples), count)
        with site.engine.begin() as connection:
            connection.execute(update(jobs).values(status="cancelled"))
        batches = {"batch_size": JOBS_PER_PROCESS // 3} if device == "cuda" else {}
        server = site.enter_context(Server(site.folder, device=device, workers=processes, **site.settings, **batches))
        eventually(lambda: sum(server.http.get("/readyz").json()["workers"].values()) == processes, 180)
        with site.engine.begin() as connection:
            connection.execute(update(jobs).values(status="queued"))
        span = select(func.count(), func.max(jobs.c.finished_at) - func.min(jobs.c.started_at))

        def seconds() -> float | None:
            time.sleep(0.5)
            with site.engine.connect() as connection:
                done, elapsed = connection.execute(span.where(jobs.c.status == "succeeded")).one()
            return elapsed if done == count else None

        return float(count / eventually(seconds, 120, lambda: server.log[-4000:]))


def queue() -> Iterator[str]:
    records = [(dump_record(case.record()), 2 * len(case.time)) for case in plants.mixed(JOBS_PER_PROCESS, 101)]
    cores = os.cpu_count() or 1
    for processes, devices in ((1, ("cpu", "cuda")), (cores, DEVICES)):
        rates = (f"{_drain(records, device, processes):.1f} {device}" for device in devices)
        yield f"jobs a second with workers={processes}: " + ", ".join(rates)


def _train(cases: Sequence[plants.Case], device: str, batch_size: int) -> tuple[float, float, int]:
    """Seconds in the spline stages and in all, and the plants recovered."""
    run = SplineTraining.run
    spent = []

    def timed_run(batch: Sequence[SplineTraining], device: str) -> Sequence[object]:
        start = time.perf_counter()
        learned = run(batch, device)
        spent.append(time.perf_counter() - start)
        return learned

    work = [pipeline.Assignment(case.record(), Options()) for case in cases]
    found: list[Any] = []
    with patch.object(SplineTraining, "run", timed_run):
        start = time.perf_counter()
        for first in range(0, len(work), batch_size):
            outcomes = dict(pipeline.identify_many(work[first : first + batch_size], device=device))
            found += [outcomes[k] for k in sorted(outcomes)]
        whole = time.perf_counter() - start
    pairs = zip(cases, found, strict=True)
    return sum(spent), whole, sum(case.recovered(plants.detailed_of(each.result)) for case, each in pairs)


def training() -> Iterator[str]:
    pipeline.warm_up("cpu")
    _train(plants.mixed(GPU_BATCH_SIZE // 4, 99), "cuda", GPU_BATCH_SIZE)  # CUDA loads each kernel on its first use
    cases = plants.mixed(GPU_BATCH_SIZE, 100)
    for device, batch_size in (("cpu", 1), ("cpu", GPU_BATCH_SIZE), ("cuda", GPU_BATCH_SIZE)):
        splines, whole, recovered = _train(cases, device, batch_size)
        yield f"{device}, batches of {batch_size}: networks {splines:.2f} s of {whole:.2f} s, {recovered} recovered"


def sizes() -> Iterator[str]:
    record = read_record(step_test(300), Options())
    for device in ("cpu", "cuda"):
        pipeline.identify(record, Options(**network(*NETWORKS[0])), device=device)
    for size in NETWORKS:
        options = Options(**network(*size))
        cpu, gpu = (timed(pipeline.identify, record, options, device=device) for device in ("cpu", "cuda"))
        yield f"{options.weights} weights: {cpu:.2f} s cpu, {gpu:.2f} s cuda"


def candidates() -> Iterator[str]:
    from benchmarks import gpu_candidates

    yield from gpu_candidates.compare()


def main() -> None:
    parts = {part.__name__: part for part in (single, queue, training, sizes, candidates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    names = parser.parse_args().parts
    if not torch.cuda.is_available():
        print("skipped: there is no CUDA device")
        return
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores, torch {torch.__version__}")
    for name in names:
        for line in parts[name]():
            print(f"{name:12}{line}", flush=True)


if __name__ == "__main__":
    main()
