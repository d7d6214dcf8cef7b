"""The reasons to distrust a fit. Each check gives a notice that says what to do, and the worst gives the verdict."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kanident.data.experiment import Experiment
from kanident.estimation.findings import NONLINEAR_HINT, Finding, finding, worst
from kanident.estimation.scaling import ScaledExperiment
from kanident.schema.arrays import Floats, Indices
from kanident.schema.base import Notice
from kanident.schema.options import Options
from kanident.schema.result import Verdict
from kanident.structures.linear.candidates import Candidate
from kanident.structures.linear.evidence import Evidence
from kanident.structures.linear.models import Described
from kanident.structures.linear.path_checks import PathChecks
from kanident.structures.linear.prices import INTRICATE

# As shares of the spread of the response to the inputs:
# what the model leaves that is not noise
DOUBTFUL_MISFIT = 0.07
POOR_MISFIT = 0.3
NONLINEAR_MISFIT = 0.025
# the error that noise is expected to leave in the model
DOUBTFUL_ERROR = 0.05
POOR_ERROR = 0.25
LARGEST_ERROR = 0.06  # of its range
LEAST_FORCED_SHARE = 0.15  # of the output's spread
NONLINEAR_SHARE = 0.3  # of the residuals that the squares and cubes of input and output explain
BY_CHANCE = 30.0  # χ² that those ten terms rarely reach on noise alone
PINNED_SHARE = 0.02  # of the rows
SAMPLED_ROWS = 2000


@dataclass(frozen=True)
class Inspection:
    record: Experiment
    options: Options
    series: ScaledExperiment
    evidence: Evidence
    described: list[Described]
    first_order: Candidate | None

    def conclude(self) -> tuple[Verdict, list[Notice]]:
        if self._forced.std() < LEAST_FORCED_SHARE * self.evidence.spread:
            findings = [finding("poor", "no_response")]
        else:
            findings = [*self._misfit(), *self._saturation(), *self._paths(), *self._remarks()]
        about = f"{self.described[0].model.output}: " if len(self.record.outputs) > 1 else ""
        return worst(f.verdict for f in findings), [Notice(code=f.code, message=about + f.message) for f in findings]

    @cached_property
    def _rows(self) -> Indices:
        return np.flatnonzero(self.evidence.used)[:: len(self.series.time) // SAMPLED_ROWS + 1]

    @cached_property
    def _forced(self) -> Floats:
        if not self.evidence.anchor.transient:
            return self.evidence.simulated[self._rows]
        return self.evidence.anchor.forced(self.series, self.series.time[self._rows], self.evidence.inputs)

    def _misfit(self) -> Iterator[Finding]:
        noise = self.evidence.noise
        signal = float(self._forced.std())
        misfit = min(noise.slow_variance, max(noise.rms**2 - self.series.noise**2, 0)) ** 0.5 / signal
        one_path = len(self.record.inputs) == len(self.record.outputs) == 1
        hint = NONLINEAR_HINT if one_path and not self.series.single_step and not self.options.nonlinear else ""
        if self._looks_nonlinear(misfit):
            yield finding("doubtful", "nonlinear", hint=hint)
        if noise.kind == "structured" and (misfit > DOUBTFUL_MISFIT or self._misses_a_feature()):
            yield finding("poor" if misfit > POOR_MISFIT else "doubtful", "misfit", share=misfit, hint=hint)
        intricate = max(path.structure.size for path in self.evidence.anchor.paths) > INTRICATE
        if noise.kind == "structured" and intricate and misfit > NONLINEAR_MISFIT:
            yield finding("doubtful", "intricate")
        error = min(noise.long_run * self.evidence.anchor.size / len(self.series.time), noise.rms**2) ** 0.5 / signal
        if error > DOUBTFUL_ERROR:
            yield finding("poor" if error > POOR_ERROR else "doubtful", "noisy", share=error)

    def _misses_a_feature(self) -> bool:
        """A brief error, such as an undershoot that the model lacks, is small on average and still upsets a loop."""
        residual = self.evidence.residual[self.evidence.used]
        rows = max(len(residual) // 200, 3)
        means = residual[: len(residual) // rows * rows].reshape(-1, rows).mean(1)
        return bool(np.abs(means).max() > LARGEST_ERROR * np.ptp(self._forced) + 4 * self.series.noise / rows**0.5)

    def _looks_nonlinear(self, misfit: float) -> bool:
        """A single step cannot show it. Otherwise: do the terms that a nonlinear plant would add explain the residuals?
        Extra poles can soak up such residuals, so the first-order model with those terms is tried as well."""
        noise = self.evidence.noise
        variance = float(self.evidence.residual[self._rows].var())
        if self.series.single_step or noise.kind == "white":
            return False
        by_chance = BY_CHANCE * noise.long_run / len(self.series.time) * (noise.kind == "correlated")
        if misfit > NONLINEAR_MISFIT and variance - self._left_by_nonlinear_terms(self.evidence.anchor) > max(
            NONLINEAR_SHARE * variance, by_chance
        ):
            return True
        simple = self.first_order
        return bool(
            simple
            and simple.size < self.evidence.anchor.size
            and misfit > NONLINEAR_MISFIT / 5
            and self._left_by_nonlinear_terms(simple) < variance / 2
        )

    def _left_by_nonlinear_terms(self, candidate: Candidate) -> float:
        """The residual variance once powers of the output, of the inputs, and a level-dependent speed are allowed."""
        series = self.series
        time = self.series.time[self._rows]
        level = candidate.simulate(series, time, self.evidence.inputs)
        columns = [level**power for power in range(4)]
        for path, drive in zip(candidate.paths, series.drives, strict=True):
            levels = np.cumsum(drive.simple.sizes)
            times = drive.simple.times
            columns += [path.plant().respond(time, times, np.diff(levels**power, prepend=0)) for power in (1, 2, 3)]
        design = np.stack(columns + [np.gradient(level, time) * column for column in columns[:3]], 1)
        design /= np.linalg.norm(design, axis=0) + 1e-100
        values = series.values[self._rows]
        return float(np.mean((values - design @ np.linalg.lstsq(design, values)[0]) ** 2))

    def _saturation(self) -> Iterator[Finding]:
        """Rows pinned at the extreme that the response runs into, where noise or the model says they should not be."""
        series = self.series
        evidence = self.evidence
        rows = np.flatnonzero(evidence.used)[:: len(series.time) // (10 * SAMPLED_ROWS) + 1]
        values = series.values[rows]
        residual = evidence.residual[rows]
        begun = np.maximum.accumulate(np.abs(values)) > 0.2
        for extreme in (values.max(), values.min()):
            # A speed or a flow may really be exactly 0 at rest.
            level = series.level + series.height * extreme
            pinned = values == extreme
            held = np.count_nonzero((pinned[1:] & pinned[:-1]) & (begun[1:] | (abs(level) > 1e-9 * series.height)))
            if held >= max(5, PINNED_SHARE * len(values)) and not pinned.all():
                resolution = series.quantum
                liveliness = min(series.noise, evidence.noise.rms)
                if (pinned & begun).any():
                    # Values rounded to a few figures have a coarser step near the extreme, and the next one recurs.
                    gaps = np.abs(values[~pinned] - extreme)
                    resolution = max(resolution, gaps.min() * (np.count_nonzero(gaps == gaps.min()) > 1))
                    liveliness = residual[~pinned].std()
                if liveliness > max(0.8 * resolution, 1e-3):
                    yield finding("doubtful", "saturated", level=level)

    def _paths(self) -> Iterator[Finding]:
        for part, drive, source in zip(self.described, self.series.drives, self.record.inputs or [None], strict=True):
            checks = PathChecks(
                self.options, self.series, self.evidence, self._rows, source, drive, part.plant, part.model, part.rivals
            )
            about = f"From {part.model.input}: " if len(self.described) > 1 else ""
            for found in checks.findings():
                yield found._replace(message=about + found.message)

    def _remarks(self) -> Iterator[Finding]:
        if self.series.tones:
            hertz = (tone / (2 * np.pi * self.series.span) for tone in self.series.tones)
            yield finding("good", "hum", frequencies=" and ".join(f"{f:.4g}" for f in hertz))
        if count := np.count_nonzero(self.evidence.outliers):
            yield finding("good", "outliers", count=count)
        if self.evidence.anchor.transient and self.options.initial_state == "auto":
            yield finding("good", "not_at_rest")
