"""Seeded records of nonlinear plants, each with a second input to judge a found equation on."""

import math
from dataclasses import dataclass, replace

import numpy as np
import sympy


@dataclass(frozen=True)
class Law:
    order: int
    rhs: str  # a, b and c are drawn near 1
    inputs: tuple[float, float]
    hold: float  # seconds at each level
    delay: float = 0.0
    start: float = 0.5


LAWS = {
    "tank": Law(1, "a*u - b*sqrt(Max(y, 0))", (0.4, 3), 12),
    "radiating_heater": Law(1, "a*u - 0.3*b*y - 0.2*c*y**4", (0.2, 4), 5),
    "drag": Law(1, "a*u - b*y*Abs(y)", (-3, 3), 5),
    "square_law_valve": Law(1, "a*u**2 - b*y", (0, 3), 5),
    "soft_saturation": Law(1, "2*a*tanh(c*u) - b*y", (-3, 3), 5),
    "duffing": Law(2, "a*u - 0.7*b*dy - y - 0.5*c*y**3", (-3, 3), 12),
    "pendulum": Law(2, "u - 2*b*dy - (3 + c)*sin(y)", (-3.4, 3.4), 8),
    "quadratic_damping": Law(2, "a*u - 0.2*dy - 0.6*b*dy*Abs(dy) - c*y", (-3, 3), 12),
    "position_dependent_damping": Law(2, "a*u - b*(0.3 + 0.4*y**2)*dy - c*y", (-2, 2), 12),
    "saturation": Law(1, "a*Min(Max(u, -1.4*c), 1.7) - b*y", (-3, 3), 5),
    "dead_zone": Law(2, "a*(u - Min(Max(u, -c), c)) - b*dy - y", (-3, 3), 12),
    "coulomb_friction": Law(2, "a*u - 0.5*b*dy - 0.3*c*sign(dy) - y", (-3, 3), 12),
    "motor_friction": Law(1, "a*u - b*y - 0.5*c*tanh(20*y)", (-3, 3), 5),
    "exponential_valve": Law(1, "0.2*a*exp(c*u) - b*y", (0, 3), 5),
    "diode": Law(1, "a*u - 0.3*b*(exp(c*y) - 1)", (0.2, 4), 5),
    "bilinear": Law(1, "a*u*(4 - y) - 0.5*b*y", (0.1, 1.5), 5),
    "outlet_valve": Law(1, "a - b*u*sqrt(Max(y, 0))", (0.5, 1.5), 15),
    "enzyme": Law(1, "a*u - 3*b*y/(c + y)", (0.2, 1.7), 10),
    "variable_spring": Law(2, "2*a - b*dy - c*u*y", (0.7, 3), 12),
    "end_stop": Law(2, "a*u - b*dy - y - 6*c*Max(y - 1, 0)", (-2, 4), 12),
    "servo": Law(2, "a*tanh(2*c*u) - b*dy", (-1.5, 1.5), 4),
    "delayed_valve": Law(1, "a*u**2 - b*y", (0, 3), 6, delay=0.83),
    "delayed_lags": Law(2, "2*a*sqrt(u) - 3*b*dy - 2*c*y", (0.1, 4), 8, delay=0.61),
    "odd_valve": Law(1, "a*(u + 0.5*sin(u**2/1.5)) - b*y", (0, 3), 5),
    "oven_in_celsius": Law(
        1, "2e-3*a*u - 1e-4*b*(y - 20) - 2e-13*c*((y + 273.15)**4 - 293.15**4)", (5, 95), 4 * 3600, start=400
    ),
    "level_in_percent": Law(1, "1e-3*a*(u - 12) - 9e-3*b*sqrt(Max(y + 5, 0))", (40, 90), 2 * 3600, start=40),
    "heat_exchanger": Law(1, "1e-4*a*u*(90 - y) - 3e-3*b*(y - 15)", (10, 90), 900, start=60),
    "pressure_in_pascal": Law(1, "400*a*(u - 12) - 0.02*b*(y - 101325)*Abs(y - 101325)", (4, 20), 0.6, start=101400),
    "flow_loop": Law(1, "(a*u**2 - y)/(0.03*b)", (0, 3), 12),
    "quick_lags": Law(2, "(a*u**2 - y - 0.3*b*dy)/(0.02*c)", (0, 3), 12),
}
CONDITIONS = ("steps", "sines", "random", "noisy", "coloured", "gaps", "uneven", "spikes", "short", "clean")
LEVELS = 12
ROWS = 1800
NOISE = 0.005


