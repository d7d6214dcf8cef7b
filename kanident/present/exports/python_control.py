"""The model as a python-control system."""

from typing import Any

from kanident.schema.errors import KanidentError, OptionError
from kanident.schema.export import MAX_PADE_ORDER
from kanident.schema.result import Model
from kanident.systems.paths import input_names, matrix, output_names


def to_control(models: list[Model], pade_order: int) -> Any:
    plants = matrix(models)
    delayed = any(plant.delay for row in plants for plant in row)
    if delayed and not (isinstance(pade_order, int) and 1 <= pade_order <= MAX_PADE_ORDER):
        raise OptionError(f"The model has dead time, so pade_order must be a whole number from 1 to {MAX_PADE_ORDER}.")
    try:
        import control
    except ModuleNotFoundError as error:
        raise KanidentError("to_control needs python-control. Install it with: pip install control") from error

    paths = [
        [
            control.tf(plant.numerator, plant.denominator, dt=0) * control.tf(*control.pade(plant.delay, pade_order))
            for plant in row
        ]
        for row in plants
    ]
    return control.combine_tf(
        paths,
        inputs=_signal_names(input_names(models)),
        outputs=_signal_names(output_names(models)),
        name=f"G_pade{pade_order}" if delayed else "G",
    )


def _signal_names(names: list[str]) -> list[str] | int:
    """python-control reserves the full stop. Where replacing it would merge two names, the signals are numbered."""
    plain = [name.replace(".", "_") for name in names]
    return plain if len(set(plain)) == len(plain) else len(plain)
