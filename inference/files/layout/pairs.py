"""The roles of the columns in a table of minimal pairs or of preferences."""

from inference.errors import InputError
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.candidates import after, alike, is_reply, word_columns
from inference.files.layout.contexts import are_replies, chat_of, context_column
from inference.files.layout.profile import Profile
from inference.files.options import PairOptions
from inference.files.spec import FileSpec, listed

SIDES = {"good": column_names.GOOD, "bad": column_names.BAD}


def named_sides(profile: Profile) -> dict[str, str]:
    """Find the columns that are named like a pair's sides. "correct" may hold only a verdict."""
    sides = {}
    for side, patterns in SIDES.items():
        found = column_names.named(profile.table.columns, patterns)
        found = [n for n in found if profile[n].shape != Shape.NUMBER and is_reply(profile, n)]
        if len(found) == 1:
            sides[side] = found[0]
    return sides


def pairs_spec(profile: Profile, options: PairOptions, has_context: bool) -> FileSpec:
    given = {side: name for side in SIDES if (name := getattr(options, side))}
    sides = named_sides(profile) | given
    if len(sides) < 2 or (sides["good"] == sides["bad"] and len(given) < 2):
        raise _which_sides(profile, given or sides)
    texts = (sides["good"], sides["bad"])
    if are_replies(profile, options, texts):
        return FileSpec(texts=texts, is_pair=True, chat=chat_of(profile, options, texts))
    context = context_column(profile, options, texts)
    if not (context or options.template or has_context) and options.context_column is None:
        _check_stand_alone(profile, texts)
    return FileSpec(texts=texts, is_pair=True, context=context, context_template=options.template)


def _which_sides(profile: Profile, known: dict[str, str]) -> InputError:
    table = profile.table
    prose = profile.prose(without=known.values())
    words = word_columns(profile, profile.columns(without=known.values()))
    is_flat = not any(isinstance(profile[name].first, list | dict) for name in table.columns)
    if table.is_plain or (is_flat and not known and len(prose) == 1 and len(words) < 2):
        return InputError(
            f"{table.name} has one text in each row, and pairs on alternating lines are not read; "
            "put each pair in one row, under the columns good and bad."
        )
    forks: list[Keywords] = []
    if known:
        side = "bad" if "good" in known else "good"
        forks = [{**known, side: name} for name in [*prose, *words]]
    else:
        for columns in (alike(profile, prose), words, prose[-2:]):
            if len(columns) > 1:
                first, second = columns[:2]
                forks += [{"good": first, "bad": second}, {"good": second, "bad": first}]
    why = f"In {table.name}, no two columns are plainly the good and the bad sentences"
    return Undecided(why, forks, "name them with `good` and `bad`")


def _check_stand_alone(profile: Profile, sides: tuple[str, str]) -> None:
    """Ask if the sides may go on from some prose that would stay unread."""
    unread = profile.prose(without=sides)
    good = profile[sides[0]]
    is_sentence = good.is_prose and not good.starts_small
    is_a_reply = column_names.fits(good.name, column_names.PREFERENCE)
    before = (
        column_names.named(unread, column_names.PROMPT)
        if is_sentence and not is_a_reply
        else unread
    )
    if before:
        forks = [after(before), {"context_column": ""}, *(after([name]) for name in before[:2])]
        why = f"In {profile.table.name}, {listed(before[:4])} may be the context of both sides"
        raise Undecided(why, forks, "give `context_column`")