@dataclass(frozen=True)
class NonlinearRecord:
    name: str
    law: Law
    t: np.ndarray
    u: np.ndarray
    y: np.ndarray
    fresh_t: np.ndarray
    fresh_u: np.ndarray
    fresh_y: np.ndarray


def integrate(law: Law, t: np.ndarray, u: np.ndarray, start: float) -> np.ndarray:
    """Runge-Kutta on the SymPy text, with the input held between rows. It shares no code with kanident."""
    highest = sympy.lambdify(sympy.symbols("y dy u"), sympy.sympify(law.rhs), "math")
    steps = LEVELS * (3000 if "sign" in law.rhs else 300)  # friction chatters by about one step
    grid = np.union1d(np.r_[t, t[t + law.delay < t[-1]] + law.delay], np.linspace(t[0], t[-1], steps))
    held = u[np.maximum(np.searchsorted(t + law.delay, grid, side="right") - 1, 0)]

    def slope(x: complex, level: float) -> complex:  # y is the real part, and dy the imaginary
        top = highest(x.real, x.imag, level)
        return complex(top) if law.order == 1 else complex(x.imag, top)

    x = complex(start)
    y = [start]
    for h, level in zip(np.diff(grid).tolist(), held.tolist(), strict=False):
        k1 = slope(x, level)
        k2 = slope(x + h / 2 * k1, level)
        k3 = slope(x + h / 2 * k2, level)
        x += h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(x + h * k3, level))
        y.append(x.real)
    return np.array(y)[np.searchsorted(grid, t)]


def nonlinear_record(name: str, condition: str, seed: int, rows: int = ROWS) -> NonlinearRecord:
    """The fresh input is a staircase that stays inside the first input's range."""
    rng = np.random.default_rng([seed, list(LAWS).index(name), CONDITIONS.index(condition)])
    law = LAWS[name]
    law = replace(law, rhs=str(sympy.sympify(law.rhs).subs(dict(zip("abc", rng.uniform(0.85, 1.15, 3), strict=True)))))
    (low, high) = law.inputs
    duration = LEVELS * law.hold
    t, fresh_t = (np.linspace(0, duration, n, endpoint=False) for n in (200 if condition == "short" else rows, ROWS))
    if condition == "uneven":
        t = np.sort(np.r_[0, rng.uniform(0, duration, rows - 1)])
    u = low + (high - low) * _excitation(rng, condition, t / law.hold)
    fresh_u = low + (high - low) * (0.6 + 0.86 * (_excitation(rng, "steps", fresh_t / law.hold) - 0.6))
    rest = integrate(law, fresh_t, np.full(ROWS, fresh_u[0]), law.start)[-1]
    y = _measured(rng, condition, integrate(law, t, u, rest))
    return NonlinearRecord(
        f"{name}:{condition}", law, t, u, y, fresh_t, fresh_u, integrate(law, fresh_t, fresh_u, rest)
    )


def _excitation(rng: np.random.Generator, condition: str, holds: np.ndarray) -> np.ndarray:
    if condition == "sines":
        waves = sum(np.sin(w * holds + rng.uniform(0, 7)) / w**0.7 for w in (1.1, 2.3, 5.9, 13.7))
        return (waves - waves.min()) / np.ptp(waves)
    if condition == "random":
        return rng.permutation(np.linspace(0, 1, 3 * LEVELS))[(3 * holds + 1e-9).astype(int)]
    return np.r_[0.6, rng.permutation(np.linspace(0, 1, LEVELS - 1))][(holds + 1e-9).astype(int)]


