"""Chooses paths from a result, and turns them into plants."""

from kanident.schema.errors import ModelError, OptionError
from kanident.schema.result import Model, Result
from kanident.systems.plant import Plant


def plant_of(model: Model, detailed: bool = False) -> Plant:
    function = (detailed and model.detailed) or model.transfer_function
    if function is None:
        raise ModelError(
            "This is a free response: it has poles and a formula, but no input and so no transfer function. "
            "Identify a record in which an input moves."
        )
    return Plant(tuple(function.numerator), tuple(function.denominator), function.delay)


def input_names(models: list[Model]) -> list[str]:
    return list(dict.fromkeys(model.input for model in models if model.input is not None))


def output_names(models: list[Model]) -> list[str]:
    return list(dict.fromkeys(model.output for model in models))


def select(result: Result, input: str | None = None, output: str | None = None) -> list[Model]:
    """The paths from `input` to `output`. A name that is left out stands for all."""
    for role, name, known in ("input", input, input_names), ("output", output, output_names):
        if name is not None and name not in known(result.models):
            raise OptionError(f"The model has no {role} {name!r}. Its {role}s are {known(result.models)}.")
    return [model for model in result.models if input in (None, model.input) and output in (None, model.output)]


def select_one(result: Result, input: str | None = None, output: str | None = None) -> Model:
    models = select(result, input, output)
    if len(models) > 1:
        raise OptionError(
            f"The model has several paths. Choose one with input, among {input_names(result.models)}, "
            f"and output, among {output_names(result.models)}."
        )
    return models[0]


def matrix(models: list[Model]) -> list[list[Plant]]:
    """A row for each output and a column for each input."""
    plants = {(model.output, model.input): plant_of(model) for model in models}
    return [[plants[output, input] for input in input_names(models)] for output in output_names(models)]
