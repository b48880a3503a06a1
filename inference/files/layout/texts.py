"""The roles of the columns in a table of texts."""

import re

from inference.errors import InputError
from inference.files.ambiguity import Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.candidates import is_reply, sentence_parts, which_text, word_columns
from inference.files.layout.contexts import (
    are_replies,
    chat_of,
    context_column,
    named_contexts,
)
from inference.files.layout.pairs import named_sides
from inference.files.layout.plain_text import plain_spec
from inference.files.layout.profile import Profile, Trait
from inference.files.layout.replies import replies_spec, usual_reply
from inference.files.layout.target_columns import check_no_targets, target_of
from inference.files.layout.word_rows import joined_rows
from inference.files.options import TextOptions
from inference.files.spec import FileSpec, listed


def texts_spec(profile: Profile, options: TextOptions, has_context: bool) -> FileSpec:
    """Find the text, what is read before it, and whether rows are joined."""
    if profile.table.is_plain:
        return plain_spec(profile, options)
    texts = options.column
    if not texts:
        _check_no_pairs(profile, options)
        usual = _usual_texts(profile, options)
        if reply := usual_reply(profile, options, usual):
            return replies_spec(profile, options, reply)
        texts = (_one_text(profile, options, usual),)
    if are_replies(profile, options, texts):
        return FileSpec(texts=texts, chat=chat_of(profile, options, texts))

    context = context_column(profile, options, texts)
    if len(texts) > 1 and options.each_alone is False:
        return FileSpec(
            texts=texts, are_regions=True, context=context, context_template=options.template
        )
    target = target_of(profile, options, texts[0])
    joined = None
    if not target and len(texts) == 1:
        joined = joined_rows(profile, options, texts[0], context)
    if joined:
        _check_no_markup(profile, options, texts[0])
    is_alone = not (context or options.template or has_context or target or joined)
    if is_alone and len(texts) == 1:
        _check_stands_alone(profile, options, texts[0])
    if not (options.column or joined):
        _check_no_other_text(profile, options, texts[0], context, target)
    if not options.column:
        _check_no_fuller_spelling(profile, texts[0])
    if options.target_column is None and not (target or joined):
        check_no_targets(profile, texts[0])
    return FileSpec(
        texts=texts,
        context=context,
        context_template=options.template,
        target=target,
        joined=joined,
    )


def _check_no_markup(profile: Profile, options: TextOptions, text: str) -> None:
    if profile[text].share(Trait.HAS_TAG) >= 0.01 and not options.verbatim:
        raise InputError(
            f"In {profile.table.name}, words in {text!r} hold a marker such as <EOS>; remove the "
            "markers, or score them as text with `verbatim=True`."
        )


def _check_no_pairs(profile: Profile, options: TextOptions) -> None:
    sides = named_sides(profile)
    if len(sides) < 2:
        return
    if column_names.fits(sides["good"], column_names.PREFERENCE) or not _usual_texts(
        profile, options
    ):
        good, bad = sides.values()
        raise Undecided(
            f"{profile.table.name} holds pairs, in {good!r} and {bad!r}, which the command pairs "
            "and score_pairs compare",
            [{"column": [good, bad]}, {"column": good}, {"column": bad}],
            "or name one with `column`",
        )


def _usual_texts(profile: Profile, options: TextOptions) -> list[str]:
    """List the columns that are named like a text, unless they number or name the rows."""
    free = profile.unnamed(options)
    found = column_names.named(free, column_names.TEXT)
    wordy = [name for name in found if profile[name].is_wordy]
    if wordy or profile.prose() or word_columns(profile, free):
        found = wordy
    if len(found) == 2:
        found = [name for name in found if column_names.plain(name) != "region"] or found
    has_context = options.context_column or options.template or named_contexts(profile, options)
    if has_context and not found:
        return [
            n for n in column_names.named(free, column_names.CONTINUATION) if is_reply(profile, n)
        ]
    return found


