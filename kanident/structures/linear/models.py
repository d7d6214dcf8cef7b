"""The fitted paths in the record's own units."""

from dataclasses import dataclass

import numpy as np

from kanident.data.experiment import Experiment, Output
from kanident.kan.symbolic import FixedNetwork, network_of, terms_of
from kanident.schema.arrays import Complexes
from kanident.schema.result import Alternative, Fopdt, Model, Root, StepMetrics
from kanident.structures.linear import formula
from kanident.structures.linear.candidates import Candidate, Path
from kanident.structures.linear.constraints import Constraints
from kanident.structures.linear.final import Final
from kanident.structures.linear.parameters import parameters
from kanident.structures.linear.search import Choice
from kanident.structures.linear.uncertainty import Uncertainty
from kanident.systems.plant import Plant

ALTERNATIVES = 4
# A structure is not ruled out if its χ² is within the first of the winner's, with the second added for each parameter.
RIVAL_MARGIN = 2.0
RIVAL_PRICE = 3.0
LEAST_FOPDT_FIT = 50.0  # below this, first order plus dead time does not describe the plant at all
SAMPLED_ROWS = 4000


@dataclass(frozen=True)
class Described:
    model: Model
    plant: Plant
    rivals: list[tuple[str, Plant]]
    network: FixedNetwork
    step_shift: float  # seconds by which the step moved to the onset


