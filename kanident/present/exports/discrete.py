"""The model behind a zero-order hold, exact at the samples for any dead time."""

from math import floor

import numpy as np

from kanident.schema.errors import ModelError
from kanident.schema.export import Discrete, DiscretePath
from kanident.schema.result import Model, Result
from kanident.systems.paths import plant_of
from kanident.systems.plant import Plant

# A dead time this near a whole number of samples is that number.
WHOLE_SAMPLE = 1e-9
# As poles crowd towards 1, rounding the coefficients changes the gain. More than this share is refused.
MAX_GAIN_ERROR = 1e-4


def discrete(result: Result, models: list[Model], sample_time: float) -> Discrete:
    return Discrete(
        sample_time=sample_time,
        models=[_path(model, sample_time) for model in models],
        operating_point=result.operating_point,
        verdict=result.verdict,
    )


def _path(model: Model, sample_time: float) -> DiscretePath:
    """The poles map to exp(pole T), and the numerator follows from the first samples of the step response.

    The part of the dead time that is left over after whole samples lengthens the numerator by one.
    """
    plant = plant_of(model)
    _check_rounding(plant, sample_time)
    whole = floor(plant.delay / sample_time + WHOLE_SAMPLE)
    fraction = plant.delay / sample_time - whole
    fraction = fraction if fraction > WHOLE_SAMPLE else 0.0
    length = len(plant.denominator) + bool(fraction)
    time = np.arange(length, dtype=np.float64) * sample_time
    step = Plant(plant.numerator, plant.denominator, fraction * sample_time).step(time)
    if len(plant.numerator) < len(plant.denominator):
        step[0] = 0.0  # not the rounding error of its modes' sum, which would be an algebraic loop
    denominator = np.pad(np.atleast_1d(np.poly(np.exp(plant.poles * sample_time))).real, (0, int(bool(fraction))))
    numerator = np.convolve(denominator, np.diff(step, prepend=0.0))[:length]
    if not np.isfinite(numerator).all():
        raise ModelError("The model grows past any number within one sample. Choose a shorter sample_time.")
    return DiscretePath(
        input=model.input or "",
        output=model.output,
        numerator=numerator.tolist(),
        denominator=denominator.tolist(),
        delay_samples=whole,
        difference_equation=_difference_equation(numerator.tolist(), denominator.tolist(), whole),
    )


def _check_rounding(plant: Plant, sample_time: float) -> None:
    poles = plant.poles[plant.poles != 0]
    at_one = np.abs(np.expm1(poles * sample_time)).prod()
    error = np.finfo(float).eps * 2.0 ** len(plant.poles) / max(at_one, 1e-300)
    if error > MAX_GAIN_ERROR:
        enough = 2 * sample_time * (error / MAX_GAIN_ERROR) ** (1 / len(poles))
        raise ModelError(
            f"At a sample time of {sample_time:.3g} s the poles lie so close to 1 that rounding the coefficients "
            f"would change the model. Give a sample_time of {enough:.1g} s or more, or export state_space."
        )


def _difference_equation(numerator: list[float], denominator: list[float], delay: int) -> str:
    terms = [(-a, "y", lag) for lag, a in enumerate(denominator) if lag]
    terms += [(b, "u", lag + delay) for lag, b in enumerate(numerator)]
    right = " + ".join(f"{c!r}*{signal}[k{f'-{lag}' if lag else ''}]" for c, signal, lag in terms if c)
    return f"y[k] = {right.replace('+ -', '- ') or 0}"
