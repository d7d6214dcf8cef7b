"""The structures one change away from a fitted candidate, each started from its modes."""

import cmath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum

from kanident.estimation.scaling import ScaledExperiment
from kanident.schema.options import MAX_POLES
from kanident.structures.linear.candidates import ABSENT, Candidate, Path, slowest_first
from kanident.structures.linear.constraints import resized
from kanident.structures.linear.modes import StepCurve

LONG_LEAD_IN = 0.1  # of the record


class Reach(IntEnum):
    SIMPLER = 0  # the candidate is exact
    NEAR = 1  # it leaves only noise
    FAR = 2  # it leaves more, so long shots are worth their time


def neighbours(
    candidate: Candidate,
    series: ScaledExperiment,
    curves: Sequence[StepCurve],
    reach: Reach,
    ringing: Sequence[complex],
) -> Iterator[Candidate]:
    if candidate.transient or not _rested(series, curves):
        yield Candidate(candidate.paths, not candidate.transient)
    for j, (path, curve) in enumerate(zip(candidate.paths, curves, strict=True)):
        wait = series.drives[j].wait
        if path.zeros < 0:
            changes = curve.starts()[:4]
        else:
            changes = [*_simpler(path, wait), *_traded(path, wait), *_equal_lags(path)]
            changes += _richer(path, curve, wait) if reach >= Reach.NEAR else ()
            changes += _long_shots(path, curve, ringing) if reach == Reach.FAR else ()
        for changed in changes:
            changed = replace(changed, lags=slowest_first(changed.lags))
            paths = (*candidate.paths[:j], changed, *candidate.paths[j + 1 :])
            yield Candidate(paths, candidate.transient)
            if candidate.transient and changed.structure.size < path.structure.size:
                yield Candidate(paths)


def _rested(series: ScaledExperiment, curves: Sequence[StepCurve]) -> bool:
    """Whether the output kept still before the first move for long enough that a transient would have shown."""
    slowest = max(abs(curve.first_order().lags[0]) for curve in curves)
    long_enough = series.lead_in >= 10 and series.time[series.lead_in - 1] > min(slowest / 2, LONG_LEAD_IN)
    return bool(long_enough) and not series.moves_before_input


