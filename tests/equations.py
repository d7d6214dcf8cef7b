"""Equations written by hand."""

from kanident.schema.equation import Equation, Factor, Term
from kanident.structures.equation.text import equation_latex, rhs_text

RANGES = {"y": (-2.0, 2.0), "dy": (-2.0, 2.0), "u": (-3.0, 3.0)}


def edge(variable, shape="x", **settings):
    return Factor(variable=variable, shape=shape, **settings)


def term(coefficient, *factors):
    return Term(coefficient=coefficient, factors=factors)


def equation(order, *terms, delay=0.0, ranges=RANGES, initial_output=0.0):
    return Equation(
        order=order,
        rhs=rhs_text(terms, ranges),
        latex=equation_latex(order, terms, delay, ranges),
        delay=delay,
        input="u",
        output="y",
        terms=terms,
        ranges=ranges,
        initial_output=initial_output,
        fit_percent=99,
        linear_fit_percent=80,
        rmse_test=0.01,
        linear_rmse_test=0.2,
    )
