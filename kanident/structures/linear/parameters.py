"""A path's parameters as control engineers name them, in the record's units, with their intervals."""

import math
from collections.abc import Iterator, Sequence

from kanident.estimation.scaling import ScaledExperiment
from kanident.schema.result import Estimate
from kanident.structures.linear.candidates import Path
from kanident.structures.linear.uncertainty import Uncertainty


def parameters(
    series: ScaledExperiment, j: int, path: Path, delay: float, rivals: Sequence[Path], spread: Uncertainty
) -> dict[str, Estimate]:
    """`delay` is in seconds. `rivals` are this path in the structures that the record does not rule out."""
    found: dict[str, Estimate] = {}
    if path.zeros < 0:
        return found
    if not series.free_response:
        unit = series.height / series.drives[j].scale / series.span**path.integrator
        gaps = [
            abs(r.numerator[0] - path.numerator[0]) for r in rivals if r.numerator and r.integrator == path.integrator
        ]
        error = spread.error(j, {("numerator", 0): 1})
        if error and spread.inputs[j] is series.drives[j].simple:
            error = math.hypot(error, path.numerator[0] * series.drives[j].looseness)
        found["gain"] = spread.estimate(path.numerator[0] * unit, error * unit, max(gaps, default=0) * unit)
    lags = []
    modes = []
    for k, (a, b) in enumerate(spread.sensitivity.sections[j]):
        if b and (a * a < 4 * b or len(path.lags) == 2):
            frequency = spread.positive(b**-0.5 / series.span, spread.error(j, {("b", k): 0.5}))
            modes.append((frequency, spread.positive(a / 2 / b**0.5, spread.error(j, {("a", k): 1, ("b", k): -0.5}))))
        lags += [spread.positive(lag * series.span, error) for lag, error in _real_lags(a, b, j, k, spread)]
    for k, lag in enumerate(sorted(lags, key=lambda lag: -lag.value)):
        found[_numbered("time_constant", k)] = lag
    for k, (frequency, damping) in enumerate(sorted(modes, key=lambda mode: mode[0].value)):
        found[_numbered("natural_frequency", k)] = frequency
        found[_numbered("damping_ratio", k)] = damping
    if path.zeros == 1 and path.numerator[0] and not series.free_response:
        low, high = path.numerator
        error = spread.error(j, {("numerator", 0): -high / low**2, ("numerator", 1): 1 / low})
        found["zero_time_constant"] = spread.estimate(high / low * series.span, error * series.span)
    if delay and path.delay is not None:
        error = series.interval * series.span / 2 if path.jumps else spread.error(j, {("delay", 0): series.span})
        gaps = [abs(r.delay - path.delay) * series.span for r in rivals if r.delay is not None]
        found["delay"] = spread.estimate(delay, error, max(gaps, default=0), least=0.0)
    return found


def _real_lags(a: float, b: float, j: int, k: int, spread: Uncertainty) -> Iterator[tuple[float, float]]:
    """A section's real time constants, each with its relative error."""
    if not b:
        yield a, spread.error(j, {("a", k): 1})
    elif (discriminant := a * a - 4 * b) > -1e-12 * a * a:
        split = math.sqrt(discriminant) if discriminant > 1e-12 * a * a else 0.0
        # Near critical damping the split goes as a square root, whose slope would give an infinite error.
        apart = max(split, spread.error(j, {("a", k): 2 * a * a, ("b", k): -4 * b}) ** 0.5 / 2, 1e-100)
        for sign, lag in ((1, (a + split) / 2), (-1, 2 * b / (a + split))):
            yield lag, spread.error(j, {("a", k): a / 2 + sign * a * a / 2 / apart, ("b", k): -sign * b / apart}) / lag


def _numbered(name: str, k: int) -> str:
    return f"{name}_{k + 1}" if k else name
