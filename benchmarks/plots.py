"""Times the plots, images and report over HTTP, and other requests while a report is rendered.

Run `python -m benchmarks.plots` from the repository's root.
"""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.servers import Server

ROWS = (200, 10_000, 1_000_000)
REQUESTS = ("plots", "plots/response.svg", "plots/response.png", "plots/network.png", "mathml", "export?format=report")
REPEATS = 5


def step_test(rows):
    time_axis = np.linspace(0, 100, rows)
    output = 2 - 2 * np.exp(-np.maximum(time_axis - 13, 0) / 10) + np.random.default_rng(rows).normal(0, 0.02, rows)
    lines = (f"{t:.5f},{t >= 10:d},{y:.4f}\n" for t, y in zip(time_axis.tolist(), output.tolist(), strict=True))
    return "t,u,y\n" + "".join(lines)


def timed(http, path):
    """Milliseconds and bytes."""
    start = time.perf_counter()
    size = len(http.get(path).raise_for_status().content)
    return 1000 * (time.perf_counter() - start), size


def delays_while_rendering(http, job):
    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(timed, http, f"{job}/export?format=report")
        delays = []
        while not report.done():
            delays.append(timed(http, "/healthz")[0])
            time.sleep(0.005)
    return report.result()[0], delays


def main():
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        for rows in ROWS:
            answer = server.http.post("/v1/jobs", content=step_test(rows), headers={"Prefer": "wait=100"})
            job = answer.raise_for_status().headers["Location"]
            if rows == ROWS[0]:
                first, _ = timed(server.http, f"{job}/plots/bode.svg")
                print(f"first image, with the renderer's start: {first:.0f} ms")
            for request in REQUESTS:
                times, sizes = zip(*(timed(server.http, f"{job}/{request}") for _ in range(REPEATS)), strict=True)
                print(f"{rows:>9,} rows  {request:<22}{statistics.median(times):7.0f} ms {sizes[0] / 1000:7.0f} kB")
        report, delays = delays_while_rendering(server.http, job)
        print(f"/healthz in a report of {report:.0f} ms: median {np.median(delays):.1f} ms, worst {max(delays):.1f} ms")


if __name__ == "__main__":
    main()
