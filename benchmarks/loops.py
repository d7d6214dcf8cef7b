"""Logs of control loops: how well they fix the plant, and what a week of them costs.

python -m benchmarks.loops [accuracy] [wide] [long]
"""

import io
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numba import njit
from scipy import signal

import kanident
from kanident.schema.arrays import Floats
from kanident.systems.paths import plant_of
from kanident.systems.plant import Plant

WEEK = 7 * 86_400
RECORDS = 20  # of each kind


@dataclass(frozen=True)
class Rig:
    """A sampled PID around a plant, in deviations from its operating point."""

    plant: Plant
    kp: float
    ti: float
    td: float = 0.0
    period: float = 1.0
    load: float = 0.0  # its standard deviation, at the plant's input
    load_memory: float = 500.0  # rows
    noise: float = 0.03
    quantum: float = 0.0  # of the sensor
    limit: float = np.inf  # of the input, either way
    sensor_lag: float = 0.0  # rows over which the noise is smoothed

    def run(self, set_point: Floats, seed: int = 0, manual: Floats | None = None, upset: Floats | float = 0.0) -> Log:
        """Where `manual` is a number, it is the input. `upset` is a further load."""
        rng = np.random.default_rng(seed)
        rows = len(set_point)
        load = self.load * _smooth(rng, rows, self.load_memory)
        noise = self.noise * _smooth(rng, rows, self.sensor_lag)
        late = int(self.plant.delay / self.period)
        denominator = np.poly(np.exp(self.plant.poles * self.period)).real
        steps = self.plant.step((late + np.arange(len(denominator) + 1)) * self.period)
        numerator = np.convolve(denominator, np.diff(steps, prepend=0))[: len(steps)]
        manual = np.full(rows, np.nan) if manual is None else manual
        gains = self.kp, self.kp * self.period / self.ti, self.kp * self.td / self.period
        sources = np.array([set_point, load - load[0] + upset, noise, manual], float)
        u, y = _close(np.append(np.zeros(late), numerator), denominator, gains, self.limit, self.quantum, sources)
        return Log(self.period * np.arange(rows), set_point, y, u, np.isnan(manual))

    def error(self, found: Plant) -> float:
        """The worst relative error of the frequency response, from half to twice this loop's crossover."""
        omega = np.geomspace(1e-4, 3, 500) / self.period
        s = 1j * omega
        true = self.plant.frequency_response(omega)
        crossover = omega[np.abs(true * self.kp * (1 + 1 / (self.ti * s) + self.td * s)) > 1][-1]
        band = (omega > crossover / 2) & (omega < 2 * crossover)
        return float(np.abs(found.frequency_response(omega) / true - 1)[band].max())


@dataclass(frozen=True)
class Log:
    time: Floats
    set_point: Floats
    output: Floats
    input: Floats
    automatic: Floats

    def table(self, *left_out: str) -> pd.DataFrame:
        columns = {"Time (s)": self.time, "SP": self.set_point + 70, "PV": self.output + 70, "OP": self.input + 45}
        if not self.automatic.all():
            columns["MODE"] = np.where(self.automatic, "AUTO", "MAN")
        return pd.DataFrame(columns).drop(columns=list(left_out))


def _smooth(rng: np.random.Generator, rows: int, memory: float) -> Floats:
    pole = np.exp(-1 / memory) if memory else 0.0
    return np.asarray(signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(rows)))


@njit(cache=True)
def _close(
    numerator: Floats,
    denominator: Floats,
    gains: tuple[float, float, float],
    limit: float,
    quantum: float,
    sources: Floats,
) -> tuple[Floats, Floats]:
    set_point, load, noise, manual = sources
    kp, ki, kd = gains
    u, y, exact = np.zeros((3, len(load)))
    integral = rate = 0.0
    for k in range(1, len(load)):
        for j in range(1, min(k + 1, len(numerator))):
            exact[k] += numerator[j] * (u[k - j] + load[k - j])
        for j in range(1, min(k + 1, len(denominator))):
            exact[k] -= denominator[j] * exact[k - j]
        y[k] = np.round((exact[k] + noise[k]) / quantum) * quantum if quantum else exact[k] + noise[k]
        error = set_point[k] - y[k]
        rate += (y[k] - y[k - 1] - rate) / (1 + kd / kp / 10)
        wanted = kp * error + integral + ki * error - kd * rate
        u[k] = min(max(wanted, -limit), limit) if np.isnan(manual[k]) else manual[k]
        integral += ki * error * (u[k] == wanted) if np.isnan(manual[k]) else u[k] - wanted + ki * error
    return u, y


def moves(*levels: float, hold: int = 500) -> Floats:
    return np.repeat([0.0, *levels], hold)


