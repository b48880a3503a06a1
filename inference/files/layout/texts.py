"""Deciding the roles of the columns in a table of texts.

`text` is the name of the column to score. To "ask" is to raise `Undecided`, which has the user
choose among ways to read the table.
"""

import re

from inference.errors import InputError
from inference.files.ambiguity import Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.candidates import (
    could_be_reply,
    sentence_parts,
    which_text,
    word_columns,
)
from inference.files.layout.contexts import (
    are_replies,
    chat_of,
    context_column,
    named_contexts,
)
from inference.files.layout.pairs import named_sides
from inference.files.layout.plain_text import plain_spec
from inference.files.layout.profile import Profile, Trait
from inference.files.layout.replies import find_reply_column, replies_spec
from inference.files.layout.target_columns import check_no_targets, target_of
from inference.files.layout.word_rows import how_rows_join
from inference.files.options import TextOptions
from inference.files.spec import FileSpec, quoted_names

MAX_OFFERED_CONTEXTS = 3
MIN_TAG_SHARE = 0.01  # of a column's words, from which markers such as <EOS> are refused
MIN_SAME_LETTERS_SHARE = 0.9  # of the rows, from which two columns hold the same words


def texts_spec(profile: Profile, options: TextOptions, has_context: bool) -> FileSpec:
    """Find the columns of the text, its context and its target, and whether rows are joined.

    `has_context` tells whether the user gave one context for all the rows.
    """
    if profile.table.is_plain:
        return plain_spec(profile, options)
    texts = options.column
    if not texts:
        _check_no_pairs(profile, options)
        named_like_text = _columns_named_like_text(profile, options)
        if reply := find_reply_column(profile, options, named_like_text):
            return replies_spec(profile, options, reply)
        texts = (_one_text(profile, options, named_like_text),)
    if are_replies(profile, options, texts):
        return FileSpec(texts=texts, chat=chat_of(profile, options, texts))
    return _spec_without_chat(profile, options, texts, has_context)


def _spec_without_chat(
    profile: Profile, options: TextOptions, texts: tuple[str, ...], has_context: bool
) -> FileSpec:
    """Find the context and the target of these text columns, and whether their rows are joined.

    Ask if the cells cast doubt on the result.
    """
    context = context_column(profile, options, texts)
    # Several columns that are not each scored alone are the regions of one sentence.
    if len(texts) > 1 and options.each_alone is False:
        return FileSpec(
            texts=texts, are_regions=True, context=context, context_template=options.template
        )
    text = texts[0]  # of several versions, the first speaks for all
    has_versions = len(texts) > 1
    target = target_of(profile, options, text)
    joined = None
    if not target and not has_versions:
        joined = how_rows_join(profile, options, text, context)

    if joined:
        _check_no_markup(profile, options, text)
    is_scored_whole = not target and not joined
    follows_something = context or options.template or has_context
    if is_scored_whole and not follows_something and not has_versions:
        _check_stands_alone(profile, options, text)
    if not options.column:  # we chose the column, so the cells must not contradict it
        if is_scored_whole:
            _check_no_other_text(profile, options, text, context)
        _check_no_fuller_spelling(profile, text)
    if is_scored_whole and options.target_column is None:
        check_no_targets(profile, text)
    return FileSpec(
        texts=texts,
        context=context,
        context_template=options.template,
        target=target,
        joined=joined,
    )


def _check_no_markup(profile: Profile, options: TextOptions, text: str) -> None:
    """Refuse words such as "end.<EOS>", whose markers would be scored as text."""
    if profile[text].share(Trait.HAS_TAG) >= MIN_TAG_SHARE and not options.verbatim:
        raise InputError(
            f"In {profile.table.name}, words in {text!r} hold a marker such as <EOS>; remove the "
            "markers, or score them as text with `verbatim=True`."
        )


def _check_no_pairs(profile: Profile, options: TextOptions) -> None:
    """Ask if the table holds pairs, such as "good" and "bad".

    A column that is named like a text settles it, unless the pairs are preferences.
    """
    sides = named_sides(profile)
    if len(sides) < 2:
        return
    good, bad = sides["good"], sides["bad"]
    are_preferences = column_names.fits(good, column_names.PREFERENCE)
    if not are_preferences and _columns_named_like_text(profile, options):
        return
    raise Undecided(
        f"{profile.table.name} holds pairs, in {good!r} and {bad!r}, which the command pairs "
        "and score_pairs compare",
        [{"column": [good, bad]}, {"column": good}, {"column": bad}],
        "or name one with `column`",
    )


def _columns_named_like_text(profile: Profile, options: TextOptions) -> list[str]:
    """List the columns with a usual name for a text, leaving out those that hold ids or labels.

    If there are none but there is a context, list those named like a continuation.
    """
    unassigned = profile.columns_without_role(options)
    if names := _without_region_labels(_texts_by_name(profile, unassigned)):
        return names
    has_context = options.context_column or options.template or named_contexts(profile, options)
    if not has_context:
        return []
    continuations = column_names.named(unassigned, column_names.CONTINUATION)
    return [name for name in continuations if could_be_reply(profile, name)]


def _texts_by_name(profile: Profile, columns: list[str]) -> list[str]:
    """List the columns that have a name such as "text", and hold text.

    One that holds numbers probably has ids, so it counts only if the table has no text at all.
    """
    names = column_names.named(columns, column_names.TEXT)
    holding_text = [name for name in names if profile[name].holds_text]
    table_has_text = holding_text or profile.prose_columns() or word_columns(profile, columns)
    return holding_text if table_has_text else names


