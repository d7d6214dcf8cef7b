"""Finds a nonlinear differential equation with a KAN. Importing this package imports torch."""

from kanident.structures.equation.search import EquationSearch, find_equation

__all__ = ["EquationSearch", "find_equation"]
