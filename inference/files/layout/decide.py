"""From a table's profile and the user's options to a `FileSpec`."""

from dataclasses import replace
from typing import Any

from inference.errors import InputError
from inference.files import templates
from inference.files.ambiguity import Undecided
from inference.files.layout import column_names
from inference.files.layout.multiple_choice import choices_spec
from inference.files.layout.pairs import pairs_spec
from inference.files.layout.profile import Profile
from inference.files.layout.texts import texts_spec
from inference.files.options import (
    ASTERISKS,
    ChoiceOptions,
    PairOptions,
    TableOptions,
    TextOptions,
)
from inference.files.spec import FileSpec
from inference.files.table import Table


def decide(profile: Profile, options: TableOptions, has_context: bool) -> FileSpec:
    """Give each column its role, or raise `Undecided`.

    `has_context` tells whether the user gave one context for all the rows.
    """
    table = profile.table
    options = _with_exact_names(options, table)
    if isinstance(options, PairOptions):
        spec = pairs_spec(profile, options, has_context)
    elif isinstance(options, ChoiceOptions):
        spec = choices_spec(profile, options, has_context)
    else:
        assert isinstance(options, TextOptions)
        spec = texts_spec(profile, options, has_context)
    _check_one_context(table, spec, has_context)
    spec = replace(spec, dialect=table.dialect, verbatim=options.verbatim, joiner=options.joiner)
    if isinstance(options, TextOptions):
        spec = replace(spec, space_mark=_space_mark(profile, options, spec))
    if table.is_plain:
        return spec
    free = [name for name in table.columns if name not in spec.read]
    spec = replace(spec, group=_group(options, free), item=_item(options, spec, free))
    nested = [name for name in spec.used if name not in (*table.columns, *spec.read)]
    # A test's answer is carried too, to stand beside the choices that take its place.
    answers = column_names.named(spec.read, ("answer",)) if spec.chat and spec.chat.prompts else []
    carried = [name for name in table.columns if name in (*free, *answers)]
    unread = profile.prose(without=spec.used)
    return replace(spec, carried=(*carried, *nested), unread=tuple(unread[:6]))


def _with_exact_names(options: TableOptions, table: Table) -> TableOptions:
    """Spell the columns that the user named as the table does."""
    exact: dict[str, Any] = {}
    for setting, value in options.given.items():
        is_a_column = setting.endswith("column") or setting in ("good", "bad", "group")
        if setting == "template":
            exact[setting] = templates.renamed(value, lambda name: table.column(name, "template"))
        elif is_a_column and isinstance(value, tuple):
            exact[setting] = tuple(table.column(name, setting) for name in value)
        elif is_a_column and value and (setting, value) != ("target_column", ASTERISKS):
            exact[setting] = table.column(value, setting)
    return replace(options, **exact)


def _check_one_context(table: Table, spec: FileSpec, has_context: bool) -> None:
    if spec.context and spec.context_template:
        raise InputError("Both `context_column` and `template` were given; use just one.")
    if not has_context:
        return
    if spec.chat:
        raise InputError(f"{table.name} holds whole conversations; leave out `context`.")
    if spec.context_template:
        raise InputError("Both `context` and `template` were given; use just one.")
    if spec.context:
        raise InputError(
            f"{table.name} has contexts of its own in {spec.context!r}; leave out `context`, or "
            "pass over that column with `context_column=''`."
        )


def _space_mark(profile: Profile, options: TextOptions, spec: FileSpec) -> str | None:
    """Ask about a mark that a program for reading studies would show as a space.

    An underscore joins the words of a region, and a mark in nearly every sentence parts regions.
    """
    if options.space_mark is not None or options.verbatim or spec.chat or spec.choices:
        return options.space_mark
    has_regions = spec.joined or spec.are_regions
    for column in (profile[name] for name in spec.texts):
        for mark, count in column.space_marks.items():
            is_usual = not spec.target and column.filled > 2 and count >= 0.8 * column.filled
            if is_usual or (has_regions and mark == "_"):
                why = f"In {profile.table.name}, {mark!r} in {column.name!r} may stand for a space"
                raise Undecided(
                    why, [{"space_mark": mark}, {"space_mark": ""}], "give `space_mark`"
                )
    return None


def _group(options: TableOptions, free: list[str]) -> str | None:
    if options.group is not None:
        return options.group or None
    is_pairs = isinstance(options, PairOptions)
    return column_names.first_named(
        free, column_names.GROUP_OF_PAIRS if is_pairs else column_names.GROUP_OF_TEXTS
    )


def _item(options: TableOptions, spec: FileSpec, free: list[str]) -> str | None:
    """Find the column that tells an interval's items apart, among rows that are scored alone."""
    if spec.joined or not isinstance(options, TextOptions):
        return None
    return next(iter(options.item_column), None) or column_names.first_named(
        free, column_names.ITEM
    )