def _equal_lags(path: Path) -> Iterator[Path]:
    """Descent towards a repeated pole is very slow, so one is proposed outright, with the same mean residence time.
    Its lags sit on a small circle, where they differ from equal ones by only 1e-10."""
    count = len(path.lags)
    if (
        count >= 3
        and not path.integrator
        and abs(path.lags[count // 2] / path.lags[count // 2 - 1] - 1) < 0.7
        and path.numerator[0]
    ):
        total = sum(path.lags).real + (path.delay or 0) - sum(path.numerator[1:2]) / path.numerator[0]
        for order in (
            range(max(3, count - max(path.zeros, 1)), min(count + path.zeros, MAX_POLES) + 1) if total > 0 else ()
        ):
            upper = [
                total / order * (1 + 1e-10 ** (1 / order) * cmath.exp(2j * cmath.pi * k / order))
                for k in range(order // 2 + 1)
            ]
            yield Path(
                tuple(
                    z
                    for lag in upper
                    for z in ((lag, lag.conjugate()) if lag.imag > 1e-9 * total else (complex(lag.real),))
                )
            )


def _without(path: Path, k: int) -> tuple[complex, ...]:
    """The lags less one. Of a pair, a real lag stays."""
    lag = path.lags[k]
    if not lag.imag:
        return path.lags[:k] + path.lags[k:][1:]
    return (
        *(other for other in path.lags if other not in (lag, lag.conjugate())),
        complex(max(2 * lag.real, abs(lag))),
    )


def _simpler(path: Path, wait: float) -> Iterator[Path]:
    count = len(path.lags)
    if count <= 1:
        yield ABSENT
    if path.delay is not None:
        yield replace(path, delay=None)
    if path.zeros:
        yield replace(path, zeros=path.zeros - 1)
        if path.integrator:
            yield replace(path, zeros=path.zeros - 1, integrator=False)
        yield replace(path, zeros=0)
    if count:
        fastest = path.lags[-1]
        yield replace(path, lags=_without(path, -1), delay=None if path.delay is None else path.delay + fastest.real)
    slow = tuple(lag for lag in path.lags if abs(lag) > abs(path.lags[0]) / 10)
    if len(slow) < count - 1:
        yield replace(path, lags=slow, delay=(path.delay or wait) + sum(path.lags[len(slow) :]).real)
    for k, lag in enumerate(path.lags):
        # Any mode may be the one that a zero cancels, or that only fits noise.
        if lag.imag > 0 and count > 2:
            yield replace(path, lags=path.lags[:k] + path.lags[k + 2 :], zeros=max(path.zeros - 2, 0))
        elif lag.imag >= 0 and path.zeros:
            yield replace(path, lags=_without(path, k), zeros=path.zeros - 1)
    if count and not path.integrator and abs(path.lags[0]) > 0.3:
        yield replace(path, lags=_without(path, 0), integrator=True)


def _traded(path: Path, wait: float) -> Iterator[Path]:
    """Dead time, a fast lag and a right-half-plane zero all hold a response back."""
    if path.delay is not None:
        held = max(path.delay - wait, 1e-6)
        yield replace(path, lags=(*path.lags, complex(held)), delay=None)
        yield replace(path, zeros=path.zeros + 1, delay=None)
    elif path.lags:
        yield replace(path, lags=_without(path, -1), delay=wait + path.lags[-1].real)


def _richer(path: Path, curve: StepCurve, wait: float) -> Iterator[Path]:
    fastest = abs(path.lags[-1]) if path.lags else path.delay or float(curve.lags[2])
    if path.delay is None:
        yield replace(path, lags=(*path.lags, complex(fastest / 7)))
        yield replace(path, delay=wait + fastest / 7)
    else:
        lag = max(min(path.delay / 2, 0.6 * fastest), fastest / 100)
        yield replace(path, lags=(*path.lags, complex(lag)), delay=max(path.delay - 0.7 * lag, 0.0))
    yield replace(path, zeros=path.zeros + 1)
    if path.integrator:
        yield replace(path, lags=(2 + 0j, *path.lags), integrator=False)
    elif path.lags:
        yield replace(path, lags=(complex(min(4 * abs(path.lags[0]), 2.1)), *path.lags), zeros=path.zeros + 1)


def _long_shots(path: Path, curve: StepCurve, ringing: Sequence[complex]) -> Iterator[Path]:
    count = len(path.lags)
    if path.lags:
        yield replace(path, lags=(*path.lags, complex(abs(path.lags[-1]) / 5)), zeros=path.zeros + 1)
        yield replace(path, lags=(*path.lags, complex(min(0.3, 40 * abs(path.lags[0])))), zeros=path.zeros + 1)
    if not path.integrator:
        yield replace(path, integrator=True, zeros=path.zeros + 1)
    if path.delay is None and curve.onset:
        yield replace(path, delay=curve.onset)
    if path.delay and path.lags:  # an inverse response hides in dead time, and the error has a minimum there too
        lags = resized(path.lags, max(count, 2), 0.0)
        for delay in (curve.departure, 0.7 * path.delay, max(path.delay - 0.7 * abs(lags[0]), 0.0)):
            yield replace(path, lags=lags, zeros=min(path.zeros + 1, len(lags) - 1), delay=delay)
    if path.structure.size >= 4 and not path.integrator:  # many poles and zeros may be standing in for dead time
        simple = StepCurve(curve.lags, path.plant().step(curve.lags)).first_order()
        yield simple
        yield Path((simple.lags[0], simple.lags[0] / 3), delay=max((simple.delay or 0) - simple.lags[0].real / 4, 0))
    for order in range(max(count, 1), min(count + 2, MAX_POLES) + 1):
        modes = curve.modes(order)
        yield replace(path, lags=modes)
        yield replace(path, lags=modes, zeros=order - 1 + path.integrator, delay=curve.onset if path.delay else None)
    if count + 2 <= MAX_POLES:
        for wait in dict.fromkeys((path.delay, None)):  # the missing mode's lag may have passed for dead time
            yield replace(path, lags=(*path.lags, *ringing), zeros=count + 1 + path.integrator, delay=wait)
