"""Finds the structure and the disturbance with the least criterion, by walking from each best fit to its neighbours.

Two walks share the work. One assumes white noise: its errors have wide basins, so it finds the plant from rough starts.
The other lets a disturbance explain what the first one leaves, and sheds the poles that were imitating it.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakSet

import numpy as np

from kanident.estimation.bins import Layout
from kanident.estimation.disturbance import PRICE, WHITE, Disturbance, likeliest
from kanident.estimation.evidence import Evidence, examine
from kanident.estimation.fitting import Fitted, fit
from kanident.estimation.noise import EXACT, REJECT, whiteness
from kanident.estimation.observations import Observations, unanchored
from kanident.estimation.scaling import ScaledExperiment
from kanident.estimation.structure import Structure
from kanident.schema.errors import IdentificationError

type Neighbours[S: Structure] = Callable[[Fitted[S], Evidence[S]], Iterable[S]]

# No real plant is linear to better than about this share of its output's range. Without that floor, the likelihood
# spends poles on a valve's curve or a sensor's rounding, and trusts the result to as many digits as there are rows.
IMPERFECTION = 0.006
# Under feedback it must also cover the noise in the quiet rows, or poles would be spent on that noise's spectrum.
LOOP_IMPERFECTION = 0.015
# Where the best model under white noise leaves more, this share of what it leaves is granted instead.
ROUGH_SHARE = 0.25
# With a disturbance beside it, a plant of more parameters for each input than this is no evidence of being exact.
MOST_EXACT_SIZE = 4
LONG_MEMORY = 0.5  # of the record: noise that lasts so long is a walk
# Each round adds or sheds a parameter or two, and a path has at most fourteen.
MOST_ROUNDS = 12
# Plant and disturbance hardly affect each other's best values, so fitting them in turn soon ends.
MOST_ALTERNATIONS = 3
# If so many rounds with a disturbance have found no exact plant, there is none.
EXACT_ROUNDS = 2
# A sound fit leaves no more than this many times as much of the rows as of the bins.
WILD_FACTOR = 3.0
WILD_ERROR = 0.05  # of the output's range: binning alone can leave less than this
# The noise from row to row is known to within this factor.
NOISE_MARGIN = 1.5
# So many of the best fits are carried over to new bins, and have a disturbance tuned for them.
CARRIED = 3
# Several paths come in dozens of sizes. So many of the smaller ones are carried too.
MOST_SMALLER = 5
# In noise variances: bin means that move by less than this change no choice.
STALE = 1.0
# A fit that is this much better than the last of its form has found another minimum, with other neighbours.
ANOTHER_MINIMUM = 20.0
# Fits further than this from the best have no weight in any interval.
RULED_OUT = 20.0
# The walk under white noise goes on while a round removes this share of the squared error.
WORTHWHILE = 0.2
# The winner's last fit goes on until a step gains this little.
CONVERGED = 1e-3
# Without noise, each new anchor gains digits until the arithmetic's floor.
MOST_ANCHORS = 4
ROUNDING = 1e-12
# Fewer bins than this cannot tell a disturbance from a wrong plant.
FEWEST_DISTURBED_BINS = 30


@dataclass(frozen=True)
class Selection[S: Structure]:
    fits: list[Fitted[S]]  # the best of each form, best first, all on the same bins
    evidence: Evidence[S]  # of the best
    layout: Layout
    history: list[float]  # the best form's squared error by iteration, from the start that it was first given

    @property
    def best(self) -> Fitted[S]:
        return self.fits[0]

    @cached_property
    def on_search_bins(self) -> Fitted[S]:
        """The best, for comparisons, which need not all the bins of a long record."""
        if not self.layout.partial:
            return self.best
        observations = self.evidence.observe(self.layout.search_bins(self.evidence.used))
        return fit(self.best.structure, self.best.disturbance, observations)


def select[S: Structure](
    scaled: ScaledExperiment,
    layout: Layout,
    starts: list[S],
    neighbours: Neighbours[S],
    superseded: Callable[[Selection[S]], bool] = lambda _: False,
) -> Selection[S]:
    """First as if the plant were exactly of the structure's kind, and if the record denies that, as if nearly so.
    Where `scaled` already grants an imperfection, only the second. The search ends after its walk under white noise
    if what that found is `superseded` by a model of another kind."""
    search = _Search(scaled, layout, starts, neighbours)
    search.walk_with_white_noise()
    if superseded(search.so_far):
        return search.so_far
    imperfection = max(LOOP_IMPERFECTION if scaled.loop else IMPERFECTION, search.roughness)
    search.walk_with_disturbance()
    if not scaled.imperfection and not search.exact:
        search = _Search(replace(scaled, imperfection=imperfection), layout, starts, neighbours, search)
        search.walk_with_white_noise()
        search.walk_with_disturbance()
    return search.finish()


def select_disturbed[S: Structure](
    scaled: ScaledExperiment, layout: Layout, starts: list[S], neighbours: Neighbours[S]
) -> Selection[S]:
    """From starts that are close already, and known to leave a misfit. Under white noise they would only grow."""
    search = _Search(scaled, layout, starts, neighbours)
    search.walk_with_disturbance()
    if search.so_far.best.disturbance.white:
        search.walk_with_white_noise()
    return search.finish()


def advantage(fitted: Fitted[Any], rival: Fitted[Any]) -> float:
    """In the criterion, over a model of another kind, which is refitted on the same bins and with any disturbance."""
    observations = fitted.observations
    other = fit(rival.structure, rival.disturbance, observations)
    if math.isfinite(other.criterion) and not other.prediction.inflation_slopes:
        disturbance = likeliest(other.disturbance, observations, other.linearised, thorough=True)
        other = min(other, fit(other.structure, disturbance, observations), key=lambda each: each.criterion)
    return other.criterion - fitted.criterion


class _Search[S: Structure]:
    def __init__(
        self,
        scaled: ScaledExperiment,
        layout: Layout,
        starts: list[S],
        neighbours: Neighbours[S],
        earlier: _Search[S] | None = None,
    ):
        """An `earlier` search hands on its leaders, the bins that show their modes, and whether the inputs act."""
        self._responds = earlier is not None and earlier.responds
        self._binned: Layout = layout
        if earlier:
            self._binned = max(layout, earlier._binned, key=lambda each: each.needed)
            starts = starts + earlier.leaders
        self._scaled = scaled
        self._layout = layout
        self._neighbours = neighbours
        self._fits: dict[Hashable, Fitted[S]] = {}
        self._expanded: set[tuple[Hashable, bool]] = set()  # forms, and whether under white noise
        self._screened: set[Hashable] = set()  # forms for which every kind of disturbance was tried
        self._tuned: WeakSet[Fitted[S]] = WeakSet()
        self._histories: dict[Hashable, list[float]] = {}
        self._observations = unanchored(scaled, self._binned.search_bins(~scaled.suspects))
        self._try(self._needed(starts), WHITE)
        self._starts = starts
        if not self._fits:
            raise IdentificationError(
                "No model could be fitted. Check the columns, or leave out options that fix the structure."
            )
        self._evidence = examine(scaled, self._best)
        self._binned = self._best.structure.resolved(layout)
        self._move_to(self._evidence.observe(self._binned.search_bins(self._evidence.used)))

    def _needed(self, starts: list[S]) -> Iterator[S]:
        """Once a fit leaves only noise, a larger start has nothing to find that its neighbours would miss."""
        best = None
        enough = math.inf
        for start in starts:
            if self._fits and best is not self._best:
                best = self._best
                enough = best.structure.size if self._several and self._white_in_bins(best) else math.inf
            if start.size <= enough:
                yield start

    @property
    def _several(self) -> bool:
        """With several inputs, a round changes every path, and each can grow to imitate a disturbance."""
        return len(self._scaled.inputs) > 1

    @property
    def _ranked(self) -> list[Fitted[S]]:
        return sorted(self._fits.values(), key=lambda fitted: fitted.criterion)

    @property
    def _best(self) -> Fitted[S]:
        return min(self._fits.values(), key=lambda fitted: fitted.criterion)

    @property
    def so_far(self) -> Selection[S]:
        return Selection(self._ranked, self._evidence, self._binned, self._histories[self._best.structure.form])

    @property
    def leaders(self) -> list[S]:
        return [fitted.structure for fitted in self._contenders()]

    @property
    def responds(self) -> bool:
        """Whether the record rules out that the inputs have no effect."""
        without = (fitted.criterion for fitted in self._fits.values() if not fitted.structure.plant_size)
        return min(without, default=-math.inf) > self._best.criterion + RULED_OUT

    @property
    def roughness(self) -> float:
        """The error to grant, going by what the best fit leaves beyond the noise."""
        best = self._best
        if self._scaled.loop:
            return math.sqrt(max(best.telling_variance - best.variance, 0) * np.mean(best.observations.variances))
        return ROUGH_SHARE * float(max(self._evidence.rms**2 - self._scaled.noise**2, 0) ** 0.5)

    @property
    def exact(self) -> bool:
        """Whether the best fit leaves only noise, with no more help than one process of disturbance."""
        best = self._best
        if self._departs:
            return False
        if self._evidence.white:  # any disturbance is too faint to count
            return True
        if best.disturbance.white:
            return self._white_in_bins(best)
        small = best.structure.plant_size <= MOST_EXACT_SIZE * len(self._scaled.inputs)
        # A walk differs from a slow misfit only by its roughness, which proves too little where there is a plant.
        walks = best.disturbance.fast.present and best.disturbance.memory > LONG_MEMORY and best.structure.plant_size
        return small and not walks and self._white_in_bins(best)

    @property
    def _departs(self) -> bool:
        """Under feedback: whether the best fit is worse after the moves than elsewhere, which no disturbance is."""
        return bool(self._scaled.loop) and self._best.telling_variance > NOISE_MARGIN**2 * self._best.variance

    def _white_in_bins(self, fitted: Fitted[S]) -> bool:
        quiet = bool(self._scaled.loop) or fitted.variance < (NOISE_MARGIN * self._scaled.noise) ** 2
        return quiet and whiteness(fitted.innovations) > REJECT

    def walk_with_white_noise(self) -> None:
        for turn in range(MOST_ROUNDS):
            before = self._best
            if not self._expand():
                return
            slow = self._best.squared_error > (1 - WORTHWHILE) * before.squared_error
            self._anchor()
            doubted = self._contenders() if self._several else [self._best] * slow
            if doubted and not self._evidence.white and self._disturb(doubted):
                return
            if self._scaled.loop and not self._scaled.imperfection and turn >= 1 and not self._evidence.white:
                return

    def walk_with_disturbance(self) -> None:
        # White residuals may only mean that a rich plant imitates the disturbance, so smaller ones are tried with one.
        if self._several and self._evidence.white:  # which the paths from several inputs cannot do
            self._disturb([self._best])
            return
        self._disturb([self._best] if self._best.structure.plain else self._contenders())
        disturbed = [fitted for fitted in self._ranked if not fitted.disturbance.white]
        if not disturbed:
            return
        self._try([*self._starts, *(f.structure for f in self._contenders())], disturbed[0].disturbance)
        for turn in range(MOST_ROUNDS):
            self._disturb(self._contenders())
            self._anchor()
            if (not self._scaled.imperfection and turn >= EXACT_ROUNDS and not self.exact) or not self._expand():
                return

    def finish(self) -> Selection[S]:
        """On bins for the whole record, where the search saw only parts of it."""
        layout = self._binned
        if layout.partial:
            self._move_to(self._evidence.observe(layout.whole_bins(self._evidence.used)))
        before = math.inf
        for _ in range(MOST_ANCHORS):
            best = self._best
            self._keep(fit(best.structure, best.disturbance, self._observations, settled=CONVERGED))
            self._evidence = examine(self._scaled, self._best)
            if not ROUNDING < self._evidence.rms < min(100 * EXACT, before / 3):
                break
            before = self._evidence.rms
            self._move_to(self._evidence.observe(layout.whole_bins(self._evidence.used)))
        return self.so_far

    def _try(self, starts: Iterable[S], disturbance: Disturbance) -> None:
        rival = self._best.criterion if self._fits else math.inf
        for start in starts:
            fitted = fit(start, disturbance, self._observations, rival)
            rival = min(rival, fitted.criterion)
            self._keep(fitted)

    def _keep(self, fitted: Fitted[S]) -> None:
        if self._responds and not fitted.structure.plant_size:
            return
        form = fitted.structure.form
        before = self._fits[form].criterion if form in self._fits else math.inf
        if fitted.criterion < before + 1e-6:
            if fitted.criterion < before - ANOTHER_MINIMUM < math.inf:
                self._expanded.discard((form, fitted.disturbance.white))
            self._fits[form] = fitted
            self._histories.setdefault(form, fitted.history)

    def _expand(self) -> bool:
        """Tries the neighbours of the best fit, unless they have been tried. A richer fit that
        explains more has its neighbours tried too, since it may win once its spare parameters are gone."""
        best = self._best
        closest = min(self._fits.values(), key=lambda fitted: fitted.criterion - fitted.structure.price / 2)
        worth = {(fitted.structure.form, fitted.disturbance.white): fitted for fitted in (best, closest)}
        fresh = [fitted for key, fitted in worth.items() if key not in self._expanded]
        self._expanded.update(worth)
        for fitted in fresh:
            self._try(self._neighbours(fitted, self._evidence), fitted.disturbance)
        return bool(fresh)

    def _contenders(self) -> list[Fitted[S]]:
        """The best fits, and the best of each smaller size, which a larger disturbance may yet put first."""
        ranked = self._ranked
        smaller = {f.structure.size: f for f in reversed(ranked) if f.structure.size < ranked[0].structure.size}
        if self._several:
            smaller = _spread_out(smaller)
        return list(dict.fromkeys([*ranked[:CARRIED], *smaller.values()]))

    def _disturb(self, contenders: list[Fitted[S]]) -> bool:
        """Gives each its likeliest disturbance. Says whether the best fit now has one."""
        if len(self._observations.target) < FEWEST_DISTURBED_BINS:
            return False
        if self._scaled.loop and (self._evidence.white or self._scaled.imperfection or self._departs):
            return not self._best.disturbance.white
        for fitted in contenders:
            if fitted in self._tuned:
                continue
            self._tuned.add(fitted)
            # With several inputs, contenders share most of their paths, and so the kind of disturbance that they leave.
            follows = self._several and fitted is not self._best and not self._best.disturbance.white
            thorough = not follows and fitted.structure.form not in self._screened
            if thorough:
                self._screened.add(fitted.structure.form)
            for _ in range(MOST_ALTERNATIONS):
                disturbance = likeliest(
                    (self._best if follows else fitted).disturbance,
                    self._observations,
                    fitted.linearised,
                    thorough,
                    single=not self._scaled.imperfection,
                )
                if disturbance == fitted.disturbance:
                    break
                before = fitted.criterion
                fitted = fit(fitted.structure, disturbance, self._observations, self._best.criterion)
                if disturbance.slow.present and fitted.criterion < before - ANOTHER_MINIMUM:
                    fitted = self._retime(fitted)
                self._keep(fitted)
                if not fitted.criterion < before - PRICE:
                    break
                thorough = thorough and fitted is self._best
        return not self._best.disturbance.white

    def _retime(self, fitted: Fitted[S]) -> Fitted[S]:
        """A smooth disturbance takes up all of a wrong delay but its kink, so a descent cannot find the right one."""
        if not fitted.structure.plain:
            return fitted
        others = fitted.structure.retimed()
        trials = (fit(other, fitted.disturbance, self._observations, settled=math.inf) for other in others)
        closest = min(trials, key=lambda trial: trial.criterion, default=fitted)
        if closest.criterion < fitted.criterion:
            return fit(closest.structure, fitted.disturbance, self._observations)
        return fitted

    def _anchor(self) -> None:
        """Looks at the rows with the best fit, and starts anew on the bin means that it anchors, if they differ."""
        best = self._best
        before = self._evidence
        if best.structure is before.anchor:
            return
        evidence = examine(self._scaled, best)
        if len(self._fits) > 1 and _runs_wild(best, evidence):
            del self._fits[best.structure.form]
            self._anchor()
            return
        self._evidence = evidence
        much_better = self._evidence.rms < before.rms / 2
        if much_better:  # the earlier neighbours may have lost only to a poor anchor's binning
            self._expanded.clear()
        layout = best.structure.resolved(self._layout)
        if much_better or layout.needed > self._binned.needed:
            self._binned = layout
        fresh = self._evidence.observe(self._binned.search_bins(self._evidence.used))
        if _differ(self._observations, fresh, best.variance):
            self._move_to(fresh)

    def _move_to(self, observations: Observations) -> None:
        close = [fitted for fitted in self._ranked if fitted.criterion < self._best.criterion + RULED_OUT]
        carried = dict.fromkeys(close + self._contenders())
        before = self._observations, self._fits
        self._observations = observations
        self._fits = {}
        for fitted in carried:
            self._try([fitted.structure], fitted.disturbance)
        if not self._fits:  # none is plausible on the new bins
            self._observations, self._fits = before


def _spread_out[S: Structure](by_size: dict[int, Fitted[S]]) -> dict[int, Fitted[S]]:
    """A few, from the smallest to the largest, of those that beat every smaller one."""
    sizes: list[int] = []
    for size in sorted(by_size):
        if not sizes or by_size[size].criterion < by_size[sizes[-1]].criterion:
            sizes.append(size)
    places = np.linspace(0, len(sizes) - 1, min(len(sizes), MOST_SMALLER)).round().astype(int)
    return {sizes[k]: by_size[sizes[k]] for k in places}


def _runs_wild[S: Structure](fitted: Fitted[S], evidence: Evidence[S]) -> bool:
    """Whether it fits the bins and not the rows between them."""
    in_bins = float(np.std(fitted.residual)) + evidence.scaled.noise
    return not np.std(evidence.residual[evidence.used]) < max(WILD_FACTOR * in_bins, WILD_ERROR)


def _differ(old: Observations, new: Observations, variance: float) -> bool:
    if not np.array_equal(old.time, new.time):
        return True
    return bool(new.counts @ (new.target - old.target) ** 2 > STALE * variance)
