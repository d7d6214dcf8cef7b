"""The model as a Python or MATLAB script. Users' names appear only inside string literals."""

from collections.abc import Callable
from typing import Any

from kanident.schema.equation import Equation
from kanident.schema.result import Model, Result
from kanident.systems.paths import input_names, matrix, output_names
from kanident.systems.plant import Plant

PYTHON = '''\
"""A model identified by kanident, with the verdict "{verdict}".

Time is in seconds. G relates deviations from the operating point (u0, y0).
"""

import control

inputs = {inputs!a}
outputs = {outputs!a}
u0 = {u0}
y0 = {y0}

{body}'''
PYTHON_PATH = """\
numerator = {numerator}
denominator = {denominator}
delay = {delay}

# python-control has no exact dead time, so G holds a Pade approximation of this order.
pade_order = {order}
G = control.tf(numerator, denominator) * control.tf(*control.pade(delay, pade_order))
"""
PYTHON_MATRIX = """\
# A row for each output and a column for each input.
numerator = {numerator}
denominator = {denominator}
delay = {delay}

# python-control has no exact dead time, so G holds Pade approximations of this order.
pade_order = {order}
G = control.combine_tf([
    [control.tf(n, d, dt=0) * control.tf(*control.pade(t, pade_order)) for n, d, t in zip(*row)]
    for row in zip(numerator, denominator, delay)
])
"""
PYTHON_EQUATION = '''

def rhs(y, dy, u):
    """The nonlinear equation for {derivative}, in absolute values. u is the input {delay!r} s earlier."""
    import math

    return {code}
'''
MATLAB = """\
% A model identified by kanident, with the verdict "{verdict}".
% Time is in seconds. G relates deviations from the operating point (u0, y0).
inputs = {inputs};
outputs = {outputs};
u0 = {u0};
y0 = {y0};

% A row for each output and a column for each input.
numerator = {numerator};
denominator = {denominator};
delay = {delay};

if exist('OCTAVE_VERSION', 'builtin')
    % Octave's control package has no dead time, so there G holds a Pade approximation of this order.
    pade_order = {order};
    pkg('load', 'control');
    G_numerator = numerator;
    G_denominator = denominator;
    for k = find(delay(:))'
        [pade_numerator, pade_denominator] = padecoef(delay(k), pade_order);
        G_numerator{{k}} = conv(numerator{{k}}, pade_numerator);
        G_denominator{{k}} = conv(denominator{{k}}, pade_denominator);
    end
    G = tf(G_numerator, G_denominator);
else
    G = tf(numerator, denominator, '{delay_property}', delay);
end
G = set(G, 'InputName', inputs, 'OutputName', outputs);
"""
MATLAB_EQUATION = """
% The nonlinear equation for {derivative}, in absolute values. u is the input {delay!r} s earlier.
rhs = @(y, dy, u) {code};
"""


def python(result: Result, models: list[Model], pade_order: int) -> str:
    plants = matrix(models)
    point = result.operating_point

    def table(part: Callable[[Plant], Any]) -> Any:
        return part(plants[0][0]) if len(models) == 1 else [[part(plant) for plant in row] for row in plants]

    body = (PYTHON_PATH if len(models) == 1 else PYTHON_MATRIX).format(
        numerator=table(lambda plant: list(plant.numerator)),
        denominator=table(lambda plant: list(plant.denominator)),
        delay=table(lambda plant: plant.delay),
        order=pade_order,
    )
    return PYTHON.format(
        verdict=result.verdict,
        inputs=input_names(models),
        outputs=output_names(models),
        u0=[point.inputs[name] for name in input_names(models)],
        y0=[point.outputs[name] for name in output_names(models)],
        body=body + _equation(result.equation, PYTHON_EQUATION, "pycode"),
    )


def matlab(result: Result, models: list[Model], pade_order: int) -> str:
    plants = matrix(models)
    point = result.operating_point

    def table(part: Callable[[Plant], Any]) -> str:
        return "; ".join(", ".join(str(part(plant)) for plant in row) for row in plants)

    return MATLAB.format(
        verdict=result.verdict,
        inputs=_matlab_names(input_names(models)),
        outputs=_matlab_names(output_names(models)),
        u0=[point.inputs[name] for name in input_names(models)],
        y0=[point.outputs[name] for name in output_names(models)],
        numerator=f"{{{table(lambda plant: list(plant.numerator))}}}",
        denominator=f"{{{table(lambda plant: list(plant.denominator))}}}",
        delay=f"[{table(lambda plant: plant.delay)}]",
        order=pade_order,
        delay_property="InputDelay" if len(plants) == 1 else "IODelay",
    ) + _equation(result.equation, MATLAB_EQUATION, "octave_code")


def _matlab_names(names: list[str]) -> str:
    """Between single quotes only a quote and a line's end have a meaning."""
    lines = ("".join(c if c.isprintable() else " " for c in name) for name in names)
    return "{" + "; ".join("'" + line.replace("'", "''") + "'" for line in lines) + "}"


def _equation(equation: Equation | None, template: str, printer: str) -> str:
    if equation is None:
        return ""
    import sympy  # slow to import, and only this needs it

    # Evaluating would expand exp(-100*(y - 10)) into an overflow.
    code = getattr(sympy, printer)(sympy.parse_expr(equation.rhs, evaluate=False))
    return template.format(derivative="y" + "'" * equation.order, delay=equation.delay, code=code)
