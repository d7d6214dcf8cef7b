"""The structure y = level + g(Σ Gⱼ fⱼ(uⱼ)): a linear candidate between blocks. In the fit's units.

An input's blocks only change the moves that the plant sees. So does a curve between two linear parts: its path is then
the second part alone, and the first belongs to the block. Behind a curve g, the plant's coefficients no longer enter
linearly, so they are fitted as parameters. Either way the values are in one order: the plant's parameters, the blocks',
the plant's coefficients, the level.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from kanident.estimation.bins import Layout
from kanident.estimation.inputs import Moves
from kanident.estimation.observations import Observations
from kanident.estimation.structure import Parameters, Prediction
from kanident.schema.arrays import Complexes, Floats
from kanident.schema.options import MAX_POLES
from kanident.structures.blocks.front import Front
from kanident.structures.blocks.shapes import BACKLASH, RATE_LIMIT, STICTION, Shape, Value
from kanident.structures.blocks.travel import Travel
from kanident.structures.linear.candidates import PRICE, RARE_PRICE, Candidate
from kanident.structures.linear.paths import Path
from kanident.systems.blocks import MOST_PIECES, pieces
from kanident.systems.valves import rate_limited, with_play

OUTPUT = -1  # the place of the sensor's curve
# In the criterion, beside the price of its values: a block is one of many shapes, at one of several places.
BLOCK_PRICE = 14.0
# A curve within the plant pays this too, since the poles can be split in several ways, and it is the rarer kind.
MIDDLE_PRICE = 14.0
# A fit cuts the holds of an input into about so many pieces in all, but no hold into fewer than that.
ENOUGH_PIECES = 4096
FEWEST_PIECES = 32
STEP = 1e-6  # of a finite difference


class Link(NamedTuple):
    """One block."""

    place: int  # the input that it acts on, or OUTPUT
    shape: Shape
    values: tuple[float, ...]
    front: Front | None = None  # of a curve between two linear parts

    @property
    def slot(self) -> tuple[int, int]:
        """An input has room for a block with a memory, then a curve, and then a curve within its path."""
        return self.place, (self.shape.function is not None) + (self.front is not None)

    @property
    def block(self) -> Hashable:
        """Equal for links that report the same values."""
        return self.slot, self.shape, bool(self.front and self.front.overflow)

    @property
    def all_values(self) -> tuple[float, ...]:
        return self.values + self.front.values if self.front else self.values

    def limits(self, interval: float) -> list[Value]:
        return [*self.shape.values, *(self.front.limits(interval) if self.front else ())]

    def at(self, values: tuple[float, ...]) -> Link:
        count = len(self.values)
        return Link(self.place, self.shape, values[:count], self.front and self.front.at(values[count:]))


@dataclass(frozen=True)
class Chain(Candidate):
    links: tuple[Link, ...] = ()  # in the order of their slots
    travels: tuple[Travel, ...] = field(default=(), compare=False, repr=False)
    # The times at which the plant's own output is lowest and highest. The sensor's curve spans what lies between.
    extremes: tuple[float, float] = (0.0, 1.0)
    # The fit that this one was proposed from. Behind a curve, the coefficients start from its plant's output.
    guide: Chain | None = field(default=None, compare=False, repr=False)

    @cached_property
    def form(self) -> Any:
        return super().form, tuple((link.block, link.front and link.front.path.orders) for link in self.links)

    @cached_property
    def block_size(self) -> int:
        return sum(len(link.all_values) for link in self.links)

    @cached_property
    def size(self) -> int:
        return super().size + self.block_size

    @cached_property
    def price(self) -> float:
        fronts = [link.front for link in self.links if link.front]
        blocks = sum(bool(link.values) for link in self.links) + sum(bool(front.overflow) for front in fronts)
        within = sum(MIDDLE_PRICE + (RARE_PRICE - PRICE) * front.path.zeros for front in fronts)
        return super().price + BLOCK_PRICE * blocks + PRICE * self.block_size + within

    @property
    def sensor(self) -> Link | None:
        return self.links[0] if self.links and self.links[0].place == OUTPUT else None

    @property
    def middle(self) -> Link | None:
        """A chain has at most one curve between two linear parts."""
        return next((link for link in self.links if link.front), None)

    @cached_property
    def whole_paths(self) -> tuple[Path, ...]:
        fronts = {link.place: link.front for link in self.links if link.front}
        return tuple(fronts[j].joined(path) if j in fronts else path for j, path in enumerate(self.paths))

    @property
    def plausible(self) -> bool:
        """Beside a linear part that passes a move on within a row, a curve is the actuator's or the sensor's."""
        parts = [path for link in self.links if link.front for path in (link.front.path, self.paths[link.place])]
        period = self.constraints.scaled.period
        slow = (not p.jumps and (p.integrators or sum(map(abs, p.time_constants)) > period / 2) for p in parts)
        return all(slow) and super().plausible

    def with_link(self, link: Link) -> Self:
        others = (other for other in self.links if other.slot != link.slot)
        return replace(self, links=tuple(sorted([link, *others], key=lambda each: each.slot)))

    def without(self, *links: Link) -> Self:
        paths = self.whole_paths if self.middle in links else self.paths
        return replace(self, paths=paths, links=tuple(link for link in self.links if link not in links))

    def admitted(self) -> Self | None:
        found = super().admitted()
        if found is None:
            return None
        links = [link for link in self.links if found.plant_size and (link.place < 0 or found.paths[link.place].exists)]
        for k, link in enumerate(links):
            if front := link.front:
                after = found.paths[link.place]
                poles = len(after.time_constants)
                if not (poles + after.integrators and front.path.zeros < front.path.orders.poles <= MAX_POLES - poles):
                    return None
                if front.path.orders.poles > 1 if front.overflow else not link.values:
                    return None
                links[k] = link._replace(
                    front=replace(front, initial=(front.initial or 0.0) if found.transient else None)
                )
        return replace(found, links=tuple(links), travels=self.travels, extremes=self.extremes, guide=self.guide)

    def resolved(self, layout: Layout) -> Layout:
        return Candidate(self.whole_paths, self.constraints, self.transient).resolved(layout)

    def acting(self, inputs: Sequence[Moves], links: Sequence[Link] | None = None) -> list[Moves]:
        """What the actuators make of these inputs."""
        links = [link for link in (self.links if links is None else links) if not link.front]
        return [self._through([k for k in links if k.place == j], j, moves) for j, moves in enumerate(inputs)]

    def _through(self, links: list[Link], j: int, moves: Moves) -> Moves:
        if not links:
            return moves
        if moves.means_of and not links[0].shape.function:  # play feels the small reversals that a mean hides
            whole, time = moves.means_of
            return self._through(links, j, whole).seen_at(time)
        travel = self.travels[j]
        period = self.constraints.scaled.period
        runs = []
        for (_, run), initial, end in zip(moves.runs(moves.cuts), travel.initials, [*moves.cuts, 1.0], strict=True):
            times = run.times
            levels = (np.cumsum(np.append(initial, run.sizes)) - travel.low) / travel.extent
            for _, shape, values, _ in links if len(times) else ():
                if shape is RATE_LIMIT:
                    times, levels = rate_limited(times, levels, math.exp(values[0]), period, float(end))
                elif shape is BACKLASH or shape is STICTION:
                    levels = with_play(levels, values[0], values[1], values[2] if shape is STICTION else 0.0)
                else:
                    levels = shape.curve(levels, values)
            runs.append(Moves(times, np.diff(levels) * travel.extent))
        return Moves.joined(runs, moves.cuts) if len(moves.cuts) else runs[0]

    def within(self, front: Front, logged: Moves, acting: Moves) -> tuple[Floats, ...]:
        """Short pieces of time, by their starts, and the first linear part's outputs for them."""
        most = 1 if logged.means_of else min(max(ENOUGH_PIECES // len(acting.times), FEWEST_PIECES), MOST_PIECES)
        times = np.append(0.0, acting.times) if front.initial is not None and acting.times[0] > 0 else acting.times
        starts, middles = _pieces(times.tobytes(), self.constraints.scaled.period, most)
        return starts, *front.outputs(self._acting([acting])[0], starts, middles)

    def _driving(self, inputs: Sequence[Moves]) -> Callable[[Sequence[Link]], list[Moves]]:
        """What `paths` get through given links. A fit often changes one alone, so what comes before it is kept."""

        @lru_cache(2)
        def acting(links: tuple[Link, ...]) -> list[Moves]:
            return self.acting(inputs, links)

        @lru_cache(2)
        def before_curve(front: Front, j: int, links: tuple[Link, ...]) -> tuple[Floats, ...]:
            starts, x, spilled = self.within(front, inputs[j], acting(links)[j])
            return starts, (x - front.span[0]) / (front.span[1] - front.span[0]), spilled

        def driving(links: Sequence[Link]) -> list[Moves]:
            actuators = tuple(link for link in links if link.place != OUTPUT and not link.front)
            found = list(self._acting(acting(actuators)))
            for j, shape, values, front in links:
                if front:
                    starts, x, spilled = before_curve(front, j, actuators)
                    curve = shape.curve(x, values) * (front.span[1] - front.span[0])
                    found[j] = Moves(starts, np.diff(curve + spilled))
            return found

        return driving

    def inner(self, time: Floats, inputs: Sequence[Moves]) -> Floats:
        """The plant's own output, before the sensor and without the first run's level."""
        pairs = zip(self.plants, self._driving(inputs)(self.links), strict=True)
        forced = sum(moves.through(plant, time) for plant, moves in pairs)
        return forced + self.unforced(time) + self.loaded(time) - self.levels[0]

    def simulate(self, time: Floats, inputs: Sequence[Moves], added: Floats | float = 0.0) -> Floats:
        """`added` goes to the plant's own output."""
        if self.constraints.observed:
            return super().simulate(time, self.acting(inputs))
        if not self.sensor:
            return self.levels[0] + self.inner(time, inputs) + added
        inner = self.inner(np.append(time, self.extremes), inputs)
        inner[:-2] += added
        return self.levels[0] + sensed(self.sensor, inner)

    def _simulation(self, observations: Observations) -> Parameters:
        time = np.append(observations.time, self.extremes) if self.sensor else observations.time
        order = np.argsort(time, kind="stable")
        back = np.argsort(order)
        time = time[order]
        driving = self._driving(observations.inputs)

        def plant(links: Sequence[Link]) -> Parameters:
            return self._packing.bind(time, driving(links))

        space = plant(self.links)
        count = len(space.start)
        values = [value for link in self.links for value in link.limits(observations.interval)]
        start = np.array([value for link in self.links for value in link.all_values])
        lower = np.array([value.lower for value in values])
        upper = np.array([value.upper for value in values])
        scale = np.array([1.0 if value.name == "section" else (value.upper - value.lower) / 8 for value in values])
        table = [(space.start, space.lower, space.upper, space.scale), (start, lower, upper, scale)]
        of_sensor = len(self.sensor.values) if self.sensor else 0

        def before_sensor(parameters: Floats) -> Prediction:
            own = parameters[:count]
            blocks = parameters[count : count + len(values)]
            at = plant(self._links_at(blocks)).predict(own)

            def jacobian(coefficients: Floats) -> Floats:
                rows = np.zeros((len(values), len(time)))
                here = at.known + coefficients @ at.columns
                for k in range(of_sensor, len(values)):
                    moved = plant(self._links_at(_nudged(blocks, k))).predict(own)
                    rows[k] = (moved.known + coefficients @ moved.columns - here) / STEP
                return np.concatenate([at.jacobian(coefficients), rows])

            return Prediction(at.columns, at.known, jacobian)

        def behind_sensor(parameters: Floats) -> Prediction:
            at = before_sensor(parameters)
            blocks = parameters[count : count + len(values)]
            coefficients = np.append(parameters[count + len(values) :], 0)
            sensor = self._links_at(blocks)[0]
            inner = (at.known + coefficients @ at.columns)[back]
            output = sensed(sensor, inner)

            def jacobian(_: Floats) -> Floats:
                rows = np.concatenate([at.jacobian(coefficients), at.columns[:-1]])[:, back]
                slope, by_ends, by_values = _sensor_slopes(sensor, inner)
                found: Floats = rows[:, :-2] * slope + rows[:, -2:] @ by_ends
                found[count : count + of_sensor] = by_values
                return found

            return Prediction(np.ones((1, len(output))), output, jacobian)

        if self.sensor:
            at = space.predict(space.start)
            target = (self.guide or self).inner(time, observations.inputs) - at.known
            rows = np.nan_to_num(np.vstack([at.columns, target]), posinf=0, neginf=0)
            sizes = np.abs(rows[:-1]).max(1) + 1e-100
            solved = np.linalg.lstsq(rows[:-1].T / sizes, rows[-1])[0] / sizes
            unbounded = np.full(len(sizes) - 1, np.inf)
            table.append((solved[:-1], -unbounded, unbounded, 1 / sizes[:-1]))
        start, lower, upper, scale = (np.concatenate(column) for column in zip(*table, strict=True))
        return Parameters(
            start.clip(lower, upper), lower, upper, scale, behind_sensor if self.sensor else before_sensor
        )

    def _links_at(self, values: Floats) -> tuple[Link, ...]:
        left = iter(values.tolist())
        return tuple(link.at(tuple(next(left) for _ in link.all_values)) for link in self.links)

    @cached_property
    def first_block_value(self) -> int:
        """Its place among the parameters."""
        return self._packing.parameter_count

    def _split(self, parameters: Floats, coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        first = self.first_block_value
        end = first + self.block_size
        if not self.sensor:  # an observer's parameters follow the blocks'
            return np.delete(parameters, slice(first, end)), parameters[first:end], coefficients
        return parameters[:first], parameters[first:end], np.append(parameters[end:], coefficients)

    def fitted(self, parameters: Floats, coefficients: Floats) -> Self:
        own, blocks, coefficients = self._split(parameters, coefficients)
        found = super().fitted(own, coefficients)
        found = replace(found, links=self._links_at(blocks), travels=self.travels, extremes=self.extremes)
        return replace(found, guide=found)

    def forced_response(
        self, parameters: Floats, coefficients: Floats, time: Floats, inputs: Sequence[Moves]
    ) -> tuple[Floats, Floats]:
        """Of the linear part."""
        own, _, coefficients = self._split(parameters, coefficients)
        response, slopes = super().forced_response(own, coefficients, time, inputs)
        return response, np.insert(slopes, [self.first_block_value] * self.block_size, 0, axis=0)

    def frequency_jacobian(self, j: int, path: Path, parameters: Floats, omega: Floats, values: Complexes) -> Complexes:
        own = self._split(parameters, np.zeros(0))[0]
        rows = super().frequency_jacobian(j, path, own, omega, values)
        return np.insert(rows, [self.first_block_value] * self.block_size, 0, axis=0)


@lru_cache(1)
def _pieces(times: bytes, period: float, most: int) -> tuple[Floats, Floats]:
    """A search asks for the same ones thousands of times."""
    return pieces(np.frombuffer(times).copy(), 1.0, period, most)


def sensed(sensor: Link, inner: Floats) -> Floats:
    """The last two of `inner` are its extremes, and get no answer. The curve passes through 0."""
    low, high = inner[-2:]
    curve = sensor.shape.curve((np.append(inner[:-2], 0) - low) / (high - low), sensor.values)
    sensed: Floats = (curve[:-1] - curve[-1]) * (high - low)
    return sensed


def _sensor_slopes(sensor: Link, inner: Floats) -> tuple[Floats, Floats, Floats]:
    """The derivatives of `sensed`: by each of `inner`, by its two extremes, and by the curve's values."""
    low, high = inner[-2:]
    x = (np.append(inner[:-2], 0) - low) / (high - low)
    values = np.array(sensor.values)
    curves = sensor.shape.curve(x, np.vstack([values, values + STEP * np.eye(len(values))]).T[..., None])
    slope = (sensor.shape.curve(x + STEP, sensor.values) - curves[0]) / STEP
    by_high = curves[0] - slope * x
    rows = np.vstack([-by_high - slope, by_high, (curves[1:] - curves[0]) * (high - low) / STEP])
    rows = rows[:, :-1] - rows[:, -1:]
    return slope[:-1], rows[:2], rows[2:]


def _nudged(values: Floats, k: int) -> Floats:
    nudged = values.copy()
    nudged[k] += STEP
    return nudged
