"""Deciding the roles of the columns in a table of minimal pairs or of preferences.

A pair's two "sides" are its good text and its bad text.
"""

from inference.errors import InputError
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.candidates import (
    MAX_QUOTED,
    as_context,
    could_be_reply,
    version_columns,
    word_columns,
)
from inference.files.layout.contexts import are_replies, chat_of, find_context_column
from inference.files.layout.profile import Profile
from inference.files.options import PairOptions
from inference.files.spec import FileSpec, quoted_names

MAX_OFFERED_ALONE = 2  # columns that are each offered as the whole context
SIDES = {"good": column_names.GOOD, "bad": column_names.BAD}


def named_sides(profile: Profile) -> dict[str, str]:
    """Find the columns of the good and the bad texts by their names, as {"good": …, "bad": …}.

    A side is left out unless exactly one column matches it.
    """
    sides = {}
    for side, patterns in SIDES.items():
        # Skip a column such as "correct" if it holds labels like 1 or "yes", and not texts.
        columns = [
            name
            for name in column_names.named(profile.table.columns, patterns)
            if profile[name].shape != Shape.NUMBER and could_be_reply(profile, name)
        ]
        if len(columns) == 1:
            sides[side] = columns[0]
    return sides


def pairs_spec(profile: Profile, options: PairOptions, has_shared_context: bool) -> FileSpec:
    """Decide which columns hold the good and the bad text, and their context or prompt.

    `has_shared_context` tells whether the user gave one context for all the rows.
    """
    users_sides = {}
    if options.good:
        users_sides["good"] = options.good
    if options.bad:
        users_sides["bad"] = options.bad
    sides = named_sides(profile) | users_sides
    if len(sides) < 2:
        raise _unknown_pair_columns_error(profile, users_sides or sides)
    if sides["good"] == sides["bad"] and len(users_sides) == 1:
        # For example, the user passed good="bad". That leaves no column for the bad text.
        raise _unknown_pair_columns_error(profile, users_sides)
    texts = (sides["good"], sides["bad"])
    if are_replies(profile, options, texts):
        return FileSpec(texts=texts, is_pair=True, chat=chat_of(profile, options, texts))
    context = find_context_column(profile, options, texts)
    is_context_settled = (
        context or options.template or has_shared_context or options.context_column is not None
    )
    if not is_context_settled:
        _check_no_unread_context(profile, texts)
    return FileSpec(texts=texts, is_pair=True, context=context, context_template=options.template)


def _unknown_pair_columns_error(profile: Profile, known_sides: dict[str, str]) -> InputError:
    """Return the error for a table whose good and bad columns are not both known.

    The error offers the likely pairs of columns, or refuses a file with only one text in each row.
    `known_sides` maps "good" or "bad" to its column, if one of the two is known.
    """
    table = profile.table
    prose_columns = profile.prose_columns(without=known_sides.values())
    single_word_columns = word_columns(profile, profile.columns(without=known_sides.values()))
    has_one_text_column = (
        not known_sides and len(prose_columns) == 1 and len(single_word_columns) < 2
    )
    # A list or a dict in one cell could hold both texts.
    has_nested_cells = any(
        isinstance(profile[name].first_cell, list | dict) for name in table.columns
    )
    if table.is_plain_text or (has_one_text_column and not has_nested_cells):
        return InputError(
            f"{table.name} has one text in each row, and pairs on alternating lines are not read; "
            "put each pair in one row, under the columns good and bad."
        )
    if known_sides:
        missing_side = "bad" if "good" in known_sides else "good"
        readings: list[Keywords] = [
            {**known_sides, missing_side: name} for name in [*prose_columns, *single_word_columns]
        ]
    else:
        readings = _guessed_pairs(profile, prose_columns, single_word_columns)
    why = f"In {table.name}, no two columns are plainly the good and the bad sentences"
    return Undecided(why, readings, "name them with `good` and `bad`")


def _guessed_pairs(
    profile: Profile, prose_columns: list[str], single_word_columns: list[str]
) -> list[Keywords]:
    """List the likely pairs of columns as {"good": …, "bad": …}, each pair in both orders."""
    guesses = [
        version_columns(profile, prose_columns),  # two similar texts
        single_word_columns,  # two single words
        prose_columns[-2:],  # the last two columns of prose
    ]
    readings: list[Keywords] = []
    for columns in guesses:
        if len(columns) > 1:
            first, second = columns[:2]
            readings += [{"good": first, "bad": second}, {"good": second, "bad": first}]
    return readings


def _check_no_unread_context(profile: Profile, sides: tuple[str, str]) -> None:
    """Raise `Undecided` if a column of prose that would stay unread may be the pair's context."""
    possible_contexts = _possible_contexts(profile, sides)
    if not possible_contexts:
        return
    all_together = as_context(possible_contexts)
    no_context: Keywords = {"context_column": ""}
    one_at_a_time = [as_context([name]) for name in possible_contexts[:MAX_OFFERED_ALONE]]
    names = quoted_names(possible_contexts[:MAX_QUOTED])
    why = f"In {profile.table.name}, {names} may be the context of both sides"
    raise Undecided(why, [all_together, no_context, *one_at_a_time], "give `context_column`")


def _possible_contexts(profile: Profile, sides: tuple[str, str]) -> list[str]:
    """List the columns of prose that may be the context of a pair's (good, bad) columns."""
    other_prose = profile.prose_columns(without=sides)
    good = profile[sides[0]]
    is_a_sentence = good.is_prose and not good.starts_lowercase
    is_a_reply = column_names.fits(good.name, column_names.PREFERENCE)
    if is_a_sentence and not is_a_reply:
        # A whole sentence needs no context, so only the columns that are named like a prompt count.
        return column_names.named(other_prose, column_names.PROMPT)
    return other_prose
