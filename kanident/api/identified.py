"""The result that programs get, with all that can be done with it. It is the same from a service or in process.

Whatever needs only the model is computed here. Plots, the report and the checkpoint come from where the job ran.
The numerical modules are imported on first use, so that a client starts quickly.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, overload

from pydantic import BaseModel, PrivateAttr, ValidationError

from kanident.api.sources import Channels, Data, Runs, Samples, Source
from kanident.present.display import html_summary, text_summary
from kanident.schema.errors import KanidentError, ModelError, OptionError
from kanident.schema.export import Export, ExportRequest, Format
from kanident.schema.result import Model, Result
from kanident.schema.tuning import Controller, Pairing, Rule, Tuning, TuningRequest
from kanident.schema.validation import ModelKind, Validation

if TYPE_CHECKING:
    from kanident.analysis.simulation import SimulatedResponse

Progress = Callable[[str, float], None]
Spec = dict[str, Any]


class Stored(Protocol):
    """What a job left besides its result."""

    @property
    def job_id(self) -> str | None: ...
    def plots(self) -> dict[str, Spec]: ...
    def file(self, request: ExportRequest) -> bytes: ...


class Identified(Result):
    """A `Result` that can be tuned, simulated, validated, exported and plotted.

    Where there are several inputs or outputs, the arguments `input` and `output` choose among them by name.
    """

    _stored: Stored | None = PrivateAttr(None)

    @staticmethod
    def of(result: Result, stored: Stored | None = None) -> Identified:
        identified = Identified.model_construct(**dict(result))
        identified._stored = stored
        return identified

    @property
    def job_id(self) -> str | None:
        """The job's id at the service; None for a result made in this process."""
        return self._stored.job_id if self._stored else None

    def path(self, input: str | None = None, output: str | None = None) -> Model:
        """The model from one input to one output."""
        from kanident.systems.paths import select_one

        return select_one(self, input, output)

    def to_control(self, *, pade_order: int | None = None, input: str | None = None, output: str | None = None) -> Any:
        """The linear model as a python-control system, in deviations from the operating point.

        python-control has no exact dead time, so one becomes a Padé approximation, of `pade_order` or else chosen by
        its error. The system is a `TransferFunction`, or a `StateSpace` for several paths or a very long dead time.
        """
        from kanident.present.exports.python_control import to_control
        from kanident.systems.paths import select

        return to_control(select(self, input, output), pade_order)

    def tune(self, rule: Rule | None = None, controller: Controller | None = None, **settings: Any) -> Tuning:
        """A controller's gains with their margins, or a ModelError that says why there are none.

        The settings are those of `TuningRequest`, such as `ms`, `sample_time` and `form`.
        """
        from kanident.present.analyses import tune_with_plots

        return tune_with_plots(self, parse(TuningRequest, rule=rule, controller=controller, **settings))

    def pairing(self) -> Pairing:
        """Which input should hold which output, and whether the outputs can be controlled apart."""
        from kanident.analysis.tuning.pairing import pairing

        return pairing(self)

    def simulate(
        self, time: Samples, input: Channels, *, output: Channels | None = None, model: ModelKind = "auto"
    ) -> "SimulatedResponse":  # noqa: UP037  # or `inspect.signature` would look the name up
        """The output for a held input, in absolute values, from rest at the operating point.

        `output` is the measured output at the first rows. It gives the state, and later rows are simulated freely.
        """
        from kanident.analysis.simulation import simulate

        return simulate(self, time, input, model, output)

    def validate(  # type: ignore[override]  # pydantic's method of this name is deprecated
        self,
        data: Data | Runs | None = None,
        *,
        time: Samples | None = None,
        input: Channels | None = None,
        output: Channels | None = None,
        model: ModelKind = "auto",
        **options: Any,
    ) -> Validation:
        """The model's fit to another record, given as to `identify`."""
        from kanident.analysis.validation import read_like
        from kanident.present.analyses import validate_with_plots

        return validate_with_plots(self, *read_like(self, Source(data, time, input, output).read, options), model)

    @overload
    def export(
        self,
        format: Literal[
            "python", "matlab", "latex", "c", "structured_text", "gain_schedule", "valve_inverse", "report"
        ],
        **settings: Any,
    ) -> str: ...
    @overload
    def export(self, format: Literal["state_space", "discrete"], **settings: Any) -> dict[str, Any]: ...
    @overload
    def export(self, format: Literal["pykan"], **settings: Any) -> bytes: ...
    def export(self, format: Format, **settings: Any) -> str | dict[str, Any] | bytes:
        """The model for another tool. The settings are `pade_order` and those of `tune`."""
        export = self._export(format, settings)
        if export.media_type == "application/json":
            return dict(json.loads(export.content))
        return export.content if format == "pykan" else export.content.decode()

    def save_export(self, format: Format, path: str | os.PathLike[str], **settings: Any) -> None:
        Path(path).write_bytes(self._export(format, settings).content)

    def plots(self) -> dict[str, Plot]:
        """Every plot of the job, by name."""
        return {name: Plot(spec) for name, spec in self._job_files().plots().items()}

    def plot(self, name: str = "response") -> Plot:
        plots = self.plots()
        if name not in plots:
            raise OptionError(f"There is no plot {name!r}. This result has {', '.join(plots)}.")
        return plots[name]

    def _export(self, format: Format, settings: dict[str, Any]) -> Export:
        request = parse(ExportRequest, format=format, **settings)
        if request.format == "pykan" or request.format == "report":
            return Export(format, self._job_files().file(request))
        from kanident.present.exports.writers import export_model

        return export_model(self, request)

    def _job_files(self) -> Stored:
        if self._stored is None:
            raise ModelError("This result was loaded without its job, so it has no plots, report or checkpoint.")
        return self._stored

    def __str__(self) -> str:
        return text_summary(self)

    def __repr__(self) -> str:
        return text_summary(self)

    def _repr_html_(self) -> str:
        try:
            picture = self.plot().render("svg")
        except KanidentError:  # the job or its service is gone, and the model is still worth showing
            picture = None
        return html_summary(self, picture)


class Plot(dict[str, Any]):
    """A Vega-Lite specification with its data inline, which a notebook shows as a picture."""

    def render(self, image_format: Literal["png", "svg"]) -> bytes:
        from kanident.present.plots import render

        return render(dict(self), image_format)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As PNG, SVG or Vega-Lite JSON, by the path's ending."""
        ending = Path(path).suffix.lower()
        if ending not in (".png", ".svg", ".json"):
            raise OptionError(f"A plot is saved as .png, .svg or .json, not as {Path(path).name!r}.")
        if ending == ".json":
            Path(path).write_text(json.dumps(self))
        else:
            Path(path).write_bytes(self.render("png" if ending == ".png" else "svg"))

    def _repr_png_(self) -> bytes:
        return self.render("png")

    def __repr__(self) -> str:
        return f"<Plot: {self.get('description')}>"


@dataclass(frozen=True)
class Outcome:
    """What became of one record among many: a result, or the error that it would have raised alone."""

    name: str | None
    result: Identified | None = None
    error: KanidentError | None = None


def parse[Request: BaseModel](kind: type[Request], **values: Any) -> Request:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = " ".join(f"{fault['loc'][0]}: {fault['msg']}." for fault in error.errors())
        if values.keys() - kind.model_fields.keys():
            faults += f" The settings are {', '.join(kind.model_fields)}."
        raise OptionError(faults) from None