HEATER = Rig(Plant((1.5,), (1800.0, 135.0, 1.0), 20.0), 1.2, 120.0, period=2.0, load=0.3)
LEVEL = Rig(Plant((0.02,), (1.0, 0.0), 8.0), 2.0, 100.0, load=0.2)
REACTOR = Rig(Plant((-0.5,), (-0.5, 1.0), 0.02), 8.0, 1.5, period=0.01, load=0.3)
MAGNET = Rig(Plant((-2500 / 900,), (-1 / 900, 0.0, 1.0), 0.001), 1.5, 0.3, 0.02, period=0.001, load=0.1, noise=0.01)
CART = Rig(Plant((4.0,), (1.0, 0.0, 0.0), 0.02), 3.0, 4.0, 0.5, period=0.01, load=0.1, noise=0.01)
RIGS = {
    "Two lags": HEATER,
    "Two lags, rounded sensor and a limit": replace(HEATER, quantum=0.25, limit=4.0),
    "Two lags, filtered noise, PID": replace(HEATER, sensor_lag=4.0, td=15.0),
    "Integrator": LEVEL,
    "1/(s − 2)": REACTOR,
    "2500/(s² − 900)": MAGNET,
    "Double integrator": CART,
}


def accuracy() -> None:
    print("| Plant | Set point logged | Median error | Worst | Within the stated bound | Right poles |")
    print("|---|---|--:|--:|--:|--:|")
    for name, rig in RIGS.items():
        for left_out in ((), ("SP",)):
            errors, covered, right = [], 0, 0
            for seed in range(RECORDS):
                model = kanident.identify(rig.run(moves(3, 0, -2, 1), seed).table(*left_out)).models[0]
                found = plant_of(model)
                errors.append(rig.error(found))
                covered += bool(model.frequency_error and errors[-1] <= model.frequency_error.in_loop_band)
                right += _kind(found) == _kind(rig.plant)
            figures = f"{np.median(errors):.0%} | {max(errors):.0%} | {covered} of {RECORDS} | {right} of {RECORDS}"
            print(f"| {name} | {'no' if left_out else 'yes'} | {figures} |", flush=True)


def _kind(plant: Plant) -> tuple[int, int]:
    return int((plant.poles.real > 0).sum()), plant.integrators


def week(form: str) -> None:
    """Three tags at one row a second. The long form has a row for each tag and time."""
    rig = replace(HEATER, period=1.0, load_memory=3000.0)
    rng = np.random.default_rng(0)
    set_point = np.repeat(np.append(0, rng.uniform(-4, 4, 13)), WEEK // 14)
    log = rig.run(set_point)
    stamps = (np.datetime64("2026-05-04T00:00:00") + log.time.astype("m8[s]")).astype("S19")
    tags = log.table("Time (s)").to_dict("series")
    if form == "wide":
        rows = zip(stamps, *tags.values(), strict=True)
        week_file = _joined(b"Timestamp,SP,PV,OP\n", (b"%s,%.3f,%.3f,%.3f\n" % row for row in rows))
    else:
        triples = ((tag.encode(), *pair) for tag in tags for pair in zip(stamps, tags[tag], strict=True))
        week_file = _joined(b"Tag,Timestamp,Value\n", (b"TIC1.%s,%s,%.3f\n" % row for row in triples))
    del log, stamps, tags
    step = (np.arange(300) >= 30) * 1.0
    output = Plant((2.0,), (30.0, 1.0), 5.0).step(np.arange(300.0) - 30) + rng.normal(0, 0.01, 300)
    small_file = pd.DataFrame({"time": np.arange(300), "u": step, "y": output}).to_csv(index=False).encode()
    small = _median_seconds(lambda: kanident.identify(small_file), 21)
    large = _median_seconds(lambda: kanident.identify(week_file), 3)
    error = rig.error(plant_of(kanident.identify(week_file).models[0]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"A week, {form}, of {len(week_file) / 2**20:.0f} MB: {large:.2f} s, or {large / small:.0f} small jobs.")
    print(f"The process peaked at {peak:.0f} MB, and the plant is {error:.1%} off.", flush=True)


def _joined(header: bytes, lines: Iterable[bytes]) -> bytes:
    file = io.BytesIO()
    file.write(header)
    file.writelines(lines)
    return file.getvalue()


def _median_seconds(job: Callable[[], object], count: int) -> float:
    job()
    seconds = []
    for _ in range(count):
        began = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds))


if __name__ == "__main__":
    parts = sys.argv[1:] or ["wide", "long", "accuracy"]
    if len(parts) > 1:  # each in a process of its own, whose peak memory is then that part's
        for part in parts:
            subprocess.run([sys.executable, "-m", "benchmarks.loops", part], check=True)
    elif parts == ["accuracy"]:
        accuracy()
    else:
        week(parts[0])
