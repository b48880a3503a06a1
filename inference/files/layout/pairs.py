"""Deciding the roles of the columns in a table of minimal pairs or of preferences.

A pair's two "sides" are its good text and its bad text. To "ask" is to raise `Undecided`, whose
"forks" are the options among which the user chooses.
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
from inference.files.layout.contexts import are_replies, chat_of, context_column
from inference.files.layout.profile import Profile
from inference.files.options import PairOptions
from inference.files.spec import FileSpec, quoted_names

MAX_OFFERED_ALONE = 2  # columns that are each offered as the whole context
SIDES = {"good": column_names.GOOD, "bad": column_names.BAD}


def named_sides(profile: Profile) -> dict[str, str]:
    """Return {"good": column, "bad": column}, for each side that just one column is named like."""
    sides = {}
    for side, patterns in SIDES.items():
        # A column such as "correct" may hold only a verdict.
        columns = [
            name
            for name in column_names.named(profile.table.columns, patterns)
            if profile[name].shape != Shape.NUMBER and could_be_reply(profile, name)
        ]
        if len(columns) == 1:
            sides[side] = columns[0]
    return sides


def pairs_spec(profile: Profile, options: PairOptions, has_context: bool) -> FileSpec:
    """Decide which columns hold the good and the bad text, and their context or prompt.

    `has_context` tells whether the user gave one context for all the rows.
    """
    users_sides = {}
    if options.good:
        users_sides["good"] = options.good
    if options.bad:
        users_sides["bad"] = options.bad
    sides = named_sides(profile) | users_sides
    if len(sides) < 2:
        raise _which_sides(profile, users_sides or sides)
    if sides["good"] == sides["bad"] and len(users_sides) == 1:
        # The user gave one side the column that is named like the other, which is now unknown.
        raise _which_sides(profile, users_sides)
    texts = (sides["good"], sides["bad"])
    if are_replies(profile, options, texts):
        return FileSpec(texts=texts, is_pair=True, chat=chat_of(profile, options, texts))
    context = context_column(profile, options, texts)
    is_context_settled = (
        context or options.template or has_context or options.context_column is not None
    )
    if not is_context_settled:
        _check_no_unread_context(profile, texts)
    return FileSpec(texts=texts, is_pair=True, context=context, context_template=options.template)


def _which_sides(profile: Profile, known_sides: dict[str, str]) -> InputError:
    """Return the error that asks which columns are the sides.

    If each row has only one text, return a plain refusal instead.
    """
    table = profile.table
    prose = profile.prose_columns(without=known_sides.values())
    words = word_columns(profile, profile.columns(without=known_sides.values()))
    is_flat = not any(isinstance(profile[name].first_cell, list | dict) for name in table.columns)
    has_one_text = is_flat and not known_sides and len(prose) == 1 and len(words) < 2
    if table.is_plain or has_one_text:
        return InputError(
            f"{table.name} has one text in each row, and pairs on alternating lines are not read; "
            "put each pair in one row, under the columns good and bad."
        )
    forks: list[Keywords] = []
    if known_sides:
        missing_side = "bad" if "good" in known_sides else "good"
        forks = [{**known_sides, missing_side: name} for name in [*prose, *words]]
    else:
        guesses = [
            version_columns(profile, prose),  # two similar texts
            words,  # two single words
            prose[-2:],  # the last two columns of prose
        ]
        for columns in guesses:
            if len(columns) > 1:
                first, second = columns[:2]
                forks += [{"good": first, "bad": second}, {"good": second, "bad": first}]
    why = f"In {table.name}, no two columns are plainly the good and the bad sentences"
    return Undecided(why, forks, "name them with `good` and `bad`")


def _check_no_unread_context(profile: Profile, sides: tuple[str, str]) -> None:
    """Ask if another column of prose, which would stay unread, may be the context of both sides."""
    contexts = profile.prose_columns(without=sides)
    good = profile[sides[0]]
    is_a_sentence = good.is_prose and not good.starts_lowercase
    is_a_reply = column_names.fits(good.name, column_names.PREFERENCE)
    if is_a_sentence and not is_a_reply:  # it can stand alone, so only a prompt raises a doubt
        contexts = column_names.named(contexts, column_names.PROMPT)
    if contexts:
        forks: list[Keywords] = [as_context(contexts), {"context_column": ""}]
        forks += [as_context([name]) for name in contexts[:MAX_OFFERED_ALONE]]
        names = quoted_names(contexts[:MAX_QUOTED])
        why = f"In {profile.table.name}, {names} may be the context of both sides"
        raise Undecided(why, forks, "give `context_column`")
