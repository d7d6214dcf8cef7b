"""Time responses of a stable closed loop, with its dead time exact.

With f the response that the output would have without feedback, y = f - L y. Holding y around each point of a fine
grid makes L a convolution with differences of its step response, and the equation a division of power series.
"""

from dataclasses import dataclass

import numpy as np

from kanident.schema.arrays import Floats
from kanident.systems.plant import Plant

# The customary settling band, as a share of the final value.
SETTLED = 0.02
# Time steps for each radian at the crossover frequency, so that holding y over one adds little error.
POINTS_PER_RADIAN = 40
# Enough for a smooth plot of the quickest loop.
MIN_POINTS = 2**11
# Bounds the time that the FFTs take.
MAX_POINTS = 2**16
# A well-tuned loop settles within this many radians of its crossover frequency.
FIRST_SPAN = 25
# A slower loop is simulated again, three times as long, up to this many times.
LONGER_SPANS = 5
# The series are weighted down to this at their end, so that the FFT's wrap-around is its square.
WINDOW = 1e-6


@dataclass(frozen=True)
class Response:
    time: Floats
    output: Floats
    settling_time: float | None


def respond(loop: Plant, forward: Plant, final: float, bandwidth: float) -> Response:
    """The response of forward / (1 + loop) to a unit step, until some time after it has settled at `final`."""
    for attempt in range(LONGER_SPANS + 1):
        span = (FIRST_SPAN / bandwidth + 2 * loop.delay) * 3**attempt
        count = int(np.clip(2 ** np.ceil(np.log2(span * bandwidth * POINTS_PER_RADIAN)), MIN_POINTS, MAX_POINTS))
        time = np.linspace(0, span, count)
        output = _solve(loop, forward, time)
        band = SETTLED * (abs(final) or np.abs(output).max())
        settled = int(np.flatnonzero(np.abs(output - final) > band).max(initial=0)) + 1
        if settled < count * 2 // 3:
            shown = max(settled * 3 // 2, count // 10)
            return Response(time[:shown], output[:shown], float(time[settled]))
    return Response(time, output, None)


def _solve(loop: Plant, forward: Plant, time: Floats) -> Floats:
    count = len(time)
    kernel = np.diff(loop.step(time + time[1] / 2), prepend=-1.0)  # of 1 + L
    window = WINDOW ** (np.arange(count) / count)
    ratio = np.fft.rfft(forward.step(time) * window, 2 * count) / np.fft.rfft(kernel * window, 2 * count)
    return np.asarray(np.fft.irfft(ratio)[:count] / window)
