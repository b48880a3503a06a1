"""The ways in which a table of words can be cut into texts, given a column of items."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise

from inference.files.cell_values import SENTENCE_END, Shape
from inference.files.layout import column_names
from inference.files.layout.profile import Profile
from inference.files.layout.word_table import Words, WordTable
from inference.files.spec import listed

MOST_LEVELS = 8  # a column with more values is no condition
MOST_SLIPS = 0.005  # the share of places whose second word is taken for a slip of the pen


@dataclass(frozen=True)
class Cut:
    items: tuple[str, ...]
    position: str | None
    texts: list[Words] = field(compare=False)
    doubt: str | None = None  # why it is not taken without asking
    has_slips: bool = False  # a few places have two spellings of their word

    @property
    def is_list(self) -> bool:
        """Tell whether no text has two different words."""
        return all(len(set(words)) < 2 for words in self.texts)

    @property
    def share_finished(self) -> float:
        """Give the share of the texts that end as sentences do."""
        return sum(map(_is_finished, self.texts)) / max(len(self.texts), 1)


class Cutter:
    """Tries one choice of item columns. If no cut works, `problem` says why."""

    def __init__(
        self, profile: Profile, words: WordTable, items: Sequence[str], is_exact: bool
    ) -> None:
        """Unless it `is_exact`, other columns may be added to the `items` to tell texts apart."""
        self._profile, self.words, self._items = profile, words, list(items)
        self._is_exact = is_exact
        others = [name for name in profile.table.columns if name not in (*items, words.text)]
        self._others = [] if is_exact else others
        self.problem: str | None = None

    def _cut(self, keys: Sequence[str], position: str | None, doubt: str | None = None) -> Cut:
        return Cut(tuple(keys), position, self.words.texts(keys, position), doubt)

    def _named(self, patterns: column_names.Names) -> list[str]:
        return column_names.named(self._others, patterns)

    def _unknown(self) -> list[str]:
        """List the columns whose names say nothing."""
        known = self._named(
            (
                *column_names.ITEM,
                *column_names.CONDITION,
                *column_names.PARTICIPANT,
                *column_names.POSITION,
            )
        )
        return [name for name in self._others if name not in known]

    def by_position(self, position: str) -> list[Cut]:
        """Add the columns that it takes for each place to have one word. List the likely ways."""
        words = self.words
        # A condition that lacks a region must not be filled in from one that has it.
        conditions = self._named(column_names.CONDITION)
        keys = self._items + [n for n in conditions if words.varies(n, [*self._items, position])]

        def has_one_word(*extra: str) -> bool:
            return position not in extra and not words.varies(words.text, [*keys, *extra, position])

        places = words.count([*keys, position])
        extra_words = words.count([*keys, position, words.text]) - places
        if not extra_words or self._is_exact:
            return [self._cut(keys, position)]
        if extra_words <= places * MOST_SLIPS:
            doubt = f"{self._conflict(keys, position)}, of which the commoner would be read"
            return [replace(self._cut(keys, position, doubt), has_slips=True)]
        item = next(filter(has_one_word, self._named(column_names.ITEM)), None)
        participant = next(filter(has_one_word, self._named(column_names.PARTICIPANT)), None)
        if participant and not item:
            return [self._cut([*keys, participant], position)]
        usual = [self._cut([*keys, item], position)] if item else []
        for extra in self._unknown_keys(position):
            if has_one_word(*extra) and self._start_alike([*keys, *extra], position):
                doubt = f"it may take {listed(extra)} to tell an item's texts apart"
                return [self._cut([*keys, *extra], position, doubt), *usual]
        if not usual:
            self.problem = self._conflict(keys, position)
        return usual

    def _conflict(self, keys: Sequence[str], position: str) -> str:
        """Describe the first place that has two words."""
        places = self.words.words([*keys, position]).items()
        key, own = next((key, sorted(set(own))) for key, own in places if len(set(own)) > 1)
        subject = f"item {key[0]!r:.40} has" if keys else "there are"
        return f"{subject} both {own[0]!r:.40} and {own[1]!r:.40} at {position!r} {key[-1]}"

    def _unknown_keys(self, position: str) -> Iterator[tuple[str, ...]]:
        unknown = [name for name in self._unknown() if name != position]
        repeating = [name for name in unknown if 2 * self.words.count([name]) <= len(self.words)]
        yield from ((name,) for name in repeating)
        factors = [name for name in repeating if self.words.count([name]) <= MOST_LEVELS]
        yield from combinations([*self._named(column_names.ITEM), *factors][:MOST_LEVELS], 2)

    def _start_alike(self, keys: Sequence[str], position: str) -> bool:
        """A column such as a word's length tells texts apart too, but leaves only fragments."""
        return len({min(own) for own in self.words.positions(keys, position).values()}) == 1

    def by_condition(self, cut: Cut) -> Cut | None:
        """Give the cut by a condition that changes in the middle of some text."""
        for name in self._named(column_names.CONDITION):
            if name not in cut.items and self.words.varies(name, cut.items):
                doubt = f"{name!r} changes within a text"
                finer = self._cut([*cut.items, name], cut.position, doubt)
                return finer if min(map(len, finer.texts)) > 1 else None
        return None

    def shorter_version(self, cut: Cut) -> Cut | None:
        """Find a column under one of whose values most items skip a place, as a condition may."""
        keys, position = list(cut.items), str(cut.position)
        whole = self.words.positions(keys, position)
        has_participants = bool(self._named(column_names.PARTICIPANT))
        for name in self._unknown():
            column = self._profile[name]
            if name in (*keys, position) or not 1 < len(column.values) <= MOST_LEVELS:
                continue
            if has_participants and column.shape == Shape.NUMBER:  # such as a participant's age
                continue
            if not (
                self.words.varies(name, [*keys, position])
                and self._start_alike([*keys, name], position)
            ):
                continue
            skips = defaultdict(list)
            for (*key, value), own in self.words.positions([*keys, name], position).items():
                skips[value].append(any(place < max(own) for place in whole[tuple(key)] - own))
            if any(2 * sum(each) > len(each) for each in skips.values()):
                doubt = f"one version of most items lacks a place that another {name!r} has"
                return self._cut([*keys, name], position, doubt)
        return None

    def in_file_order(self) -> Cut | None:
        """Give the cut by the items, conditions and participants, if it gives each text once."""
        words, keys = self.words, list(self._items)
        for name in self._named(column_names.CONDITION):
            keys += [name] if words.varies(name, keys) else []
        texts = list(keys)
        for name in self._named(column_names.PARTICIPANT):
            if words.varies(name, keys) and self._parts_readings(name, keys):
                keys.append(name)
        cut = self._cut(keys, None)
        if cut.is_list or self._is_exact:
            return cut
        if words.count_runs(keys) > words.count(keys):
            self.problem = "an item comes back after another, and no column numbers its words"
        elif 2 * sum(map(_is_periodic, cut.texts)) > len(cut.texts):
            self.problem = "the words of an item repeat, and no column numbers them"
        elif keys != texts and self._a_reading_lacks_words(texts, keys):
            doubt = f"one {keys[-1]!r} lacks words of an item that another has"
            return self._cut(keys, None, doubt)
        else:
            return cut
        return None

    def _parts_readings(self, column: str, keys: list[str]) -> bool:
        """Tell whether a column parts items into readings, and does not just number the words."""
        return self.words.count([*keys, column]) < len(self.words) or self._cut(keys, None).is_list

    def _a_reading_lacks_words(self, texts: list[str], keys: list[str]) -> bool:
        """Without positions, a trimmed word shows only as one participant's shorter text."""
        readings = defaultdict(set)
        for key, words in self.words.words(keys).items():
            readings[key[: len(texts)]].add(tuple(words))
        ordered = (pairwise(sorted(own, key=len)) for own in readings.values())
        return any(_lacks_words_of(long, short) for own in ordered for short, long in own)

    def counting_columns(self) -> list[str]:
        """Find columns of any name that number each item's words, of which a few may be gone."""

        def counts(own: set[float]) -> bool:
            is_dense = len(own) >= 0.8 * (max(own) - min(own) + 1)
            return is_dense and 0 <= min(own) <= 2 and all(place.is_integer() for place in own)

        found = []
        for name in self._unknown():
            if self._profile[name].shape == Shape.NUMBER:
                groups = self.words.positions(self._items, name).values()
                if all(map(counts, groups)) and any(len(own) > 2 for own in groups):
                    found.append(name)
        return found

    def has_gaps(self, cut: Cut) -> bool:
        groups = self.words.positions(cut.items, str(cut.position)).values()
        return any(max(own) - min(own) >= len(own) for own in groups)

    def finer(self, keys: Sequence[str], position: str | None) -> Iterator[Cut]:
        """Yield cuts by a column of any name that parts the items into whole texts."""
        words = self.words
        for name in self._unknown():
            count = words.count([*keys, name])
            is_parting = words.count(keys) < count <= len(words) // 2
            if name == position or not is_parting or words.count_runs([*keys, name]) > count:
                continue
            cut = self._cut([*keys, name], position, f"{name!r} may part the texts")
            are_whole = cut.share_finished >= 0.9 and all(len(each) > 1 for each in cut.texts)
            if are_whole or len(set(cut.texts)) < len(cut.texts) > words.count(keys):
                yield cut


def is_broken_off(texts: Sequence[Words]) -> bool:
    """Tell whether some text stops in a sentence that the next one continues."""
    return any(a and b and not _is_finished(a) and b[0][:1].islower() for a, b in pairwise(texts))


def _is_finished(words: Words) -> bool:
    return bool(SENTENCE_END.search("".join(words[-3:])))


def _lacks_words_of(whole: Words, part: Words) -> bool:
    """Words that are missing only at the end change nothing for those before them."""
    rest = iter(whole)
    return whole[: len(part)] != part and all(word in rest for word in part)


def _is_periodic(words: Words) -> bool:
    """Tell whether the words are one text several times over, or each come twice in a row."""
    if len(set(words)) < 2:
        return False
    return words[::2] == words[1::2] or any(
        words[period:] == words[:-period]
        for period in range(2, len(words) // 2 + 1)
        if len(words) % period == 0
    )
