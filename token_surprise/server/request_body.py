"""What the routes' bodies have in common. Their settings' fields are made from `Settings`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError, create_model
from pydantic_core import ErrorDetails

from inference.errors import InputError
from inference.limits import LIMIT_OF, Limits
from inference.settings import Strings, checked

# The fields that count towards the limit on characters.
READ_BY_THE_MODEL = (
    "text",
    "context",
    "prompt",
    "messages",
    "input",
    "instructions",
    "stop",
    "chat_template_kwargs",
    "reasoning_effort",
    "tools",
    "response_format",
    "logit_bias",
)

Ids = Annotated[list[int], Field(fail_fast=True)]
Texts = Annotated[
    str | Ids | Annotated[list[str | Ids], Field(fail_fast=True)],
    Field(description="Text or token ids, or a list of either."),
]


class ChatMessage(BaseModel):
    role: Literal["system", "user", "assistant", "tool"]
    content: str


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    model: str | None = Field(None, description="One of /v1/models. Default: the first.")

    @classmethod
    def read(cls, sent: dict[str, Any], limits: Limits) -> Self:
        """Check a request's JSON, and return it as a body. A null stands for the default.

        The limits come first, so that a huge body is refused before it is looked through.
        """
        values = {name: value for name, value in sent.items() if value is not None}
        limits.check_settings(values)
        limits.check_input_size(*map(values.get, READ_BY_THE_MODEL))
        try:
            body = cls.model_validate(values)
        except ValidationError as error:
            raise _refusal(error.errors()[0]) from None
        limited_fields = cls.model_fields.keys() & LIMIT_OF
        for name in limited_fields - values.keys():  # even a default must keep within its limit
            setattr(body, name, limits.default_of(name, getattr(body, name)))
        body.check(limits)
        return body

    def check(self, limits: Limits) -> None:
        """Check what depends on several fields."""


def model_with_settings(
    model_name: str, specs: dict[str, Any], base: type[BaseModel] = Body, **defaults: Any
) -> Any:
    """Make a pydantic model with a field for each setting. `defaults` override the settings'."""
    fields: dict[str, Any] = {}
    for name, field in specs.items():
        # A `Strings` setting also accepts a single string.
        openapi_type = str | list[str] if field.type == Strings else field.type
        check_value = partial(checked, name, field.type)
        validator = checked_by(check_value, openapi_type)
        default = Field(defaults.get(name, field.default), description=field.metadata["help"])
        fields[name] = Annotated[Any, validator], default
    return create_model(model_name, __base__=base, **fields)


def checked_by(check: Callable[[Any], object], openapi_type: object) -> PlainValidator:
    """Return a pydantic validator that calls `check`. The API's docs show `openapi_type`.

    `check` is the one that the other interfaces use, so that all give the same error messages.
    """
    return PlainValidator(check, json_schema_input_type=openapi_type)


def _refusal(fault: ErrorDetails) -> Exception:
    """Turn one of pydantic's errors into the exception to raise."""
    name = str(fault["loc"][0])[:60] if fault["loc"] else "body"
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, InputError):  # one of our own checks refused the value
        # A check of the whole body has no location, and names the field itself.
        return InputError(str(cause), name if fault["loc"] else cause.name)
    if isinstance(cause, Exception):  # a bug in one of our checks is not the caller's fault
        return cause
    if fault["type"] == "missing":
        place = ".".join(map(str, fault["loc"]))
        return InputError(f"The request has no {place:.120}; add it.", name)
    if fault["type"] == "extra_forbidden":
        return InputError(f"This server does not support {name}; leave it out.", name)
    return InputError(f"The request's {name} has the wrong type; see /docs.", name)


def split_batch(texts: object) -> tuple[list[Any], bool]:
    """Return the texts, and whether they came as a list. A list of token ids is one text."""
    if isinstance(texts, list) and texts and isinstance(texts[0], str | list):
        return texts, True
    return [texts], False
