"""From bytes to a table to an Experiment. Free of torch, and the readers load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kanident.data.given import record_from_arrays
    from kanident.data.upload import read_record, read_upload

__all__ = ["read_record", "read_upload", "record_from_arrays"]

_MODULES = {"read_record": "upload", "read_upload": "upload", "record_from_arrays": "given"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
