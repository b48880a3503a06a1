"""Every setting's type, default and help. Pydantic checks a value against the type."""

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from numbers import Real
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError

from inference.errors import InputError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SECOND_MODEL = "openai-community/gpt2"  # offered beside the default, to have something to compare
LARGEST_DEFAULT_WINDOW = 2048
TEMPLATE_DATE = date(2026, 1, 1)  # to change it would change the numbers of conversations
VARIABLE_PREFIX = "TOKEN_SURPRISE_"
# The sampling settings of a caller that shows a reply's text and no numbers.
WITHOUT_TOKEN_STATS: dict[str, Any] = {"alternatives": 0, "true_ranks": False}
# The sampling settings whose defaults a model's publisher may set.
PUBLISHER_SETTINGS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")
ESCAPES = {r"\n": "\n", r"\t": "\t", r"\\": "\\"}
NOUNS = {"integer": "a whole number", "number": "a number", "boolean": "true or false"}

Natural = Annotated[int, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Alternatives = Annotated[int, Field(ge=0, le=100)]
Replies = Annotated[int, Field(ge=1, le=128)]
Joiner = Annotated[str, Field(max_length=100)]  # it is repeated for every row
Strings = tuple[Annotated[str, Field(min_length=1)], ...]


def setting(
    default: Any,
    help: str,
    *,
    slider: tuple[float, float, float] | None = None,
    has_escapes: bool = False,
) -> Any:
    """Declare a field of a `Settings` class.

    `slider` is the (minimum, maximum, step) of its slider on the page. With `has_escapes`, a typed
    \\n or \\t stands for a line break or a tab.
    """
    metadata = {"help": help, "slider": slider, "has_escapes": has_escapes}
    return dataclasses.field(default=default, metadata=metadata)


def checked(name: str, kind: Any, value: Any, strict: bool = True) -> Any:
    """Return `value` as the type `kind`, or raise an error that says what the setting takes.

    Without `strict`, a string is parsed too, so that "5" gives 5.
    """
    try:
        return _adapter(kind).validate_python(_coerced(value, kind), strict=strict)
    except (ValidationError, OverflowError):
        raise InputError(f"{name} must be {_describe(kind)}, not {value!r:.60}.", name) from None


def parsed(name: str, field: dataclasses.Field[Any], text: str) -> Any:
    """Parse and check a setting's value from text, such as a flag or an environment variable."""
    if field.metadata["has_escapes"]:
        text = re.sub(r"\\[nt\\]", lambda match: ESCAPES[match[0]], text)
    return checked(name, field.type, text, strict=False)


def schema_of(kind: Any) -> dict[str, Any]:
    """Return a type's JSON schema. `X | None` gives that of X, and a constant gets an `enum`."""
    schema = _json_schema(kind)
    if "anyOf" in schema:  # `X | None`, which lists X first
        schema = schema["anyOf"][0]
    if "const" in schema:
        return schema | {"enum": [schema["const"]]}
    return schema


@cache
def _json_schema(kind: Any) -> dict[str, Any]:
    return _adapter(kind).json_schema()


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config={"allow_inf_nan": False})


def _coerced(value: Any, kind: Any) -> Any:
    """Convert values that strict pydantic would refuse, but whose meaning is plain.

    A path becomes a string, a numpy number a Python one, 5.0 becomes 5, and for `Strings` "a"
    becomes ("a",).
    """
    if kind == Strings and not isinstance(value, tuple):
        if value is None:
            return ()
        return tuple(value) if isinstance(value, list) else (value,)
    if isinstance(value, Real) and not isinstance(value, bool):
        number: Any = value  # the type checker does not know that `int` takes any Real
        return int(number) if float(number).is_integer() else float(number)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value


