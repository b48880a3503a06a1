"""Flags made from the settings' declarations."""

import argparse
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from inference.backends.factory import remote_models
from inference.errors import InputError, respelled
from inference.files.ambiguity import Keywords
from inference.files.options import ChoiceOptions, PairOptions
from inference.settings import (
    ESCAPES,
    SECOND_MODEL,
    VARIABLE_PREFIX,
    LoadOptions,
    ScoreOptions,
    Settings,
    Strings,
    parsed,
    schema_of,
)

SettingsType = TypeVar("SettingsType", bound=Settings)
METAVARS = {"integer": "N", "number": "X", "array": "TEXT"}
# The settings that a message may name in backticks, and that a terminal shows as flags.
NAMED_IN_MESSAGES = {
    "context",
    "host",
    "port",
    *LoadOptions.specs(),
    *ScoreOptions.specs(),
    *ChoiceOptions.specs(),
    *PairOptions.specs(),
}
SETTINGS_WITH_ESCAPES = {
    name for name, field in ChoiceOptions.specs().items() if field.metadata["has_escapes"]
}
TO_ESCAPES = {ord(character): escape for escape, character in ESCAPES.items()}


class _Once(argparse.Action):
    """Stores a flag's value and refuses a second one, which argparse would take in silence."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        flags: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        flags_seen = vars(flags).setdefault("flags_seen", set())
        if self.dest in flags_seen:
            parser.error(f"{flag} is given twice, and takes one value")
        flags_seen.add(self.dest)
        setattr(flags, self.dest, value)


class _Switch(_Once, argparse.BooleanOptionalAction):
    """The pair --name and --no-name. Either may be repeated, but they may not be mixed."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        flags: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        is_on = not str(flag).startswith("--no-")
        is_repeat = getattr(flags, self.dest) == is_on
        if not is_repeat:
            # The base class stores the first value, and refuses a second, opposite one.
            super().__call__(parser, flags, is_on, flag_name(self.dest))


class Parser(argparse.ArgumentParser):
    """An argument parser that raises `InputError`, and refuses a repeated or shortened flag."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)
        self.register("action", None, _Once)  # for each flag that names no action

    def parse_known_args(self, *arguments: Any, **options: Any) -> Any:
        """Refuse unknown flags in the command's own parser, so the message points to its help."""
        flags, unknown = super().parse_known_args(*arguments, **options)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return flags, unknown

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}; see {self.prog} --help.")


