"""What the routes' bodies have in common. Their settings come from the settings' declarations."""

from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError, create_model

from inference.errors import InputError
from inference.limits import LIMIT_OF, Limits
from inference.settings import Strings, checked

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
        """Check the limits first, so that a huge body is refused before it is looked through."""
        given = {name: value for name, value in sent.items() if value is not None}
        limits.check_settings(given)
        limits.check_reading(*map(given.get, READ_BY_THE_MODEL))
        try:
            body = cls.model_validate(given)
        except ValidationError as error:
            raise _refusal(error.errors()[0]) from None
        for name in (cls.model_fields.keys() & LIMIT_OF) - given.keys():
            setattr(body, name, limits.default_of(name, getattr(body, name)))
        body.check(limits)
        return body

    def check(self, limits: Limits) -> None:
        """Check what depends on several fields."""


def with_settings(
    name: str, specs: dict[str, Any], base: type[BaseModel] = Body, **defaults: Any
) -> Any:
    """Make a model that has a field for each of these settings, some with other `defaults`."""
    fields: dict[str, Any] = {}
    for each, field in specs.items():
        described_as = str | list[str] if field.type == Strings else field.type
        check = checked_by(partial(checked, each, field.type), described_as)
        default = Field(defaults.get(each, field.default), description=field.metadata["help"])
        fields[each] = Annotated[Any, check], default
    return create_model(name, __base__=base, **fields)


def checked_by(check: Any, described_as: Any) -> Any:
    """Use the check that the other interfaces use, so that they all refuse in the same words."""
    return PlainValidator(check, json_schema_input_type=described_as)


def _refusal(fault: Any) -> Exception:
    name = str(fault["loc"][0])[:60] if fault["loc"] else "body"
    if isinstance(own := fault.get("ctx", {}).get("error"), InputError):
        return InputError(str(own), name if fault["loc"] else own.name)
    if isinstance(own, Exception):  # a slip in one of our checks is not the caller's fault
        return own
    if fault["type"] == "missing":
        place = ".".join(map(str, fault["loc"]))
        return InputError(f"The request has no {place:.120}; add it.", name)
    if fault["type"] == "extra_forbidden":
        return InputError(f"This server does not support {name}; leave it out.", name)
    return InputError(f"The request's {name} has the wrong type; see /docs.", name)


def split_batch(texts: Any) -> tuple[list[Any], bool]:
    """Give the texts, and whether they came as a list. A list of token ids is one text."""
    is_batch = isinstance(texts, list) and bool(texts) and isinstance(texts[0], str | list)
    return texts if is_batch else [texts], is_batch
