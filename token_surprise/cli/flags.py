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
NAMED_KINDS = (LoadOptions, ScoreOptions, ChoiceOptions, PairOptions)
NAMED_IN_MESSAGES = {
    "context",
    "host",
    "port",
    *(name for kind in NAMED_KINDS for name in kind.specs()),
}
WITH_ESCAPES = {
    name for name, each in ChoiceOptions.specs().items() if each.metadata["has_escapes"]
}


class _Once(argparse.Action):
    """argparse would take the last of two values in silence."""

    def __call__(self, parser: Any, flags: Any, value: Any, flag: str | None = None) -> None:
        if self.dest in (given := vars(flags).setdefault("given", set())):
            parser.error(f"{flag} is given twice, and takes one value")
        given.add(self.dest)
        setattr(flags, self.dest, value)


class _Switch(_Once, argparse.BooleanOptionalAction):
    def __call__(self, parser: Any, flags: Any, value: Any, flag: str | None = None) -> None:
        is_on = not str(flag).startswith("--no-")
        if getattr(flags, self.dest) != is_on:
            super().__call__(parser, flags, is_on, flag_name(self.dest))


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)
        self.register("action", None, _Once)

    def parse_known_args(self, *arguments: Any, **options: Any) -> Any:
        """A command refuses a flag itself, so that the message points to its own help."""
        flags, unknown = super().parse_known_args(*arguments, **options)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return flags, unknown

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}; see {self.prog} --help.")


def flag_name(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def with_flags(message: str) -> str:
    """Spell the settings that a message names as flags."""
    return respelled(message, _as_flag)


def as_flags(options: Keywords) -> str:
    """Write keywords as the flags that a shell would pass on unchanged."""
    words = []
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(flag_name(name if value else f"no_{name}"))
            continue
        for each in value if isinstance(value, list) else [value]:
            typed = str(each)
            if name in WITH_ESCAPES:
                typed = typed.translate({ord(plain): escape for escape, plain in ESCAPES.items()})
            is_like_a_flag = typed.startswith("-")
            words.append(flag_name(name) + ("=" if is_like_a_flag else " ") + shlex.quote(typed))
    return " ".join(words)


def _as_flag(name: str, value: str | None) -> str | None:
    if name not in NAMED_IN_MESSAGES:
        return None
    if value in (None, "True", "False"):
        return flag_name(f"no_{name}" if value == "False" else name)
    bare = value.strip("'")
    return f"{flag_name(name)} {bare if bare.replace('_', '').isalnum() else value}"


def add_settings(
    parser: argparse.ArgumentParser,
    title: str,
    settings: type[Settings],
    without: Sequence[str] = (),
    repeated: Sequence[str] = (),
) -> None:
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
            options["help"] += " Repeat it for several; NAME,quantize=8bit sets one apart."
        group.add_argument(flag_name(name), **options)


def given_settings(flags: argparse.Namespace, settings: type[Settings]) -> dict[str, Any]:
    given = {}
    for name, field in settings.specs().items():
        value = getattr(flags, name, None)
        if isinstance(value, str):
            given[name] = parsed(flag_name(name), field, value)
        elif value and field.type == Strings:
            given[name] = [parsed(flag_name(name), field, each)[0] for each in value]
        elif value is not None:
            given[name] = value
    return given


def read_settings(flags: argparse.Namespace, settings: type[SettingsType]) -> SettingsType:
    return settings.from_environment(given_settings(flags, settings))


def read_models(flags: argparse.Namespace) -> dict[str, LoadOptions]:
    """The options of each repeated `--model`, by the words that named it."""
    given = given_settings(flags, LoadOptions)
    given.pop("model", None)
    shared = LoadOptions.from_environment(given)
    names = flags.model or shared.model.split(";")
    if names == [""]:
        return remote_models(shared)
    is_specific = shared.revision or shared.adapter or shared.checkpoint
    if not (flags.model or os.environ.get(f"{VARIABLE_PREFIX}MODEL") or is_specific):
        names.append(SECOND_MODEL)
    return {name: _with_own_settings(shared, name) for name in names}


def named_models(flags: argparse.Namespace) -> list[LoadOptions]:
    """Give the options of each `--model`, or else of the one default."""
    if not flags.model:
        return [read_settings(flags, LoadOptions)]
    if len(models := read_models(flags)) < len(flags.model):
        raise InputError("One --model is given twice; give each once.")
    labels = [each.label for each in models.values() if each.label]
    if len(set(labels)) < len(labels):
        raise InputError("Two models have one label; give each its own, as in NAME,label=small.")
    return list(models.values())


def _with_own_settings(shared: LoadOptions, words: str) -> LoadOptions:
    model, *pairs = [words] if os.path.exists(words) else words.split(",")
    specs = LoadOptions.specs()
    own: dict[str, Any] = {"model": model}
    for pair in pairs:
        name, _, value = pair.partition("=")
        name = name.replace("-", "_")
        if name not in specs:
            raise InputError(f"--model has no setting {name!r}; write it as NAME,quantize=8bit.")
        own[name] = parsed(name, specs[name], value)
    return replace(shared, **own)
