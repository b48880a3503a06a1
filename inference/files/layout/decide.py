"""From a table's profile and the user's options to a `FileSpec`.

`Undecided` asks the user about a point that the table leaves open.
"""

from dataclasses import replace

from inference.errors import InputError
from inference.files import templates
from inference.files.ambiguity import Keywords, Undecided
from inference.files.layout import column_names
from inference.files.layout.multiple_choice import choices_spec
from inference.files.layout.pairs import pairs_spec
from inference.files.layout.profile import USUALLY, Profile
from inference.files.layout.texts import texts_spec
from inference.files.options import (
    TARGET_IN_ASTERISKS,
    ChoiceOptions,
    PairOptions,
    TableOptions,
    TextOptions,
)
from inference.files.spec import FileSpec
from inference.files.table import Table

MAX_UNREAD = 6  # unread columns of prose that the report names
MIN_CELLS_FOR_SPACE_MARK = 3  # in fewer cells, a shared mark may be chance


def decide(profile: Profile, options: TableOptions, has_shared_context: bool) -> FileSpec:
    """Give each column its role, or raise `Undecided`.

    `has_shared_context` tells whether the user gave one context for all the rows.
    """
    table = profile.table
    options = _with_exact_names(options, table)
    if isinstance(options, PairOptions):
        spec = pairs_spec(profile, options, has_shared_context)
    elif isinstance(options, ChoiceOptions):
        spec = choices_spec(profile, options, has_shared_context)
    else:
        assert isinstance(options, TextOptions)
        spec = texts_spec(profile, options, has_shared_context)
        if options.target_column and not spec.target:
            raise InputError(
                f"{table.name} is read as replies or regions, which have no targets; leave out "
                "`target_column`."
            )
    _check_one_context(table, spec, has_shared_context)
    spec = replace(spec, dialect=table.dialect, verbatim=options.verbatim, joiner=options.joiner)
    if isinstance(options, TextOptions):
        spec = replace(spec, space_mark=_space_mark(profile, options, spec))
    if table.is_plain_text:  # plain text has no other columns to group by or to carry
        return spec
    return _with_other_columns(profile, options, spec)


def _with_other_columns(profile: Profile, options: TableOptions, spec: FileSpec) -> FileSpec:
    """Add the roles of the columns that the model does not read: group, item and carried."""
    others = [name for name in profile.table.columns if name not in spec.read_columns]
    group = _group_column(options, others)
    item = _item_column(options, spec, others)
    spec = replace(spec, group=group, item=item)
    carried = _carried_columns(profile.table, spec, others)
    unread = profile.prose_columns(without=spec.used_columns)
    return replace(spec, carried=carried, unread=tuple(unread[:MAX_UNREAD]))


def _carried_columns(table: Table, spec: FileSpec, non_input_columns: list[str]) -> tuple[str, ...]:
    """List the columns and nested fields that are copied unchanged into the results.

    `non_input_columns` are the table's columns that are not input to the model.
    """
    input_columns = spec.read_columns
    answer_columns = []
    if spec.chat and spec.chat.prompts:
        # An "answer" to a prompt is model input (the reply), but is copied too. If the user scores
        # choices for these prompts instead, the results still need the right answer.
        answer_columns = column_names.named(input_columns, column_names.PLAIN_ANSWER)
    columns = [name for name in table.columns if name in (*non_input_columns, *answer_columns)]
    # Nested fields that have a role but are not model input, such as the group "meta.source".
    nested = [name for name in spec.used_columns if name not in (*table.columns, *input_columns)]
    return (*columns, *nested)


def _with_exact_names(options: TableOptions, table: Table) -> TableOptions:
    """Return the options with each column's name or number replaced by its exact name."""
    exact: Keywords = {}
    for setting, value in options.non_defaults.items():
        names_a_column = setting.endswith("column") or setting in ("good", "bad", "group")
        # The value "*" names no column. It says that the texts mark their targets with asterisks.
        means_asterisks = setting == "target_column" and value == TARGET_IN_ASTERISKS
        if setting == "template":
            exact[setting] = templates.rename_fields(
                value, lambda name: table.column(name, "template")
            )
        elif names_a_column and isinstance(value, tuple):
            exact[setting] = tuple(table.column(name, setting) for name in value)
        elif names_a_column and value and not means_asterisks:
            exact[setting] = table.column(value, setting)
    return replace(options, **exact)


def _check_one_context(table: Table, spec: FileSpec, has_shared_context: bool) -> None:
    """Refuse options that would give a text its context in two ways."""
    if spec.context and spec.context_template:
        raise InputError("Both `context_column` and `template` were given; use just one.")
    if not has_shared_context:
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
    """Return the user's `space_mark`. Without one, raise `Undecided` if a mark may mean a space.

    A mark may stand for a space in two ways. "_" may join the words of one region, as in "the_man".
    A mark that is in nearly every cell may separate a sentence's regions, as in "He / left".
    """
    if options.space_mark is not None:
        return options.space_mark
    if options.verbatim or spec.chat or spec.choices:
        return None
    cells_are_regions = spec.joined or spec.are_regions
    for name in spec.texts:
        cell_count = profile[name].filled_count
        # A text with a target is measured by that target, and not by regions.
        cells_may_hold_regions = not spec.target and cell_count >= MIN_CELLS_FOR_SPACE_MARK
        for mark, marked_count in profile[name].space_marks.items():
            is_in_nearly_all = marked_count >= USUALLY * cell_count
            separates_regions = cells_may_hold_regions and is_in_nearly_all
            joins_words = cells_are_regions and mark == "_"
            if separates_regions or joins_words:
                why = f"In {profile.table.name}, {mark!r} in {name!r} may stand for a space"
                readings = [{"space_mark": mark}, {"space_mark": ""}]
                raise Undecided(why, readings, "give `space_mark`")
    return None


def _group_column(options: TableOptions, columns: list[str]) -> str | None:
    """Find the column, among these, by whose values the results are summed up."""
    if options.group is not None:
        return options.group or None
    if isinstance(options, PairOptions):
        return column_names.first_named(columns, column_names.GROUP_OF_PAIRS)
    return column_names.first_named(columns, column_names.GROUP_OF_TEXTS)


def _item_column(options: TableOptions, spec: FileSpec, columns: list[str]) -> str | None:
    """Find the column of items, which confidence intervals need if each row is scored alone."""
    if spec.joined or not isinstance(options, TextOptions):
        return None
    # The option is a tuple of columns, of which only the first is used here.
    users_column = options.item_column[0] if options.item_column else None
    return users_column or column_names.first_named(columns, column_names.ITEM)