@dataclass(frozen=True)
class Describer:
    record: Experiment
    output: Output
    constraints: Constraints
    choice: Choice
    final: Final
    spread: Uncertainty

    def fit_percent(self, candidate: Candidate | None = None) -> float:
        """The winner's on all rows in use. Another's error is taken relative to the winner's, on a sample of them."""
        series = self.constraints.series
        evidence = self.final.evidence
        error = evidence.noise.rms
        if candidate:
            rows = np.flatnonzero(evidence.used)[:: len(series.time) // SAMPLED_ROWS + 1]
            residual = evidence.residual_of(candidate, series, rows)
            error = max(error**2 + float(np.mean(residual**2 - evidence.residual[rows] ** 2)), 0) ** 0.5
        return 100 * (1 - error / evidence.spread)

    def describe(self) -> list[Described]:
        searched = [self.choice.winner, *(c for c, _ in self.choice.others)]
        losers = [c for c in searched if c.structure != self.final.evidence.anchor.structure]
        others = [(c, self.fit_percent(c)) for c in losers[:ALTERNATIVES]]
        simple = self.final.first_order
        simple_fit = self.fit_percent(simple) if simple else -np.inf
        return [self._describe(j, others, simple_fit) for j in range(len(self.constraints.series.drives))]

    def _describe(self, j: int, others: list[tuple[Candidate, float]], simple_fit: float) -> Described:
        series = self.constraints.series
        path = self.final.evidence.anchor.paths[j]
        plant, shift = self.in_units(j, path)
        free = series.free_response
        exists = path.zeros >= 0
        terms = terms_of([mode for mode in plant.modes if mode.pole or not free])
        jump = plant.numerator[0] / plant.denominator[0] if len(plant.numerator) == len(plant.denominator) else 0.0
        rivals = self._rivals(j)
        fopdt = None
        if self.final.first_order and exists and simple_fit > LEAST_FOPDT_FIT:
            simple, _ = self.in_units(j, self.final.first_order.paths[j])
            fopdt = Fopdt(
                gain=simple.gain, time_constant=simple.denominator[0], delay=simple.delay, fit_percent=simple_fit
            )
        units = None if free else (self.output.unit, self.record.inputs[j].unit)
        model = Model(
            input=None if free else self.record.inputs[j].name,
            output=self.output.name,
            structure=str(
                path.structure._replace(delayed=bool(plant.delay) and not free, zeros=0 if free else path.zeros)
            ),
            transfer_function=None if free else formula.transfer_function(plant),
            poles=_roots(plant.poles),
            zeros=[] if free else _roots(plant.zeros),
            parameters=parameters(series, j, path, 0.0 if free else plant.delay, rivals, self.spread),
            gain_unit=f"{units[0]}/{units[1]}{'/s' * path.integrator}" if units and all(units) else None,
            formula=formula.formula(terms, plant.delay, jump),
            fopdt=fopdt,
            step_metrics=step_metrics(plant) if exists and not free else None,
            alternatives=[
                self._alternative(j, c.paths[j], fit) for c, fit in others if c.paths[j].structure != path.structure
            ],
        )
        return Described(
            model,
            plant,
            [(str(rival.structure), self.in_units(j, rival)[0]) for rival in rivals],
            network_of(terms, plant.delay, jump),
            shift,
        )

    def in_units(self, j: int, path: Path) -> tuple[Plant, float]:
        """The plant, and the seconds by which its step moves to where the response begins."""
        series = self.constraints.series
        drive = self.constraints.series.drives[j]
        if path.zeros < 0:
            return Plant((0.0,), (1.0,)), 0.0
        waited = 0.0 if path.delay is None else (path.delay - drive.wait) * series.span
        given = self.constraints.options.delay
        rule = self.constraints.to_onset[j]
        delay = given if given is not None else 0.0 if rule == "always" else max(waited, 0.0)
        unit = series.height / drive.scale / series.span**path.integrator
        numerator = tuple(c * unit * series.span**k for k, c in enumerate(path.numerator))
        denominator = tuple(c * series.span ** (k - path.integrator) for k, c in enumerate(path.denominator[::-1]))
        return Plant(numerator[::-1], denominator[::-1], delay), 0.0 if rule == "never" else waited - delay

    def _rivals(self, j: int) -> list[Path]:
        noise = self.choice.evidence.noise
        size = self.choice.winner.size
        close = [
            c.paths[j]
            for c, extra in self.choice.others
            if extra / noise.unit + RIVAL_PRICE * (c.size - size) < RIVAL_MARGIN
        ]
        # A further lag longer than any hold of the input could have any gain: it says nothing about this model's.
        held = float(np.diff(self.constraints.series.drives[j].simple.times, append=1).max())
        slowest = max([held / 2, *(2 * abs(lag) for lag in self.choice.winner.paths[j].lags)])
        return [path for path in close if not path.lags or abs(path.lags[0]) < slowest]

    def _alternative(self, j: int, path: Path, fit: float) -> Alternative:
        plant, _ = self.in_units(j, path)
        return Alternative(
            structure=str(path.structure),
            numerator=list(plant.numerator),
            denominator=list(plant.denominator),
            delay=plant.delay,
            parameter_count=path.structure.size,
            fit_percent=fit,
        )


def step_metrics(plant: Plant) -> StepMetrics | None:
    if plant.integrating or not plant.gain:
        return None
    if not len(plant.poles):
        return StepMetrics(rise_time=0.0, settling_time=plant.delay, overshoot_percent=0.0)
    largest = max(abs(mode.amplitude) for mode in plant.modes if not mode.power) / abs(plant.gain)
    end = (4 + len(plant.poles) + np.log(largest)) / -plant.poles.real.max()
    even = np.linspace(0, end, int(np.clip(5 * end * plant.poles.imag.max(), 300, 20_000)))
    time = np.union1d(even, np.geomspace(0.02 / np.abs(plant.poles).max(), end, 300))
    share = plant.step(time + plant.delay) / plant.gain

    def crossing(k: int, values: np.ndarray, level: float) -> float:
        """Between the points k - 1 and k."""
        return (
            float(time[k] - (time[k] - time[k - 1]) * (values[k] - level) / (values[k] - values[k - 1])) if k else 0.0
        )

    low, high = (crossing(int(np.argmax(share >= level)), share, level) for level in (0.1, 0.9))
    outside = np.flatnonzero(np.abs(share[:-1] - 1) > 0.02)
    settled = crossing(outside[-1] + 1, np.abs(share - 1), 0.02) if len(outside) else 0.0
    return StepMetrics(
        rise_time=high - low, settling_time=plant.delay + settled, overshoot_percent=max(100 * (share.max() - 1), 0.0)
    )


def _roots(values: Complexes) -> list[Root]:
    return [Root(real=value.real, imag=value.imag) for value in values.tolist()]