def flag_name(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def with_flags(message: str) -> str:
    """Rewrite the settings that a message names as flags: `header_row=0` -> --header-row 0."""
    return respelled(message, _as_flag)


def as_flags(options: Keywords) -> str:
    """Write keywords as shell-quoted flags: {"column": "my text"} -> --column 'my text'."""
    words = []
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(flag_name(name if value else f"no_{name}"))
        elif isinstance(value, list):
            words += [_flag_with_value(name, item) for item in value]
        else:
            words.append(_flag_with_value(name, value))
    return " ".join(words)


def _flag_with_value(name: str, value: object) -> str:
    """Write one flag and its value, quoted for a shell."""
    text = str(value)
    if name in SETTINGS_WITH_ESCAPES:
        text = text.translate(TO_ESCAPES)
    separator = "=" if text.startswith("-") else " "  # or argparse would take it for a flag
    return flag_name(name) + separator + shlex.quote(text)


def _as_flag(name: str, value: str | None) -> str | None:
    """Spell a message's `name` or `name=value` as a flag. Return None if there is no such flag."""
    if name not in NAMED_IN_MESSAGES:
        return None
    if value is None or value == "True":
        return flag_name(name)
    if value == "False":
        return flag_name(f"no_{name}")
    unquoted = value.strip("'")
    is_one_word = unquoted.replace("_", "").isalnum()
    return f"{flag_name(name)} {unquoted if is_one_word else value}"


def add_settings(
    parser: argparse.ArgumentParser,
    title: str,
    settings: type[Settings],
    without: Sequence[str] = (),
    repeated: Sequence[str] = (),
) -> None:
    """Add a flag for each of the settings, as one group of the help.

    The settings in `without` get no flag. Those in `repeated` name a model, and may be given
    several times, each with settings of its own: --model a --model b,quantize=8bit.
    """
    group = parser.add_argument_group(title)
    for name, field in settings.specs().items():
        if name in without:
            continue
        options: dict[str, Any] = {"help": field.metadata["help"]}
        schema = schema_of(field.type)
        if schema["type"] == "boolean":
            options["action"] = _Switch
        else:
            options["action"] = "append" if field.type == Strings or name in repeated else None
            options["metavar"] = "|".join(schema.get("enum", ())) or METAVARS.get(schema["type"])
            if field.default not in (None, ()):
                options["help"] += f" Default: {field.default}."
        if name in repeated:
            options["help"] += (
                " Repeat it for several models. To give one model its own settings, put them after"
                " its name, as in NAME,quantize=8bit."
            )
        group.add_argument(flag_name(name), **options)


def given_settings(flags: argparse.Namespace, settings: type[Settings]) -> dict[str, Any]:
    """Return the parsed values of those settings whose flags are on the command line."""
    values = {}
    for name, field in settings.specs().items():
        value = getattr(flags, name, None)
        if isinstance(value, str):
            values[name] = parsed(flag_name(name), field, value)
        elif value and field.type == Strings:
            # A repeated flag is a list of texts, each of which parses to a tuple of one.
            values[name] = [parsed(flag_name(name), field, text)[0] for text in value]
        elif value is not None:  # a switch's True or False, or the list of a repeated --model
            values[name] = value
    return values


def read_settings(flags: argparse.Namespace, settings: type[SettingsType]) -> SettingsType:
    """Make a record of settings from the flags, then environment variables, then defaults."""
    return settings.from_environment(given_settings(flags, settings))


def read_models(flags: argparse.Namespace) -> dict[str, LoadOptions]:
    """Return the options of each `--model`, keyed by the text given to that flag.

    Without the flag, the environment may name them, with ";" between. If it names none either,
    return the default model and a second to compare it with. A revision, an adapter or a checkpoint
    suits only one model, so the second is then left out.
    """
    shared = _options_without_model_flag(flags)
    names = flags.model or shared.model.split(";")
    if names == [""]:  # --vllm-url without a model: take whichever ones that server runs
        return remote_models(shared)
    is_named = flags.model or os.environ.get(f"{VARIABLE_PREFIX}MODEL")
    is_for_one_model = shared.revision or shared.adapter or shared.checkpoint
    if not is_named and not is_for_one_model:
        names.append(SECOND_MODEL)
    return {name: _parse_model_flag(name, shared) for name in names}


def _options_without_model_flag(flags: argparse.Namespace) -> LoadOptions:
    """Return the options that all models share. `model` is the environment's or the default."""
    values = given_settings(flags, LoadOptions)
    values.pop("model", None)  # this flag's value is a list, which `LoadOptions` cannot hold
    return LoadOptions.from_environment(values)


def named_models(flags: argparse.Namespace) -> list[LoadOptions]:
    """Return the options of each `--model`, or else of the one default model."""
    if not flags.model:
        return [read_settings(flags, LoadOptions)]
    options_by_flag_value = read_models(flags)
    if len(options_by_flag_value) < len(flags.model):
        raise InputError("One --model is given twice; give each once.")
    models = list(options_by_flag_value.values())
    labels = [options.label for options in models if options.label]
    if len(set(labels)) < len(labels):
        raise InputError("Two models have one label; give each its own, as in NAME,label=small.")
    return models


def _parse_model_flag(text: str, shared: LoadOptions) -> LoadOptions:
    """Read `NAME,setting=value,...`, whose settings override the `shared` ones."""
    is_path = os.path.exists(text)  # its commas are then part of the name
    model, *pairs = [text] if is_path else text.split(",")
    specs = LoadOptions.specs()
    overrides: dict[str, Any] = {"model": model}
    for pair in pairs:
        name, _, value = pair.partition("=")
        name = name.replace("-", "_")
        if name not in specs:
            raise InputError(f"--model has no setting {name!r}; write it as NAME,quantize=8bit.")
        overrides[name] = parsed(name, specs[name], value)
    return replace(shared, **overrides)
