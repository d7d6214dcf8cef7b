"""Upload to result through a real server: beside a multi-start SciPy search, and beside pandas on long files.

Also a whole run of `kanident identify`, beside one that only imports torch.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

import httpx
import numpy as np
import pandas as pd
import psutil
from threadpoolctl import threadpool_limits

import kanident
from benchmarks import plants, scipy_search
from kanident.schema.result import Result
from tests.servers import Server

EXAMPLE = Path(__file__).parents[1] / "examples" / "step.csv"
WAIT = {"Prefer": "wait=120"}


def beside_scipy(http: httpx.Client, count: int, seed: int) -> None:
    rows = []
    for case in plants.mixed(count + 1, seed):
        body = case.body()
        start = time.perf_counter()
        job = http.post("/v1/jobs", json=body, headers=WAIT).json()
        middle = time.perf_counter()
        rival = scipy_search.identify(case.time, case.input, case.output)
        end = time.perf_counter()
        found = plants.detailed_of(Result.model_validate(job["result"]))
        rows.append((middle - start, end - middle, case.recovered(found), case.recovered(rival)))
    ours, theirs, we_recovered, they_recovered = np.array(rows[1:]).T  # the first warms both up
    for name, seconds, recovered in (("kanident", ours, we_recovered), ("SciPy", theirs, they_recovered)):
        times = f"median {1000 * np.median(seconds):.0f} ms, slowest {1000 * seconds.max():.0f} ms"
        print(f"{name + ':':10}{times}, {recovered.sum():.0f} of {count} recovered")
    print(f"ratio:    median {np.median(theirs / ours):.1f}, worst {(theirs / ours).min():.1f}")


class PeakMemory:
    """The most that a server's processes hold at one time, with the libraries that they share counted once."""

    def __init__(self, server: Server) -> None:
        self._api = psutil.Process(server.popen.pid)
        self._done = threading.Event()
        self._watcher = threading.Thread(target=self._watch)
        self.megabytes = 0.0

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._watcher.join()

    def _watch(self) -> None:
        processes = [self._api, *self._api.children(recursive=True)]
        shared = sum(process.memory_info().rss - process.memory_full_info().pss for process in processes)
        while not self._done.wait(0.01):
            held = sum(process.memory_info().rss for process in processes) - shared
            self.megabytes = max(self.megabytes, held / 2**20)


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def beside_pandas(server: Server, seed: int) -> None:
    def upload(content: bytes, case: plants.Case) -> float:
        began = time.perf_counter()
        job = server.http.post("/v1/jobs", content=content, headers=WAIT).json()
        seconds = time.perf_counter() - began
        assert case.recovered(plants.detailed_of(Result.model_validate(job["result"])))
        return seconds

    kinds = (("overdamped, delay", "step"), ("underdamped", "steps"), ("lead", "prbs")) * 2
    kanident.identify(EXAMPLE)
    for rows in (100_000, 1_000_000):
        seconds = []
        peak = 0.0
        for k, (family, test) in enumerate(kinds):
            case = plants.draw(family, [seed, k], test=test, rows=rows, noise=0.01)
            table = pd.DataFrame({"t": case.time, "u": case.input, "y": case.output})
            content = table.to_csv(index=False, float_format="%.9g").encode()
            served = upload(content, case)
            own = seconds_of(partial(kanident.identify, content))
            seconds.append((served, own, seconds_of(partial(pd.read_csv, io.BytesIO(content)))))
            with PeakMemory(server) as memory:  # watching takes a core, so this one is not timed
                upload(content, case)
            peak = max(peak, memory.megabytes)
        *ours, theirs = np.array(seconds).T
        for name, each in zip(("HTTP", "library"), ours, strict=True):
            times = f"median {np.median(each):.2f} s, pandas {np.median(theirs):.3f} s"
            ratios = each / theirs
            print(f"{rows} rows, {name}: {times}, ratio {np.median(ratios):.1f}; in turn {ratios.round(1).tolist()}")
        print(f"the service's processes together peaked at {peak:.0f} MB", flush=True)


def beside_torch() -> None:
    """An installed package has its bytecode, so that may be written. The first round does it."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    commands = [Path(sys.executable).with_name("kanident"), "identify", EXAMPLE], [sys.executable, "-c", "import torch"]
    run = partial(subprocess.run, env=environment, check=True, stdout=subprocess.DEVNULL)
    ours, theirs = np.array([[seconds_of(partial(run, command)) for command in commands] for _ in range(8)][1:]).T
    times = f"{np.median(ours):.2f} s, import torch {np.median(theirs):.2f} s"
    print(f"kanident identify: {times}, ratio {np.median(ours / theirs):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=52)
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server, threadpool_limits(1):
        beside_scipy(server.http, args.count, args.seed)
        beside_pandas(server, args.seed)
    beside_torch()


if __name__ == "__main__":
    main()
