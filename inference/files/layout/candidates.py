"""The readings that a question offers, when a table's names do not say what is to be scored."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import combinations, pairwise

from inference.files import templates
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.profile import Column, Profile, Trait
from inference.files.options import TextOptions
from inference.files.targets import is_target_of

MOST_COMBINED = 3  # readings that combine columns, which leaves room for a plain one
MOST_COMPARED = 12  # columns
VERDICTS = {"0", "1", "yes", "no", "true", "false", *"abcde"}
LATER_ELEMENT = re.compile(r"\.[1-9](\.|$)")  # of a list, as in "answers.1"
OPENING_NAMES = (*column_names.CONTEXT, *column_names.PROMPT, *column_names.PASSAGE)
KEY_NAMES = (
    *column_names.ITEM,
    *column_names.CONDITION,
    *column_names.PARTICIPANT,
    *column_names.ID,
    "label",
)


def which_text(profile: Profile, options: TextOptions, why: str) -> Undecided:
    """Ask which column is the text, and what is read before it."""
    free = profile.columns(without=set(options.named_columns) - set(options.column))
    prose = [name for name in free if profile[name].is_prose]
    words = word_columns(profile, free)
    combined: list[Keywords] = []
    in_a_row: list[Keywords] = []
    if not (options.context_column or options.template or options.prompt_column):
        combined = [*_combined(profile, free, prose, words)]
        in_a_row = [*_in_a_row(profile, _plain(profile, prose))]
    usual = [name for name in column_names.named(free, column_names.TEXT) if profile[name].is_wordy]
    others = [name for name in free if profile[name].is_wordy]
    alone = [_alone(profile, name) for name in dict.fromkeys([*usual, *prose, *words, *others])]
    if options.context_column or options.template:
        alone = [{"column": each["column"]} for each in alone]
    has_versions = any(isinstance(each["column"], list) for each in combined)
    first = 1 if has_versions else 2  # of the readings of one column, which versions include
    forks = [*combined[:MOST_COMBINED], *alone[:first], *in_a_row, *alone[first:]]
    if options.column:
        forks = [each for each in forks if each["column"] == options.column[0]]
        forks += [{"target_column": options.column[0], "column": name} for name in prose[:1]]
        forks.append({"each_alone": True})
    return Undecided(f"In {profile.table.name}, {why}", forks, "name it with `column`")


def word_columns(profile: Profile, columns: Sequence[str]) -> list[str]:
    """List the columns of single words that could be scored."""
    varied = [name for name in columns if profile[name].has_varied_words]
    return [name for name in varied if not column_names.fits(name, KEY_NAMES)]


def after(columns: Sequence[str]) -> Keywords:
    """Give the options that read these columns as the context."""
    if len(columns) == 1:
        return {"context_column": columns[0]}
    return {"template": templates.joining(columns)}


def alike(profile: Profile, columns: Sequence[str]) -> list[str]:
    """Find columns that look like versions of one text, by their first cells."""
    firsts = {name: str(profile[name].first)[:300].split() for name in columns[:MOST_COMPARED]}
    pairs = [
        (a, b)
        for a, b in combinations(firsts, 2)
        if any(x != y for x, y in zip(firsts[a], firsts[b], strict=False))
        and SequenceMatcher(None, firsts[a], firsts[b]).ratio() >= 0.6
    ]
    return [pairs[0][0], *(b for a, b in pairs if a == pairs[0][0])] if pairs else []


def _combined(
    profile: Profile, free: list[str], prose: list[str], words: list[str]
) -> Iterator[Keywords]:
    """Yield the readings that use several columns, the likeliest first."""
    plain = _plain(profile, prose)
    replies = list(_replies(profile, free, prose))
    yield from (each for each in replies if each["column"] not in words)
    if regions := sentence_parts(profile, free):
        yield {"column": regions, "each_alone": False}
    targets = list(_targets(profile, plain, words))
    # A word that stands in a sentence, or in its blank, does not follow it.
    placed = [each for each in targets if _lacks_an_end(profile[each["column"]])]
    yield from placed
    yield from _endings(profile, free, plain, words)
    yield from (each for each in replies if each["column"] in words)
    if versions := alike(profile, plain):
        yield {"column": versions}
    yield from targets
    for series in column_names.numbered_series(prose)[:2]:  # such as the sentences of a passage
        if not alike(profile, series):
            yield {"column": series, "each_alone": False}
    if len(plain) > 1 and all(column_names.fits(name, OPENING_NAMES) for name in plain[:-1]):
        yield from _after_the_others(profile, plain)


def _in_a_row(profile: Profile, prose: list[str]) -> Iterator[Keywords]:
    """Yield readings of one column of prose after others, whatever their names."""
    orders = [prose] if len(prose) > 1 else []
    if len(prose) > 2:
        orders.insert(0, prose[:2])
    if len(prose) == 2 and profile[prose[1]].length > profile[prose[0]].length:
        orders.append(prose[::-1])  # a summary may stand before its source
    for order in orders:
        yield from _after_the_others(profile, order)


def _after_the_others(profile: Profile, columns: list[str]) -> Iterator[Keywords]:
    """Yield the reading of the last column after the others, unless it repeats them."""
    *context, text = columns
    if not str(profile[text].first).startswith(str(profile[context[-1]].first)):
        yield {"column": text, **after(context)}


def _plain(profile: Profile, prose: list[str]) -> list[str]:
    """Keep the columns of prose that are no turns, and that nearly every row has."""
    plain = [name for name in prose if not profile[name].has_turns]
    most = max((profile[name].filled for name in plain), default=0)
    return [name for name in plain if profile[name].filled >= 0.8 * most][:MOST_COMPARED]


def _replies(profile: Profile, free: list[str], prose: list[str]) -> Iterator[Keywords]:
    def is_named(name: str, patterns: column_names.Names) -> bool:
        return any(column_names.fits(step, patterns) for step in name.split("."))

    free = [name for name in free if not LATER_ELEMENT.search(name)]
    prose = [name for name in prose if name in free]
    replies = [
        name for name in free if is_named(name, column_names.REPLY) and is_reply(profile, name)
    ]
    replies.sort(key=lambda name: not profile[name].is_prose)
    asking = [name for each in column_names.PROMPT for name in free if is_named(name, (each,))]
    asking = [name for name in dict.fromkeys(asking) if name not in replies]
    asking = [name for name in asking if profile[name].is_wordy or profile[name].has_turns]
    if all(
        column_names.fits(name, column_names.CONTEXT) for name in asking
    ):  # a context alone is no question
        return
    for reply in replies:
        earlier = [name for name in prose if free.index(name) < free.index(reply)]
        earlier = [
            n for n in earlier if n not in replies and not column_names.fits(n, column_names.SYSTEM)
        ]
        others = [name for name in earlier if name not in asking]
        yield {"column": reply, "prompt_column": [*others, *asking]}
        if others:
            yield {"column": reply, "prompt_column": asking}


def sentence_parts(profile: Profile, free: list[str]) -> list[str]:
    """Find neighbouring columns across which a sentence runs."""
    runs: list[list[str]] = [[]]
    for name in free:
        column, run = profile[name], runs[-1]
        is_open = run and profile[run[-1]].is_unfinished
        if is_open and column.is_wordy and column.starts_small:
            run.append(name)
        elif column.filled:
            is_an_opening = column.is_wordy and column.is_unfinished and not column.starts_small
            runs.append([name] if is_an_opening else [])
    longest = max(runs, key=len)
    if len(longest) < 3:
        return []
    # Words that do not end the sentence are rather its alternative endings.
    last = profile[longest[-1]]
    return longest if last.is_prose or not last.is_unfinished else []


def _targets(profile: Profile, prose: list[str], words: list[str]) -> Iterator[Keywords]:
    """Yield readings of a word where it stands in a sentence, or in the sentence's blank."""
    for name in prose[:MOST_COMPARED]:
        has_blank = profile[name].share(Trait.HAS_BLANK) >= 0.8
        for word in words[:MOST_COMPARED]:
            is_likely = is_target_of(profile[word].first, profile[name].first)
            if has_blank or (is_likely and profile.share(is_target_of, word, name) > 0.8):
                yield {"column": name, "target_column": word}


