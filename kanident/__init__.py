"""System identification with Kolmogorov–Arnold networks.

    result = kanident.identify("step.csv")                  # in this process
    result = kanident.Client(url).identify("step.csv")      # through a service

Each name is imported when first used, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kanident.api.client import Client, JobTimeoutError, ServiceError, UnavailableError
    from kanident.api.identified import Identified, Outcome, Plot
    from kanident.api.local import identify, identify_many
    from kanident.schema.errors import (
        IdentificationError,
        KanidentError,
        ModelError,
        OptionError,
        RecordError,
        RecordTooLargeError,
    )
    from kanident.schema.options import Options

__all__ = [
    "Client",
    "IdentificationError",
    "Identified",
    "JobTimeoutError",
    "KanidentError",
    "ModelError",
    "OptionError",
    "Options",
    "Outcome",
    "Plot",
    "RecordError",
    "RecordTooLargeError",
    "ServiceError",
    "UnavailableError",
    "identify",
    "identify_many",
]

_MODULES = {
    "api.client": ("Client", "JobTimeoutError", "ServiceError", "UnavailableError"),
    "api.identified": ("Identified", "Outcome", "Plot"),
    "api.local": ("identify", "identify_many"),
    "schema.options": ("Options",),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = next((module for module, names in _MODULES.items() if name in names), "schema.errors")
    return getattr(import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
