"""Upload to result through a real server: beside a multi-start SciPy search, and beside pandas on long files."""

import argparse
import io
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
from threadpoolctl import threadpool_limits

from benchmarks import plants, scipy_search
from kanident.schema.result import Result
from tests.servers import Server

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


def beside_pandas(server: Server, seed: int) -> None:
    kinds = (("overdamped, delay", "step"), ("underdamped", "steps"), ("lead", "prbs")) * 2
    for rows in (100_000, 1_000_000):
        ours = []
        theirs = []
        for k, (family, test) in enumerate(kinds):
            case = plants.draw(family, [seed, k], test=test, rows=rows, noise=0.01)
            content = (
                pd.DataFrame({"t": case.time, "u": case.input, "y": case.output})
                .to_csv(index=False, float_format="%.9g")
                .encode()
            )
            start = time.perf_counter()
            job = server.http.post("/v1/jobs", content=content, headers=WAIT).json()
            middle = time.perf_counter()
            pd.read_csv(io.BytesIO(content))
            ours.append(middle - start)
            theirs.append(time.perf_counter() - middle)
            assert case.recovered(plants.detailed_of(Result.model_validate(job["result"])))
        ratios = np.divide(ours, theirs)
        times = f"median {np.median(ours):.2f} s, pandas {np.median(theirs):.3f} s"
        print(f"{rows} rows: {times}, ratio {np.median(ratios):.1f}; in turn {np.round(ratios, 1).tolist()}")
    api = psutil.Process(server.popen.pid)
    peaks = [_peak_megabytes(process) for process in (api, *api.children(recursive=True))]
    print(f"peak resident memory: {sum(peaks):.0f} MB in all; by process, the API first, {np.round(peaks).tolist()}")


def _peak_megabytes(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=52)
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server, threadpool_limits(1):
        beside_scipy(server.http, args.count, args.seed)
        beside_pandas(server, args.seed)


if __name__ == "__main__":
    main()
