"""A PID controller, continuous or sampled."""

from dataclasses import dataclass

import numpy as np

from kanident.schema.arrays import Complexes
from kanident.schema.tuning import Controller


@dataclass(frozen=True)
class Pid:
    """kp + ki/s + kd s/(filter_time s + 1). A sampled one puts the backward difference (1 - 1/z)/T for s."""

    kp: float
    ki: float = 0.0
    kd: float = 0.0
    filter_time: float = 0.0
    sample_time: float = 0.0  # 0 is continuous

    @staticmethod
    def ideal(kp: float, ti: float | None, td: float, filter_time: float = 0.0, sample_time: float = 0.0) -> Pid:
        return Pid(kp, kp / ti if ti else 0.0, kp * td + 0.0, filter_time if td else 0.0, sample_time)

    @property
    def ti(self) -> float | None:
        return self.kp / self.ki if self.ki else None

    @property
    def td(self) -> float:
        return self.kd / self.kp + 0.0

    @property
    def kind(self) -> Controller:
        return ("pid" if self.kd else "pi") if self.ki else ("pd" if self.kd else "p")

    @property
    def noise_gain(self) -> float | None:
        """From the quickest noise to the plant's input. None where it has no bound."""
        lag = self.filter_time + self.sample_time / 2
        if self.kd and not lag:
            return None
        return abs(self.kp + self.ki * self.sample_time / 2 + (self.kd and self.kd / lag))

    @property
    def polynomials(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The numerator and denominator in s."""
        lag = self.filter_time
        numerator = [self.kd + self.kp * lag, self.kp + self.ki * lag, *[self.ki] * bool(self.ki)]
        denominator = [lag, 1.0, *[0.0] * bool(self.ki)]
        return tuple(np.trim_zeros(numerator, "f")), tuple(np.trim_zeros(denominator, "f"))

    def at(self, derivative: Complexes, set_point_weight: float = 1.0, derivative_weight: float = 1.0) -> Complexes:
        """Where differentiating multiplies by `derivative`. With weights, this is the path from the set point."""
        filtered = derivative / (1 + self.filter_time * derivative)
        return np.asarray(set_point_weight * self.kp + self.ki / derivative + derivative_weight * self.kd * filtered)


def differentiation(s: Complexes, sample_time: float) -> Complexes:
    """What a controller's derivative multiplies exp(s t) by."""
    return np.asarray(-np.expm1(-s * sample_time) / sample_time) if sample_time else s