def _one_text(profile: Profile, options: TextOptions, usual: list[str]) -> str:
    """Find the column with a usual name, or else the only one of prose."""
    words = [name for name in usual if profile[name].shape == Shape.WORD]
    if len(usual) > 1 and len(words) == 1:
        return words[0]  # the others may name its items, which is checked later
    if len(usual) == 1:
        return usual[0]
    prose = profile.prose(without=options.named_columns)
    if len(prose) == 1 and not usual:
        return prose[0]
    if not any(profile[name].filled for name in profile.table.columns):
        first = next(profile.table.rows())
        cause = first.error or "It is empty."
        raise InputError(f"No row of {profile.table.name} can be read. Row {first.number}: {cause}")
    raise which_text(profile, options, "no one column is plainly the text")


def _check_stands_alone(profile: Profile, options: TextOptions, text: str) -> None:
    """Ask before single words are scored alone, while another column holds prose."""
    is_settled = options.each_alone or options.context_column is not None
    prose = profile.prose(without=[text])
    if prose and profile[text].shape == Shape.WORD and not is_settled:
        why = f"the words in {text!r} would be scored alone, though {prose[0]!r} holds prose"
        raise which_text(profile, options, why)


def _check_no_other_text(
    profile: Profile, options: TextOptions, text: str, context: str | None, target: str | None
) -> None:
    """Ask if the column that was found looks like only one part of each sentence."""
    if target:
        return
    column = profile[text]
    others = profile.columns(without=[text, context, *options.named_columns])
    if rivals := [n for n in column_names.named(others, column_names.TEXT) if profile[n].is_prose]:
        raise which_text(profile, options, f"the text could be {text!r} or {rivals[0]!r}")
    if not column.is_prose or column_names.fits(text, column_names.CONTINUATION):
        return
    parts = sentence_parts(profile, profile.columns(without=[context, *options.named_columns]))
    if text in parts:
        raise which_text(profile, options, f"each sentence may run across {listed(parts)}")
    words = word_columns(profile, others)
    endings = []
    if column.share(Trait.HAS_BLANK) >= 0.8:
        endings = words
    elif column.is_unfinished:
        endings = [name for name in words if profile[name].starts_small]
    if endings:
        raise which_text(profile, options, f"the words in {endings[0]!r} may complete {text!r}")
    if context or options.template:
        return
    earlier = column_names.named(profile.prose(without=[text]), column_names.PERHAPS_CONTEXT)
    if earlier and options.context_column is None:
        why = f"In {profile.table.name}, {earlier[0]!r} may be the context of {text!r}"
        forks = [{"context_column": name} for name in (*earlier[:3], "")]
        raise Undecided(why, forks, "give `context_column`")
    openings = [n for n in (*words, *profile.prose(without=[text])) if not profile[n].starts_small]
    if column.starts_small and openings:
        raise which_text(profile, options, f"the texts in {text!r} may go on from {openings[0]!r}")
    is_only_a_prompt = column_names.fits(text, (*column_names.CONTEXT, *column_names.PROMPT))
    if is_only_a_prompt and (words or column_names.named(others, column_names.REPLY)):
        raise which_text(profile, options, f"the only prose, in {text!r}, is named like a prompt")


def _check_no_fuller_spelling(profile: Profile, text: str) -> None:
    """Ask if another column has the same words with punctuation, as "word_with_punct" has."""

    def has_same_letters(own: object, other: object) -> bool:
        return re.sub(r"\W", "", str(own)).casefold() == re.sub(r"\W", "", str(other)).casefold()

    stops = profile[text].count(Trait.ENDS_SENTENCE)
    for name in profile.columns(without=[text]):
        is_fuller = profile[name].is_wordy and profile[name].count(Trait.ENDS_SENTENCE) > stops
        is_alike = profile[name].shape == profile[text].shape
        is_alike = is_alike and has_same_letters(profile[text].first, profile[name].first)
        if is_fuller and is_alike and profile.share(has_same_letters, text, name) > 0.9:
            why = f"In {profile.table.name}, the text could be {name!r} or {text!r}"
            raise Undecided(why, [{"column": name}, {"column": text}], "name it with `column`")