def _describe(kind: Any) -> str:
    """Say in words which values a type takes."""
    schema = schema_of(kind)
    if "enum" in schema:
        return "one of " + ", ".join(schema["enum"])
    if schema["type"] == "string":
        max_length = schema.get("maxLength")
        return f"text of at most {max_length} characters" if max_length else "text"
    # The only type that `NOUNS` lacks is `Strings`.
    noun = NOUNS.get(schema["type"], "a non-empty text or a list of them")
    if "maximum" in schema:
        return f"{noun} from {schema['minimum']:g} to {schema['maximum']:g}"
    if "minimum" in schema:
        return f"{noun} of at least {schema['minimum']:g}"
    return noun


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A group of settings, checked when it is made."""

    def __post_init__(self) -> None:
        for name, field in self.specs().items():
            object.__setattr__(self, name, checked(name, field.type, getattr(self, name)))

    @classmethod
    def specs(cls) -> dict[str, dataclasses.Field[Any]]:
        """Return the fields that were declared with `setting`, by name."""
        return {field.name: field for field in dataclasses.fields(cls) if field.metadata}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Make a record of these values. A misspelt name is an `InputError`."""
        if refused := values.keys() - cls.specs().keys():
            name = min(refused)
            raise InputError(f"There is no setting {name!r}; use {', '.join(cls.specs())}.", name)
        return cls(**values)

    @classmethod
    def split(cls, values: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Make a record of this class's settings, and return it with the remaining values."""
        specs = cls.specs()
        settings = {name: value for name, value in values.items() if name in specs}
        remaining = {name: value for name, value in values.items() if name not in specs}
        return cls(**settings), remaining

    @classmethod
    def from_environment(cls, overrides: Mapping[str, Any]) -> Self:
        """Make a record from the `overrides`, then `TOKEN_SURPRISE_*` variables, then defaults."""
        values = dict(overrides)
        for name, field in cls.specs().items():
            variable = VARIABLE_PREFIX + name.upper()
            if name not in values and os.environ.get(variable):
                values[name] = parsed(variable, field, os.environ[variable])
        return cls.of(values)


@dataclass(frozen=True, kw_only=True)
class TokenSettings(Settings):
    alternatives: Alternatives = setting(
        5, "How many of the likeliest tokens to list at each position.", slider=(0, 20, 1)
    )


@dataclass(frozen=True, kw_only=True)
class Joining(Settings):
    """The setting that both reading a file and scoring need."""

    joiner: Joiner | None = setting(
        None,
        "Goes after a context, and between an item's rows. Default: as a writer would join them.",
        has_escapes=True,
    )


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(TokenSettings, Joining):
    start_token: bool | None = setting(
        True, "Put a start token first, so that the text's first token gets a score."
    )
    window: Annotated[int, Field(ge=2)] | None = setting(
        None,
        f"Tokens read at once. Default: the model's context, at most {LARGEST_DEFAULT_WINDOW:,}.",
    )
    stride: Count | None = setting(
        None, "New tokens scored by each later window. Default: half the window."
    )
    words: Literal["auto", "whitespace", "unicode"] = setting(
        "auto",
        "Where words end. auto means at spaces, but by Unicode's rules in scripts without them.",
    )
    special_tokens: bool | None = setting(
        None,
        "Read the likes of <|im_start|> as special tokens. Default: in the model's own template.",
    )
    masking: Literal["word", "original"] = setting(
        "word",
        "A masked model hides each token. With word, it hides the rest of that word too.",
    )
    ifd: bool = setting(False, "Also read each answer without its prompt, to give its ifd.")
    completions: Literal["text", "word"] | None = setting(
        None, "Also find the likeliest words in the place of each text, or of each word."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window and self.stride and self.stride >= self.window:
            raise InputError(
                f"stride must be smaller than the window of {self.window:,}, not "
                f"{self.stride:,}; lower it.",
                "stride",
            )


@dataclass(frozen=True, kw_only=True)
class SuiteScoreOptions(ScoreOptions):
    start_token: bool | None = setting(
        None, "Put a start token first. Default: yes, but in a suite as the tokenizer does."
    )


@dataclass(frozen=True, kw_only=True)
class Sampling(TokenSettings):
    max_new_tokens: Count = setting(
        256, "The most tokens that a reply may have.", slider=(1, 2048, 1)
    )
    temperature: Amount = setting(
        0.7, "0 always takes the likeliest token; higher takes more chances.", slider=(0, 2, 0.05)
    )
    top_p: Share = setting(
        0.9,
        "Keep the likeliest tokens that add up to this probability. 1 is off.",
        slider=(0, 1, 0.01),
    )
    top_k: Natural = setting(
        50, "Keep this many of the likeliest tokens. 0 is off.", slider=(0, 200, 1)
    )
    min_p: Share = setting(
        0.0,
        "Drop tokens below this share of the best one's probability. 0 is off.",
        slider=(0, 1, 0.01),
    )
    repetition_penalty: Annotated[float, Field(ge=0.01)] = setting(
        1.0, "Above 1 discourages tokens that have appeared before.", slider=(1, 2, 0.01)
    )
    presence_penalty: Penalty = setting(
        0.0, "Above 0 discourages tokens that the reply has already.", slider=(-2, 2, 0.05)
    )
    frequency_penalty: Penalty = setting(
        0.0, "The same, for each time that the reply has the token.", slider=(-2, 2, 0.05)
    )
    seed: int | None = setting(None, "The same seed repeats a reply. Default: a new one.")
    stop: Strings = setting((), "End the reply where this text would appear.", has_escapes=True)
    ignore_eos: bool = setting(False, "Go on after the model's end-of-text token.")
    show_sampling: bool = setting(False, "Record what these settings made of each chance.")
    true_ranks: bool = setting(True, "On vLLM, ask again for a rank beyond its top tokens.")
    # The caller did not choose these, so the model's publisher may.
    unset_fields: frozenset[str] = dataclasses.field(default=frozenset(), compare=False, repr=False)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Make a record of these values, and note which of `PUBLISHER_SETTINGS` were not given.

        Those settings can later take their defaults from the model's generation config.
        """
        not_given = frozenset(PUBLISHER_SETTINGS).difference(values)
        return replace(super().of(values), unset_fields=not_given)

    @property
    def has_presence_or_frequency_penalty(self) -> bool:
        """Whether a presence or frequency penalty is on, so the reply's tokens must be counted."""
        return bool(self.presence_penalty or self.frequency_penalty)

    def with_published_defaults(self, published: Mapping[str, Any]) -> Self:
        """Fill in the publisher's defaults for the settings that the caller did not choose."""
        defaults = {name: published[name] for name in self.unset_fields & published.keys()}
        return replace(self, **defaults, unset_fields=frozenset())

    def for_choice(self, number: int) -> Self:
        """Return the settings for reply `number` to a prompt: any seed is offset by that number."""
        return replace(self, seed=None if self.seed is None else self.seed + number)


@dataclass(frozen=True, kw_only=True)
class LoadOptions(Settings):
    model: str = setting(DEFAULT_MODEL, "A language model: its Hub name or its folder.")
    label: str | None = setting(
        None, "Names the model's columns in a table of several. Default: the end of its name."
    )
    precision: Literal["auto", "exact", "fast"] = setting(
        "auto", "exact gives float32's numbers; fast rounds to 16 bits; auto is exact if it can be."
    )
    device: str = setting(
        "auto", "cpu, cuda, cuda:1 or mps. auto is CUDA if it works, and else cpu."
    )
    revision: str | None = setting(None, "A branch, tag or commit of the model on the Hub.")
    trust_remote_code: bool = setting(False, "Run Python code that comes with the model.")
    quantize: Literal["8bit", "4bit"] | None = setting(
        None, "Shrink the weights with bitsandbytes, at a cost in accuracy."
    )
    max_memory: str | None = setting(
        None, "Share the weights out, as in 0=20GiB,1=20GiB,cpu=60GiB; the rest goes to disk."
    )
    offload_folder: str | None = setting(None, "A folder for the weights that go to disk.")
    adapter: str | None = setting(None, "A PEFT adapter for the model: its Hub name or folder.")
    checkpoint: str | None = setting(
        None, "A file of weights to use in place of the model's, such as a ColossalAI actor."
    )
    gguf: str | None = setting(None, "A GGUF file in the model's repository or folder.")
    engine: str = setting(
        "auto", "The first engine to try, such as tuned, batched or plain; auto tries them all."
    )
    cache_mb: Natural = setting(
        512, "Memory for reusing the beginnings of earlier requests. 0 is off."
    )
    prompt_format: Literal["auto", "template", "plain", "human-bot"] = setting(
        "auto", "How a chat is written for the model. auto uses its template if it has one."
    )
    chat_template_kwargs: str | None = setting(
        None, """Variables for the chat template, as in {"enable_thinking": false}."""
    )
    template_date: str = setting(
        TEMPLATE_DATE.isoformat(),
        "The date for a chat template that tells the model one, or today.",
    )
    vllm_url: str | None = setting(
        None, f"Run the model on this vLLM server, with the key in {VARIABLE_PREFIX}VLLM_KEY."
    )
    vllm_model: str | None = setting(
        None, "The server's name for the model, if the model has another here, such as a folder."
    )
    vllm_timeout: Annotated[float, Field(ge=0.01)] = setting(
        120.0, "Seconds to wait for the server's next word."
    )

    @classmethod
    def from_environment(cls, overrides: Mapping[str, Any]) -> Self:
        """Make a record as `Settings` does, but with no default `model` for a vLLM server.

        An empty `model` stands for whichever model that server runs.
        """
        options = super().from_environment(overrides)
        is_named = "model" in overrides or os.environ.get(f"{VARIABLE_PREFIX}MODEL")
        return replace(options, model="") if options.vllm_url and not is_named else options


def is_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")
