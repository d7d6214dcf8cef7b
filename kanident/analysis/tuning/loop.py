"""Stability and margins of a feedback loop, with its dead time exact."""

from collections.abc import Callable
from math import pi

import numpy as np

from kanident.schema.arrays import Floats
from kanident.schema.result import FrequencyError
from kanident.schema.tuning import Gains, Robustness
from kanident.systems.plant import Plant

# Frequencies 1.5 % apart bracket each crossover, which is then refined.
POINTS_PER_DECADE = 150
# This far beyond its corner frequencies, a loop follows its asymptotes.
CORNER_CLEARANCE = 1000
# At low frequencies where the loop's gain is above this, only its sign matters, which the gain's interval settles.
HIGH_GAIN = 3.0
CHORD_STEPS = 5  # each gains about two digits


def open_loop(plant: Plant, gains: Gains, filter_time: float = 0.0) -> Plant:
    """The plant times kp (1 + 1/(ti s) + td s/(filter_time s + 1))."""
    lag = filter_time if gains.td else 0.0
    numerator = gains.kp * np.array([gains.ti * (gains.td + lag), gains.ti + lag, 1.0])
    return Plant(
        tuple(np.trim_zeros(np.convolve(numerator, plant.numerator), "f")),
        tuple(np.trim_zeros(np.convolve([gains.ti * lag, gains.ti, 0.0], plant.denominator), "f")),
        plant.delay,
    )


def robustness(loop: Plant, error: FrequencyError | None = None) -> Robustness | None:
    """None where the closed loop is unstable.

    The open loop has no unstable pole, and integral action of the right sign.
    """
    omega = _frequencies(loop)
    crossovers = _gain_crossovers(loop, omega)
    if not _stable(loop, crossovers):
        return None
    reversals = _phase_crossovers(loop, omega)
    sizes = np.abs(loop.frequency_response(reversals))
    reversal = np.where(sizes < 1, sizes, 0).argmax() if (sizes < 1).any() else None
    spare = (_phase(loop, crossovers) + pi) % (2 * pi)  # the lag that would turn each crossover to -1
    angles = np.minimum(spare, 2 * pi - spare)
    omega = np.union1d(omega, reversals)
    peak = _sensitivity_peak(loop, omega)
    return Robustness(
        gain_margin=None if reversal is None else 1 / sizes[reversal],
        phase_crossover=None if reversal is None else reversals[reversal],
        phase_margin=np.degrees(angles.min()) if len(angles) else None,
        gain_crossover=crossovers[angles.argmin()] if len(angles) else None,
        delay_margin=0.0 if _final_size(loop) >= 1 else (spare / crossovers).min(),
        ms=peak,
        ms_worst=_worst_peak(loop, omega, error, peak) if error else None,
    )


def _frequencies(loop: Plant) -> Floats:
    """A logarithmic grid past every corner and crossover, with further points across each resonance."""
    roots = np.concatenate([loop.poles, loop.zeros])
    integrators = int((loop.poles == 0).sum())
    corners = [
        *np.abs(roots[roots != 0]),
        abs(loop.numerator[-1] / loop.denominator[-1 - integrators]) ** (1 / integrators),
    ]
    if excess := len(loop.poles) - len(loop.zeros):
        corners.append(abs(loop.numerator[0] / loop.denominator[0]) ** (1 / excess))
    if loop.delay:
        corners.append(1 / loop.delay)
    low = min(corners) / CORNER_CLEARANCE
    high = max(corners) * CORNER_CLEARANCE
    grid = np.geomspace(low, high, int(POINTS_PER_DECADE * np.log10(high / low)))
    peaks = [root.imag + root.real * np.linspace(-6, 6, 49) for root in roots[roots.imag > 0]]
    omega = np.unique(np.concatenate([grid, *peaks]))
    return np.asarray(omega[omega >= low], float)


def _phase(loop: Plant, omega: Floats) -> Floats:
    """Continuous from the integrators' share at frequency 0, as each factor 1 - s/root keeps to a half plane."""
    zeros, poles = (roots[roots != 0] for roots in (loop.zeros, loop.poles))
    s = 1j * omega[:, None]
    turned = np.angle(1 - s / zeros).sum(axis=1) - np.angle(1 - s / poles).sum(axis=1)
    return np.asarray(turned - (len(loop.poles) - len(poles)) * pi / 2 - loop.delay * omega)


def _final_size(loop: Plant) -> float:
    """The loop's gain at infinite frequency."""
    excess = len(loop.denominator) - len(loop.numerator)
    return 0.0 if excess > 0 else np.inf if excess < 0 else abs(loop.numerator[0] / loop.denominator[0])


def _gain_crossovers(loop: Plant, omega: Floats) -> Floats:
    def size(at: Floats) -> Floats:
        return np.abs(loop.frequency_response(at))

    brackets = np.flatnonzero(np.diff(size(omega) > 1))
    return _solve(size, np.ones(len(brackets)), omega[brackets], omega[brackets + 1])


def _solve(function: Callable[[Floats], Floats], target: Floats, low: Floats, high: Floats) -> Floats:
    """Where the function meets each target. Within an interval of the grid its chord serves as its derivative."""
    slope = (function(high) - function(low)) / (high - low)
    at = low
    for _ in range(CHORD_STEPS):
        at = np.clip(at + (target - function(at)) / slope, low, high)
    return at


def _turns(loop: Plant, omega: Floats) -> Floats:
    """Changes by one whenever the loop passes the negative real axis."""
    return np.floor((_phase(loop, omega) + pi) / (2 * pi))


def _phase_crossovers(loop: Plant, omega: Floats) -> Floats:
    """One in each interval of the grid that has any. Where there are more, the gain is nearly the same at each."""
    turns = _turns(loop, omega)
    brackets = np.flatnonzero(np.diff(turns))
    target = np.maximum(turns[brackets], turns[brackets + 1]) * 2 * pi - pi
    return _solve(lambda at: _phase(loop, at), target, omega[brackets], omega[brackets + 1])


def _stable(loop: Plant, crossovers: Floats) -> bool:
    """Nyquist's criterion: outside the unit circle, the loop passes the negative axis as often one way as the other."""
    if not loop.delay:
        return bool((np.roots(np.polyadd(loop.numerator, loop.denominator)).real < 0).all())
    if _final_size(loop) >= 1 or not len(crossovers) % 2:  # it ends outside the circle, or on it to rounding
        return False
    turns = _turns(loop, crossovers)  # the loop enters the circle at the even ones and leaves it at the odd ones
    return bool(turns[::2].sum() == turns[1::2].sum())


def _worst_peak(loop: Plant, omega: Floats, error: FrequencyError, peak: float) -> float | None:
    """The allowed loops fill a disc around each point of the Nyquist curve. None where a disc holds -1."""
    values = loop.frequency_response(omega)
    radii = np.abs(values) * np.interp(np.log(omega), np.log(error.frequency), error.relative_error)
    shown = np.logical_or.accumulate(np.abs(values) < HIGH_GAIN)
    closest = float((np.abs(1 + values) - radii)[shown].min(initial=np.inf))
    return max(1 / closest, peak) if closest > 0 else None


def _sensitivity_peak(loop: Plant, omega: Floats) -> float:
    peak = 0.0
    for _ in range(3):  # each round looks closer at the highest point
        sensitivity = 1 / np.abs(1 + loop.frequency_response(omega))
        best = int(sensitivity.argmax())
        peak = max(peak, float(sensitivity[best]))
        omega = np.linspace(omega[max(best - 1, 0)], omega[min(best + 1, len(omega) - 1)], 65)
    return peak
