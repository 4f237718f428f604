"""The base class and the field annotations of the messages that the server and the editor exchange."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from whenwhy.backend.labels.schema import FrozenModel

_Model = TypeVar("_Model", bound=FrozenModel)
_Value = TypeVar("_Value")

# The lambda has no return annotation, so the field's JSON schema remains that of the model.
Compact = Annotated[_Model, PlainSerializer(lambda model: model.to_dict())]
"""A field whose model is serialized as it is stored: without its None fields, at any depth."""

Omittable = Annotated[_Value | None, Field(exclude_if=lambda value: value is None)]
"""A field whose key is absent from the JSON if its value is None."""


class Message(BaseModel):
    """JSON that is sent to the editor. Unlike in a `FrozenModel`, None is serialized as null."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def to_dict(self) -> dict[str, Any]:
        """Return the message as JSON data."""
        return self.model_dump(mode="json")
