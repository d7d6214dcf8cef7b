"""What an engineer would write instead: SciPy least squares on each structure, from several starts, chosen by BIC."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, signal

from kanident.schema.arrays import Floats
from kanident.systems.plant import Plant

Build = Callable[[Floats], tuple[list[float], list[float]]]


def _mode(period: float, damping: float) -> list[float]:
    return [period**2, 2 * damping * period, 1]


# The number of shape parameters, and the numerator and denominator that they give.
STRUCTURES: list[tuple[int, Build]] = [
    (1, lambda p: ([1], [p[0], 1])),
    (2, lambda p: ([1], _mode(*p))),
    (3, lambda p: ([np.log(p[2]) * p[0], 1], _mode(*p[:2]))),
    (1, lambda p: ([1], [p[0], 1, 1e-6])),
    (3, lambda p: ([1], list(np.polymul(_mode(*p[:2]), [p[2], 1])))),
    (4, lambda p: ([1], list(np.polymul(_mode(*p[:2]), _mode(*p[2:]))))),
]
TIME_SCALES = (0.01, 0.05, 0.25)


def _step(numerator: list[float], denominator: list[float], t: Floats) -> Floats:
    poles = np.append(np.roots(denominator), 0)
    gaps = poles[:, None] - poles + np.eye(len(poles))
    residues = np.polyval(numerator, poles) / gaps.prod(axis=1) / denominator[0]
    return (np.exp(np.outer(np.maximum(t, 0), poles)) @ residues).real


def identify(time: Floats, held: Floats, output: Floats) -> Plant:
    """For evenly sampled records."""
    span = time[-1] - time[0]
    height = np.ptp(output)
    moves = np.diff(held, prepend=held[0])
    t = (time - time[0]) / span
    y = (output - output.mean()) / height
    changes = np.flatnonzero(moves)

    def fit(x: Floats, count: int, build: Build) -> tuple[Floats, Plant]:
        numerator, denominator = build(np.exp(np.clip(x[:count], -15, 15)))
        delay = abs(x[count]) if len(x) > count else 0.0
        if len(changes) <= 4:
            response = sum(moves[k] * _step(numerator, denominator, t - t[k] - delay) for k in changes)
        else:
            response = signal.fftconvolve(moves, _step(numerator, denominator, t - delay))[: len(t)]
        centred = np.nan_to_num(response - np.mean(response))
        gain = centred @ y / (centred @ centred + 1e-300)
        return gain * centred - y, Plant(tuple(gain * c for c in numerator), tuple(denominator), delay)

    scored = []
    for count, build in STRUCTURES:
        for delayed in (False, True):
            for scale in TIME_SCALES:
                start = [*np.log([scale, 0.6, scale / 3, 0.4][:count]), *[scale / 2] * delayed]
                with np.errstate(all="ignore"):
                    x = optimize.least_squares(
                        lambda x, *a: fit(x, *a)[0], start, method="lm", max_nfev=200, args=(count, build)
                    ).x
                    error, plant = fit(x, count, build)
                scored.append((len(t) * np.log(np.mean(error**2) + 1e-16) + len(x) * np.log(len(t)), plant))
    best = min(scored, key=lambda pair: np.nan_to_num(pair[0], nan=np.inf))[1]
    denominator = best.denominator if best.denominator[-1] == 1 else (*best.denominator[:-1], 0)
    above, below = (np.array(p) * span ** np.arange(len(p))[::-1] for p in (best.numerator, denominator))
    return Plant(tuple(above * height), tuple(below), best.delay * span)
