"""A steady tone that the input does not cause, such as mains hum. Left in, it would pass for an undamped mode."""

import numpy as np
from scipy.ndimage import median_filter

from kanident.estimation.inputs import ScaledInput
from kanident.schema.arrays import Floats

SPECTRUM_POINTS = 2**15
FEWEST_CYCLES = 6
MOST_TONES = 3
PROMINENT = 30.0  # times the median power of the neighbouring frequencies: noise does that once in 10⁹
STEADY = 0.35  # how much of its complex amplitude a tone may change between parts of the record
# Hz
MAINS = np.outer((50, 60), range(1, 6)).ravel()
MAINS_TOLERANCE = 0.015


def find_tones(time: Floats, values: Floats, inputs: tuple[ScaledInput, ...], span: float) -> list[float]:
    """Frequencies, in radians per record. A tone must be there before the input moves, or else be the mains'."""
    count = min(len(time), SPECTRUM_POINTS)
    if count < 20 * FEWEST_CYCLES:
        return []
    changes = np.diff(np.interp(np.linspace(0, 1, count + 1), time, values))
    prominence = _prominence(changes)
    first_move = min(signal.first_move for signal in inputs)
    tones = []
    for _ in range(MOST_TONES):
        cycles = FEWEST_CYCLES + int(np.argmax(prominence[FEWEST_CYCLES:]))
        if prominence[cycles] < PROMINENT:
            break
        prominence[cycles - 3 : cycles + 4] = 0
        frequency = _refined(changes, cycles)
        if _is_steady(changes, frequency, first_move, span) and not any(_excites(d, cycles, count) for d in inputs):
            tones.append(frequency)
    return tones


def tone_basis(time: Floats, tones: list[float]) -> Floats:
    """(functions, rows). The terms in t take up a small error of frequency."""
    waves = [wave(tone * time) for tone in tones for wave in (np.cos, np.sin)]
    return np.array([*waves, *(wave * (time - 0.5) for wave in waves)]).reshape(-1, len(time))


def first_estimate(values: Floats, basis: Floats) -> Floats:
    """Of the tones, from the changes between rows, in which the plant's slower response hardly shows."""
    stride = len(values) // SPECTRUM_POINTS + 1
    steady = basis[: len(basis) // 2]
    return np.asarray(np.linalg.lstsq(np.diff(steady[:, ::stride]).T, np.diff(values[::stride]))[0] @ steady)


def _prominence(changes: Floats) -> Floats:
    power = np.abs(np.fft.rfft(changes * np.hanning(len(changes)))) ** 2
    return np.asarray(power / (median_filter(power, 21, mode="mirror") + 1e-12 * power.max() + 1e-300))


def _excites(signal: ScaledInput, cycles: int, count: int) -> bool:
    return bool(_prominence(signal.simple.on_grid(count))[cycles - 1 : cycles + 2].max() > PROMINENT / 3)


def _refined(changes: Floats, cycles: int) -> float:
    """From the ratio of the Hann-windowed spectrum's two highest lines."""
    below, peak, above = np.abs(np.fft.fft(changes * np.hanning(len(changes)))[cycles - 1 : cycles + 2])
    return float(2 * np.pi * (cycles + 2 * (above - below) / (below + 2 * peak + above)))


def _is_steady(changes: Floats, frequency: float, first_move: float, span: float) -> bool:
    time = (np.arange(len(changes)) + 0.5) / len(changes)

    def amplitude(begin: float, end: float) -> complex:
        rows = (time >= begin) & (time < end)
        waves = np.stack([np.cos(frequency * time[rows]), np.sin(frequency * time[rows])], 1)
        return complex(*np.linalg.lstsq(waves, changes[rows])[0])

    late = amplitude(2 / 3, 1)
    if abs(amplitude(1 / 3, 2 / 3) - late) > STEADY * abs(late):
        return False
    if (
        np.abs(frequency / (2 * np.pi * span) / MAINS - 1) < MAINS_TOLERANCE
    ).any() and first_move * frequency < 2 * np.pi:
        return abs(abs(amplitude(1 / 3, 2 / 3)) - abs(late)) < STEADY / 3 * abs(late)
    return first_move * frequency > 4 and abs(amplitude(0, first_move - 1 / len(changes)) - late) < 2 * STEADY * abs(
        late
    )