def _without_region_labels(texts: list[str]) -> list[str]:
    """Drop a column named "region" if it is one of two, as it then has labels such as "verb"."""
    others = [name for name in texts if not column_names.fits(name, column_names.PLAIN_REGION)]
    return others if len(texts) == 2 and others else texts


def _one_text(profile: Profile, options: TextOptions, named_like_text: list[str]) -> str:
    """Choose the text column: the one that is named like a text, or else the only one of prose.

    Otherwise ask, or refuse a table that has no readable row.
    """
    of_single_words = [name for name in named_like_text if profile[name].shape == Shape.WORD]
    if len(named_like_text) > 1 and len(of_single_words) == 1:
        # Beside "word", a column such as "sentence" may only name the item.
        return of_single_words[0]
    if len(named_like_text) == 1:
        return named_like_text[0]
    prose = profile.prose_columns(without=options.named_columns)
    if len(prose) == 1 and not named_like_text:
        return prose[0]
    if not any(profile[name].filled_count for name in profile.table.columns):
        first = next(profile.table.rows())
        cause = first.error or "It is empty."
        raise InputError(f"No row of {profile.table.name} can be read. Row {first.number}: {cause}")
    raise which_text(profile, options, "no one column is plainly the text")


def _check_stands_alone(profile: Profile, options: TextOptions, text: str) -> None:
    """Ask before single words are scored alone, while another column holds prose."""
    if options.each_alone or options.context_column is not None:
        return  # the user has said that they stand alone
    prose = profile.prose_columns(without=[text])
    if prose and profile[text].shape == Shape.WORD:
        why = f"the words in {text!r} would be scored alone, though {prose[0]!r} holds prose"
        raise which_text(profile, options, why)


def _check_no_other_text(
    profile: Profile, options: TextOptions, text: str, context: str | None
) -> None:
    """Ask if another column could be the text, or if this one is only a part of each sentence."""
    others = profile.columns(without=[text, context, *options.named_columns])
    for rival in column_names.named(others, column_names.TEXT):
        if profile[rival].is_prose:
            raise which_text(profile, options, f"the text could be {text!r} or {rival!r}")
    if profile[text].is_prose and not column_names.fits(text, column_names.CONTINUATION):
        _check_is_whole_text(profile, options, text, context)


def _check_is_whole_text(
    profile: Profile, options: TextOptions, text: str, context: str | None
) -> None:
    """Ask if a column of prose may be only a sentence's middle, start or end, or a prompt."""
    others = profile.columns(without=[text, context, *options.named_columns])
    parts = sentence_parts(profile, profile.columns(without=[context, *options.named_columns]))
    if text in parts:
        raise which_text(profile, options, f"each sentence may run across {quoted_names(parts)}")
    words = word_columns(profile, others)
    _check_no_ending(profile, options, text, words)
    if context or options.template:
        return  # what comes before the text is settled
    _check_no_opening(profile, options, text, words)
    is_named_like_a_prompt = column_names.fits(text, (*column_names.CONTEXT, *column_names.PROMPT))
    if is_named_like_a_prompt and (words or column_names.named(others, column_names.REPLY)):
        raise which_text(profile, options, f"the only prose, in {text!r}, is named like a prompt")


def _check_no_ending(profile: Profile, options: TextOptions, text: str, words: list[str]) -> None:
    """Ask if one of the columns `words` may complete the text, as "tea" does "She poured the"."""
    endings = []
    if profile[text].has_blanks:
        endings = words
    elif profile[text].is_unfinished:
        endings = [name for name in words if profile[name].starts_lowercase]
    if endings:
        raise which_text(profile, options, f"the words in {endings[0]!r} may complete {text!r}")


def _check_no_opening(profile: Profile, options: TextOptions, text: str, words: list[str]) -> None:
    """Ask if another column may be the text's context, or the start of its sentence.

    For example, the text "hunts at night." may go on from "The owl". `words` names the other
    columns that hold single words.
    """
    prose = profile.prose_columns(without=[text])
    contexts = column_names.named(prose, column_names.PERHAPS_CONTEXT)
    if contexts and options.context_column is None:
        why = f"In {profile.table.name}, {contexts[0]!r} may be the context of {text!r}"
        forks = [{"context_column": name} for name in (*contexts[:MAX_OFFERED_CONTEXTS], "")]
        raise Undecided(why, forks, "give `context_column`")
    openings = [name for name in (*words, *prose) if not profile[name].starts_lowercase]
    if profile[text].starts_lowercase and openings:
        raise which_text(profile, options, f"the texts in {text!r} may go on from {openings[0]!r}")


def _check_no_fuller_spelling(profile: Profile, text: str) -> None:
    """Ask if another column has the same words with punctuation, as "word_with_punct" has."""
    column = profile[text]
    for name in profile.columns(without=[text]):
        other = profile[name]
        has_more_stops = other.count(Trait.ENDS_SENTENCE) > column.count(Trait.ENDS_SENTENCE)
        is_same_kind = other.holds_text and other.shape == column.shape
        if not has_more_stops or not is_same_kind:
            continue
        if not _have_same_letters(column.first_cell, other.first_cell):
            continue  # judging by the first cells saves a pass over the table
        if profile.share_of_rows(_have_same_letters, text, name) > MIN_SAME_LETTERS_SHARE:
            why = f"In {profile.table.name}, the text could be {name!r} or {text!r}"
            raise Undecided(why, [{"column": name}, {"column": text}], "name it with `column`")


def _have_same_letters(cell: object, other: object) -> bool:
    return re.sub(r"\W", "", str(cell)).casefold() == re.sub(r"\W", "", str(other)).casefold()
