"""A batch of records on a CUDA device, beside the same records on one CPU core: training alone, and whole workers."""

import argparse
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

import torch
from sqlalchemy import func, select
from threadpoolctl import threadpool_limits

from benchmarks import plants
from benchmarks.service import Site
from kanident import pipeline
from kanident.data.storage import dump_record
from kanident.estimation import batching
from kanident.schema.options import Options
from kanident_worker.store.jobs import Jobs, Submission, new_job_id
from kanident_worker.store.tables import jobs
from tests.servers import Server, eventually


def training(cases: Sequence[plants.Case], device: str, batch_size: int) -> Counter[str]:
    """Seconds in the spline stages and in all; and the plants recovered."""
    spent: Counter[str] = Counter()
    run = batching._run

    def timed(batch: Sequence[batching.Work], device: str) -> Sequence[Any]:
        start = time.perf_counter()
        answers = run(batch, device)
        spent[type(batch[0]).__name__] += time.perf_counter() - start  # type: ignore[assignment]
        return answers

    work = [pipeline.Assignment(case.record(), Options()) for case in cases]
    with patch.object(batching, "_run", timed):
        start = time.perf_counter()
        found = {}
        for first in range(0, len(work), batch_size):
            found |= {
                first + k: outcome
                for k, outcome in pipeline.identify_many(work[first : first + batch_size], device=device)
            }
        spent["all"] = time.perf_counter() - start  # type: ignore[assignment]
    spent["recovered"] = sum(case.recovered(plants.detailed_of(found[k].result)) for k, case in enumerate(cases))
    return spent


def worker(cases: Sequence[plants.Case], device: str) -> float:
    """Jobs a second that one worker process finishes from a full queue."""
    with Site("embedded") as site:
        for case in cases:
            Jobs(site.engine).submit(
                Submission(new_job_id(), "", dump_record(case.record()), "{}", 2 * len(case.time)), 10**6
            )
        site.settings["device"] = device
        site.enter_context(Server(site.folder, **site.settings))

        def figures() -> Any:
            with site.engine.connect() as connection:
                row = connection.execute(
                    select(func.count(), func.min(jobs.c.started_at), func.max(jobs.c.finished_at)).where(
                        jobs.c.status == "succeeded"
                    )
                ).one()
            time.sleep(0.5)
            return row if row[0] == len(cases) else None

        count, first, last = eventually(figures, 300)
    return float(count / (last - first))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["training", "worker"])
    parts = parser.parse_args().parts
    if not torch.cuda.is_available():
        print("skipped: there is no CUDA device")
        return
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    torch.set_num_threads(1)
    threadpool_limits(1)
    if "training" in parts:
        for device in ("cpu", "cuda"):
            pipeline.warm_up(device)
        training(plants.mixed(256, 99), "cuda", 256)  # CUDA loads each kernel on its first use
        cases = plants.mixed(256, 100)
        cpu = training(cases, "cpu", 1)
        gpu = training(cases, "cuda", 256)
        for name, key in {"spline stages": "SplineTraining", "whole pipeline": "all"}.items():
            slow = cpu[key]
            fast = gpu[key]
            print(f"{name}: {slow:.2f} s on one core, {fast:.3f} s on the GPU, ratio {slow / fast:.1f}")
        print(f"recovered of 256: {cpu['recovered']} on the CPU, {gpu['recovered']} on the GPU", flush=True)
    if "worker" in parts:
        cases = plants.mixed(256, 101)
        slow = worker(cases, "cpu")
        fast = worker(cases * 4, "cuda")
        print(f"one worker: {slow:.1f} jobs/s on one core, {fast:.1f} with the GPU, ratio {fast / slow:.2f}")


if __name__ == "__main__":
    main()