def _endings(
    profile: Profile, free: list[str], prose: list[str], words: list[str]
) -> Iterator[Keywords]:
    """Yield readings of a word or a phrase after the unfinished sentence that it completes."""
    openings = [name for name in prose if _is_open(profile, name)]
    if not openings:
        return
    continued = [a for a, b in pairwise(prose) if a in openings and profile[b].starts_small]
    opening = column_names.first_named(openings, column_names.CONTEXT) or [*continued, *openings][0]
    context = [name for name in prose if free.index(name) < free.index(opening)]
    context = [n for n in context if n not in openings or column_names.fits(n, OPENING_NAMES)]
    start = str(profile[opening].first)[:20]
    context = [name for name in context if start not in str(profile[name].first)]
    phrases = [name for name in prose if name != opening and profile[name].starts_small]
    # One that ends as the opening does is another wording of it.
    phrases = [n for n in phrases if _last_word(profile[n]) != _last_word(profile[opening])]
    labels = [name for name in free if profile[name].shape == Shape.WORD]
    endings = [n for n in free if n in (*words, *phrases) and n not in context] or labels
    if not endings:
        return
    endings.sort(key=lambda name: free.index(name) < free.index(opening))
    endings.sort(
        key=lambda name: (
            not column_names.fits(name, (*column_names.TEXT, *column_names.CONTINUATION))
        )
    )
    before = after([*context, opening])
    yield {"column": endings[0], **before}
    is_unfinished = profile[endings[0]].is_unfinished
    rivals = [name for name in endings if profile[name].is_unfinished == is_unfinished]
    if len(rivals) > 1:
        yield {"column": rivals, **before}
    for ending in endings[1:2]:
        yield {"column": ending, **before}


def _lacks_an_end(column: Column) -> bool:
    return column.is_unfinished or column.share(Trait.HAS_BLANK) >= 0.8


def _last_word(column: Column) -> str:
    return str(column.first).split()[-1]


def _is_open(profile: Profile, name: str) -> bool:
    """Tell whether a column holds the beginnings of sentences, and not names or topics."""
    column = profile[name]
    is_a_topic = column.starts_small and column.length < 25 * column.filled
    are_names = all(value.istitle() or value.isupper() for value in column.values)
    if (is_a_topic or are_names) and not column_names.fits(name, column_names.CONTEXT):
        return False
    return column.is_unfinished and not column.count(Trait.HAS_BLANK)


def is_reply(profile: Profile, name: str) -> bool:
    """Tell whether a column could hold replies, and not just the key to a test."""
    column = profile[name]
    if column.has_turns:
        return True
    values = {value.casefold() for value in column.values}
    is_key = values <= VERDICTS or (len(values) > 1 and all(len(each) == 1 for each in values))
    return not is_key and not isinstance(column.first, dict | list)


def _alone(profile: Profile, name: str) -> Keywords:
    """Give the options that score one column with nothing before it."""
    has_context = column_names.named(profile.columns(without=[name]), column_names.CONTEXT)
    if f"{name} (2)" in profile.table.columns:  # only its number tells it from its namesake
        name = next(str(n) for n, each in profile.table.numbered.items() if each == name)
    return {"column": name, **({"context_column": ""} if has_context else {})}
