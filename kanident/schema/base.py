"""The base of every public data type, and the notice that several of them carry."""

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """Immutable, and documented in OpenAPI by its attribute docstrings."""

    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Notice(Schema):
    """Something to know before using the result."""

    code: str
    """A stable name for programs."""
    message: str
    """What was seen and what to do, in plain words."""
