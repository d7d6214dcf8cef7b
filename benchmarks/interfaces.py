"""Times each feature through HTTP, the client, the command line and the library, and prints Markdown tables.

    python -m benchmarks.interfaces [--rows 200 10000 1000000] [--repeats 5]

Each figure is the median of the repeats, after one call to warm up. The command line's figures are of whole runs,
which start Python and identify the file as well.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import orjson

import kanident
from kanident.systems.plant import Plant
from tests.servers import KANIDENT, Server

INTERFACES = ("HTTP", "client", "library", "command line, service", "command line, alone")
EXPORTS = ("python", "matlab", "discrete", "pykan", "report")
PLANT = Plant((-1.7,), (96.0, 28.0, 1.0), 3.3)
BUDGET_SECONDS = 5  # a slow call is repeated only while this lasts


def milliseconds(call, repeats, warm=True):
    if warm:
        call()
    times = []
    while len(times) < repeats and sum(times) < BUDGET_SECONDS:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    median = 1000 * statistics.median(times)
    return f"{median:,.0f}" if median >= 10 else f"{median:.1f}"


def make_record(rows, path):
    times = np.linspace(0, 200, rows)
    arrays = {"time": times, "input": np.where(times < 20, 40.0, 45.0)}
    clean = 80 + PLANT.respond(times, times, np.diff(arrays["input"], prepend=40.0))
    arrays["output"] = clean + np.random.default_rng(rows).normal(0, 0.05, rows)
    np.savetxt(path, np.column_stack(list(arrays.values())), "%.9g", ",", header="t,u,y", comments="")
    return arrays


def over_http(http, path, arrays):
    def ask(method, route, **arguments):
        return lambda: http.request(method, route, **arguments).raise_for_status()

    def as_json(*names):
        return orjson.dumps({name: arrays[name] for name in names}, option=orjson.OPT_SERIALIZE_NUMPY)

    wait = {"Prefer": "wait=120"}
    identify = ask("POST", "/v1/jobs", content=path.read_bytes(), headers=wait)
    job = identify().headers["Location"]
    return {
        "identify a file": identify,
        "identify arrays": ask("POST", "/v1/jobs", content=as_json(*arrays), headers=wait),
        "plots": ask("GET", f"{job}/plots"),
        "render a PNG": ask("GET", f"{job}/plots/response.png"),
        **{f"export {name}": ask("GET", f"{job}/export?format={name}") for name in EXPORTS},
        "tuning": ask("GET", f"{job}/tuning?controller=pid"),
        "simulate": ask("POST", f"{job}/simulate", content=as_json("time", "input")),
        "validate": ask("POST", f"{job}/validate", content=path.read_bytes()),
    }


def in_python(runner, path, arrays):
    result = runner.identify(path)
    return {
        "identify a file": partial(runner.identify, path),
        "identify arrays": partial(runner.identify, **arrays),
        "plots": result.plots,
        "render a PNG": lambda: result.plot().render("png"),
        **{f"export {name}": partial(result.export, name) for name in EXPORTS},
        "tuning": partial(result.tune, controller="pid"),
        "simulate": partial(result.simulate, arrays["time"], arrays["input"]),
        "validate": partial(result.validate, path),
    }


def command(*words):
    return partial(subprocess.run, list(map(str, words)), check=True, capture_output=True)


def on_the_command_line(path, *where):
    run = partial(command, KANIDENT, "identify", path, "--out", path.parent / "out", *where)
    return {
        "identify a file": run(),
        "plots": run("--plots", "--plot-format=json"),
        "export matlab": run("--export=matlab"),
        "export report": run("--export=report"),
        "tuning": run("--tune=simc", "--controller=pid"),
    }


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(*names):
    print()
    print_row(*names)
    print_row("---", *["---:"] * (len(names) - 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 10_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        with Server(folder) as server, kanident.Client(server.url) as client:
            print_head("Start-up", "ms")
            print_row("`kanident serve`, until ready", f"{1000 * (time.perf_counter() - began):,.0f}")
            for code in "pass", "import kanident", "import kanident; kanident.Client()", "import kanident.pipeline":
                print_row(f"`python -c '{code}'`", milliseconds(command(sys.executable, "-c", code), args.repeats))
            print_row("`kanident identify --help`", milliseconds(command(KANIDENT, "identify", "-h"), args.repeats))

            print_head("Feature, in ms", "rows", *INTERFACES)
            for rows in args.rows:
                path = Path(folder) / f"{rows}.csv"
                arrays = make_record(rows, path)
                warmed = [
                    over_http(server.http, path, arrays),
                    *(in_python(r, path, arrays) for r in (client, kanident)),
                ]
                cold = [on_the_command_line(path, "--url", server.url), on_the_command_line(path)]
                for feature in warmed[0]:
                    cells = [milliseconds(calls[feature], args.repeats) for calls in warmed]
                    cells += [milliseconds(c[feature], args.repeats, False) if feature in c else "" for c in cold]
                    print_row(feature, f"{rows:,}", *cells)


if __name__ == "__main__":
    main()
