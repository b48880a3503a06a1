"""Flags made from the settings' declarations."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

from inference.errors import InputError
from inference.settings import Settings

SettingsType = TypeVar("SettingsType", bound=Settings)
METAVARS = {int: "N", float: "X", tuple: "TEXT"}


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}; see {self.prog} --help.")


def flag_name(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def add_settings(
    parser: argparse.ArgumentParser,
    title: str,
    settings: type[Settings],
    without: Sequence[str] = (),
) -> None:
    group = parser.add_argument_group(title)
    for name, spec in settings.specs().items():
        if name in without:
            continue
        options: dict[str, Any] = {"help": spec.help}
        if spec.kind is bool:
            options["action"] = argparse.BooleanOptionalAction
        else:
            options["action"] = "append" if spec.kind is tuple else "store"
            options["metavar"] = "|".join(spec.choices) or METAVARS.get(spec.kind)
            if spec.default not in (None, ()):
                options["help"] += f" Default: {spec.default}."
        group.add_argument(flag_name(name), **options)


def given_settings(flags: argparse.Namespace, settings: type[Settings]) -> dict[str, Any]:
    given = {}
    for name, spec in settings.specs().items():
        value = getattr(flags, name, None)
        if value is not None:
            given[name] = spec.parse(flag_name(name), value) if isinstance(value, str) else value
    return given


def read_settings(flags: argparse.Namespace, settings: type[SettingsType]) -> SettingsType:
    return settings.from_environment(given_settings(flags, settings))