def _measured(rng: np.random.Generator, condition: str, clean: np.ndarray) -> np.ndarray:
    count = len(clean)
    height = np.ptp(clean)
    noise = rng.normal(0, {"noisy": 4 * NOISE, "clean": 0}.get(condition, NOISE) * height, count)
    if condition == "coloured":
        noise = np.convolve(noise, 0.9 ** np.arange(100) * np.sqrt(1 - 0.81))[:count]
    y = clean + noise
    if condition == "gaps":
        y[rng.random(count) < 0.1] = np.nan
        y[count // 2 : count // 2 + count // 20] = np.nan
    if condition == "spikes":
        y[rng.choice(count, count // 100, replace=False)] += height * rng.uniform(0.3, 1.5, count // 100)
    return y


def fresh_fit(record: NonlinearRecord, order: int, rhs: str, delay: float) -> float:
    """How well an equation predicts the response to the fresh input, in percent."""
    law = replace(record.law, order=order, rhs=rhs, delay=delay)
    true = record.fresh_y
    try:
        y = integrate(law, record.fresh_t, record.fresh_u, true[0])
    except OverflowError, ValueError:
        return -np.inf
    return float(np.nan_to_num(100 * (1 - np.linalg.norm(y - true) / np.linalg.norm(true - true.mean())), nan=-np.inf))


# Plants that no equation of the search's form describes. Each gives the rates of its states, of which the last is
# measured, then the states' limits, the input's range, the seconds at each level and the drift's share of the output.
MISFITS = {
    "overflowing_tanks": (lambda x, u: (u - x[0] ** 0.5, 0.8 * (x[0] ** 0.5 - x[1] ** 0.5)), 6.5, (0.8, 3), 7, 0),
    "drifting_heater": (
        lambda x, u: (u - 0.3 * x[0] - 0.2 * x[0] ** 4, 2 * (x[0] - x[1]), 3 * (x[1] - x[2])),
        np.inf,
        (0.1, 4),
        4,
        0.03,
    ),
    "valve_and_tanks": (
        lambda x, u: (u - x[0], x[0] ** 2 - x[1] ** 0.5, x[1] ** 0.5 - 1.2 * x[2] ** 0.5),
        np.inf,
        (0.6, 1.6),
        9,
        0.01,
    ),
}


def misfit_record(name: str, seed: int, rows: int = 1000) -> tuple[np.ndarray, ...]:
    """Time, input and measured output, then a fresh input over the same range and its true output."""
    rng = np.random.default_rng([seed, len(name)])
    (rates, limit, (low, high), hold, drift) = MISFITS[name]
    t = np.linspace(0, LEVELS * hold, rows, endpoint=False)

    def response(u: np.ndarray) -> np.ndarray:
        x = np.ones(len(rates(np.ones(3), 0)))
        y = []
        for level in np.r_[np.full(rows, u[0]), u].repeat(2):  # from rest
            y.append(x[-1])
            x = np.clip(x + t[1] / 2 * np.array(rates(x, level)), 0, limit)
        return np.array(y[2 * rows :: 2])

    u, fresh_u = (low + (high - low) * _excitation(rng, "sines" if seed % 2 else "steps", t / hold) for _ in "ab")
    clean = response(u)
    wander = np.cumsum(rng.normal(size=rows))
    y = _measured(rng, "steps", clean) + drift * np.ptp(clean) * (wander - wander.mean()) / np.ptp(wander) * 2
    return t, u, y, fresh_u, response(fresh_u)


def servo_in_loop(flaw: str, seed: int) -> dict[str, np.ndarray]:
    """1.8/(s(0.06 s + 1)) under a P controller. Its flaw is a "dead_zone" or "friction" of 0.15 V, or "none"."""
    rng = np.random.default_rng(seed)
    period = 0.002
    set_point = np.repeat([0, 0.5, -0.3, 0.2, 0.8, 0, -0.6, 0.1, 0.15, 0], 500)
    measured = rng.normal(0, 0.0015, len(set_point))
    voltage = np.zeros(len(set_point))
    angle = speed = 0.0
    for k in range(len(set_point)):
        measured[k] += angle
        voltage[k] = drive = min(max(9.4 * float(set_point[k] - measured[k]), -10), 10)
        for _ in range(10):
            lost = math.copysign(0.15, speed) if flaw == "friction" and speed else min(max(drive, -0.15), 0.15)
            following = speed + (1.8 * (drive - lost * (flaw != "none")) - speed) / 0.06 * period / 10
            following = 0.0 if flaw == "friction" and following * speed < 0 else following
            angle += (speed + following) / 2 * period / 10
            speed = following
    return {"time": period * np.arange(len(set_point)), "set_point": set_point, "input": voltage, "output": measured}
