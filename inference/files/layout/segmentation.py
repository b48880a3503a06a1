"""The ways in which a table of words can be cut into texts, given a column of items.

`group_by` lists the columns in which the rows of one text agree: the item columns, and any that had
to be added. A "condition" is a column that tells an item's experimental versions apart. An
"unrecognised" column has a name that fits none of `KNOWN_NAMES`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise

from inference.files.cell_values import SENTENCE_END, Shape
from inference.files.layout import column_names
from inference.files.layout.profile import Profile
from inference.files.layout.word_table import GroupKey, Words, WordTable
from inference.files.spec import quoted_names

MAX_LEVELS = 8  # a column with more values is no condition
MAX_TYPO_SHARE = 0.005  # of the positions in all texts, up to which a second word is a typo
MAX_PAIRED = 8  # columns that are tried in pairs
MIN_FINISHED_SHARE = 0.9  # of the texts that a column gives, from which they count as sentences
ENDING_WORDS = 3  # a text's last words, which may be a full stop and two closing marks
KNOWN_NAMES = (
    *column_names.ITEM,
    *column_names.CONDITION,
    *column_names.PARTICIPANT,
    *column_names.POSITION,
)


@dataclass(frozen=True)
class Segmentation:
    """One way to cut a table's words into texts."""

    item_columns: tuple[str, ...]  # rows that agree in these columns are one text
    position_column: str | None  # it orders a text's words; if None, the file's order does
    texts: list[Words] = field(compare=False)
    doubt: str | None = None  # if set, why the user must be asked before this is used
    has_typos: bool = False  # a few positions have two spellings of their word

    @property
    def has_one_word_per_text(self) -> bool:
        """Whether no text has two different words, so that there is nothing to join."""
        return all(len(set(words)) < 2 for words in self.texts)

    @property
    def share_ending_as_sentences(self) -> float:
        """The share of the texts that end as sentences do."""
        return sum(map(_is_finished, self.texts)) / max(len(self.texts), 1)

    @property
    def is_lowercase(self) -> bool:
        return all("".join(words).islower() for words in self.texts)


class Segmenter:
    """Tries one choice of item columns. If no segmentation works, `problem` says why.

    With `may_add_group_columns`, the rows may be grouped by further columns, to tell texts apart.
    """

    def __init__(
        self,
        profile: Profile,
        words: WordTable,
        item_columns: Sequence[str],
        may_add_group_columns: bool,
    ) -> None:
        self._profile = profile
        self.words = words
        self._item_columns = list(item_columns)
        self._may_add_group_columns = may_add_group_columns
        others = [
            name for name in profile.table.columns if name not in (*item_columns, words.word_column)
        ]
        self._extra_group_columns = others if may_add_group_columns else []
        self.problem: str | None = None

    def _segment(
        self, group_by: Sequence[str], position_column: str | None, doubt: str | None = None
    ) -> Segmentation:
        """Group the rows into texts by `group_by`, and order their words by `position_column`."""
        return Segmentation(
            tuple(group_by), position_column, self.words.texts(group_by, position_column), doubt
        )

    def _extra_columns_named(self, patterns: column_names.Names) -> list[str]:
        """List the columns that fit the patterns and may group rows along with the item columns."""
        return column_names.named(self._extra_group_columns, patterns)

    def _unrecognised_columns(self) -> list[str]:
        """List the unrecognised columns that may group rows along with the item columns.

        We recognise the names of items, conditions, participants and positions.
        """
        known = self._extra_columns_named(KNOWN_NAMES)
        return [name for name in self._extra_group_columns if name not in known]

    def by_position(self, position_column: str) -> list[Segmentation]:
        """List the likely segmentations that order each text's words by `position_column`.

        If a text would have several words at one position, the rows are grouped by more columns.
        """
        # Group by condition too. Otherwise an item's conditions would merge into one text, and a
        # condition that skips a position would get another condition's word there.
        conditions = [
            name
            for name in self._extra_columns_named(column_names.CONDITION)
            if self.words.varies(name, within=[*self._item_columns, position_column])
        ]
        group_by = self._item_columns + conditions
        position_key = [*group_by, position_column]  # it identifies one position in one text
        position_count = self.words.count_groups(position_key)
        position_word_pairs = self.words.count_groups([*position_key, self.words.word_column])
        conflict_count = position_word_pairs - position_count  # 0 if each position has one word
        if conflict_count == 0 or not self._may_add_group_columns:
            return [self._segment(group_by, position_column)]
        are_typos = conflict_count <= position_count * MAX_TYPO_SHARE
        if are_typos:
            conflict = self._describe_conflict(group_by, position_column)
            doubt = f"{conflict}, of which the commoner would be read"
            return [replace(self._segment(group_by, position_column, doubt), has_typos=True)]
        return self._with_more_columns(group_by, position_column)

    def _with_more_columns(self, group_by: list[str], position_column: str) -> list[Segmentation]:
        """List the segmentations that group by more columns, so that each position has one word.

        If no columns achieve that, set `problem` and return an empty list.
        """
        item_column = self._separating_column(column_names.ITEM, group_by, position_column)
        if not item_column:
            participant_column = self._separating_column(
                column_names.PARTICIPANT, group_by, position_column
            )
            if participant_column:
                return [self._segment([*group_by, participant_column], position_column)]
        segmentations = []
        # Even if an item column works, a column that we do not recognise may be the right one.
        if guess := self._with_guessed_columns(group_by, position_column):
            segmentations.append(guess)
        if item_column:
            segmentations.append(self._segment([*group_by, item_column], position_column))
        if not segmentations:
            self.problem = self._describe_conflict(group_by, position_column)
        return segmentations

    def _separating_column(
        self, patterns: column_names.Names, group_by: list[str], position_column: str
    ) -> str | None:
        """Return the first column whose name fits the patterns and that tells texts apart."""
        for name in self._extra_columns_named(patterns):
            if self._tell_texts_apart([name], group_by, position_column):
                return name
        return None

    def _tell_texts_apart(
        self, added_columns: Sequence[str], group_by: list[str], position_column: str
    ) -> bool:
        """Tell whether adding these columns to `group_by` leaves one word at each position."""
        if position_column in added_columns:
            return False  # the position column cannot also tell texts apart
        position_key = [*group_by, *added_columns, position_column]
        return not self.words.varies(self.words.word_column, within=position_key)

    def _with_guessed_columns(
        self, group_by: list[str], position_column: str
    ) -> Segmentation | None:
        """Guess which columns to add to `group_by`, so that each position has one word.

        The segmentation has a `doubt`, so that the user is asked. Return None if no guess works.
        """
        for added_columns in self._guessed_additions(position_column):
            if not self._tell_texts_apart(added_columns, group_by, position_column):
                continue
            finer_group_by = [*group_by, *added_columns]
            # Real texts start at one position. Fragments, as from grouping by word length, do not.
            if self._texts_start_at_same_position(finer_group_by, position_column):
                doubt = f"it may take {quoted_names(added_columns)} to tell an item's texts apart"
                return self._segment(finer_group_by, position_column, doubt)
        return None

    def _describe_conflict(self, group_by: Sequence[str], position_column: str) -> str:
        """Describe the first position in a text at which the rows have two different words."""
        words_by_key = self.words.words_by_group([*group_by, position_column])
        key = next(key for key, words in words_by_key.items() if len(set(words)) > 1)
        first, second = sorted(set(words_by_key[key]))[:2]
        *group_values, position = key
        subject = f"item {group_values[0]!r:.40} has" if group_by else "there are"
        return f"{subject} both {first!r:.40} and {second!r:.40} at {position_column!r} {position}"

    def _guessed_additions(self, position_column: str) -> Iterator[tuple[str, ...]]:
        """Yield unrecognised columns that could tell texts apart: each alone, and then in pairs."""
        unrecognised = [name for name in self._unrecognised_columns() if name != position_column]
        # A text has several words, so such a column has at most half as many values as rows.
        max_values = len(self.words) // 2
        repeating = [name for name in unrecognised if self.words.count_groups([name]) <= max_values]
        for name in repeating:
            yield (name,)
        # For pairs, take item columns and those with few values, like an experiment's factors.
        factors = [name for name in repeating if self.words.count_groups([name]) <= MAX_LEVELS]
        pairable = [*self._extra_columns_named(column_names.ITEM), *factors]
        yield from combinations(pairable[:MAX_PAIRED], 2)

    def _texts_start_at_same_position(self, group_by: Sequence[str], position_column: str) -> bool:
        """Tell whether all the texts that this grouping gives start at the same position.

        Grouping by a column such as word length may leave one word at each position, as a real item
        column does. But its groups are fragments, which start at different positions.
        """
        positions_by_text = self.words.positions(group_by, position_column)
        starts = {min(positions) for positions in positions_by_text.values()}
        return len(starts) == 1

    def split_by_condition(self, coarser: Segmentation) -> Segmentation | None:
        """Split texts further by a condition column that varies within one of them.

        Return None if there is no such column, or if it would leave a text of one word.
        """
        group_by = coarser.item_columns
        for name in self._extra_columns_named(column_names.CONDITION):
            if name not in group_by and self.words.varies(name, within=group_by):
                doubt = f"{name!r} changes within a text"
                finer = self._segment([*group_by, name], coarser.position_column, doubt)
                return finer if min(map(len, finer.texts)) > 1 else None
        return None

    def split_by_shorter_version(self, coarser: Segmentation) -> Segmentation | None:
        """Split texts further by an unrecognised column that seems to mark a shorter version.

        For one of its values, most items skip a position, as when "The man (that) I saw" is shown
        with and without "that". Return None if there is no such column.
        """
        group_by = list(coarser.item_columns)
        position_column = str(coarser.position_column)
        all_positions = self.words.positions(group_by, position_column)
        for name in self._unrecognised_columns():
            if not self._may_be_a_condition(name, group_by, position_column):
                continue
            by_version = self.words.positions([*group_by, name], position_column)
            if _one_version_mostly_skips(by_version, all_positions):
                doubt = f"one version of most items lacks a place that another {name!r} has"
                return self._segment([*group_by, name], position_column, doubt)
        return None

    def _may_be_a_condition(self, name: str, group_by: list[str], position_column: str) -> bool:
        """Tell whether a column has a few values, each of which marks a version of the texts.

        The column must vary among the rows of one item and position, and all the versions must
        start at the same position.
        """
        column = self._profile[name]
        if name in (*group_by, position_column) or not 1 < len(column.values) <= MAX_LEVELS:
            return False
        table_has_participants = bool(self._extra_columns_named(column_names.PARTICIPANT))
        if column.shape == Shape.NUMBER and table_has_participants:
            return False  # the number may describe the participant, as an age does
        if not self.words.varies(name, within=[*group_by, position_column]):
            return False
        return self._texts_start_at_same_position([*group_by, name], position_column)

    def in_file_order(self) -> Segmentation | None:
        """Group the rows by item, condition and participant, and keep the words in file order.

        Set `problem` and return None if a text's rows are scattered, or if most texts repeat their
        words.
        """
        text_id_columns = self._items_and_conditions()
        # A text is repeated for each participant, so group by the participant columns too.
        group_by = self._with_participants(text_id_columns)
        segmentation = self._segment(group_by, position_column=None)
        user_chose_columns = not self._may_add_group_columns
        if segmentation.has_one_word_per_text or user_chose_columns:
            return segmentation  # the checks below are only for a guessed way of joining words
        if problem := self._problem_with_file_order(segmentation):
            self.problem = problem
            return None
        has_participants = group_by != text_id_columns
        if has_participants and self._a_participant_lacks_words(text_id_columns, group_by):
            participant_column = group_by[-1]
            doubt = f"one {participant_column!r} lacks words of an item that another has"
            return replace(segmentation, doubt=doubt)
        return segmentation

    def _problem_with_file_order(self, segmentation: Segmentation) -> str | None:
        """Say why the file's order cannot be the order of these texts' words, or return None."""
        group_by = segmentation.item_columns
        are_rows_scattered = self.words.count_runs(group_by) > self.words.count_groups(group_by)
        if are_rows_scattered:
            return "an item comes back after another, and no column numbers its words"
        periodic_count = sum(map(_is_periodic, segmentation.texts))
        if periodic_count > len(segmentation.texts) / 2:
            return "the words of an item repeat, and no column numbers them"
        return None

    def _items_and_conditions(self) -> list[str]:
        """List the item columns, plus each condition column that splits their rows further."""
        columns = list(self._item_columns)
        for name in self._extra_columns_named(column_names.CONDITION):
            if self.words.varies(name, within=columns):
                columns.append(name)
        return columns

    def _with_participants(self, group_by: list[str]) -> list[str]:
        """Return `group_by`, plus each participant column that splits its groups further."""
        columns = list(group_by)
        for name in self._extra_columns_named(column_names.PARTICIPANT):
            is_finer = self.words.varies(name, within=columns)
            if is_finer and self._separates_participants(name, columns):
                columns.append(name)
        return columns

    def _separates_participants(self, column: str, group_by: list[str]) -> bool:
        """Tell whether a column that is named like a participant really identifies participants."""
        # A column such as "trial" may only number the words, which puts each row in its own group.
        has_group_of_several_rows = self.words.count_groups([*group_by, column]) < len(self.words)
        if has_group_of_several_rows:
            return True
        # One row for each participant is right only if each text is a single word.
        return self._segment(group_by, position_column=None).has_one_word_per_text

    def _a_participant_lacks_words(self, text_id_columns: list[str], group_by: list[str]) -> bool:
        """Tell whether one participant's text is another's with some words taken out.

        Without a column of positions, only this comparison can show that a word's row was removed.
        `group_by` is `text_id_columns` followed by the participant columns.
        """
        versions_by_text = defaultdict(set)
        for key, words in self.words.words_by_group(group_by).items():
            key_without_participant = key[: len(text_id_columns)]
            versions_by_text[key_without_participant].add(tuple(words))
        for versions in versions_by_text.values():
            for shorter, longer in pairwise(sorted(versions, key=len)):
                if _lacks_words_of(longer, shorter):
                    return True
        return False

    def counting_columns(self) -> list[str]:
        """List the unrecognised columns that count 1, 2, 3 through each item, with few gaps."""
        columns = []
        for name in self._unrecognised_columns():
            if self._profile[name].shape != Shape.NUMBER:
                continue
            per_item = self.words.positions(self._item_columns, name).values()
            # Two numbers alone are too few to show that a column counts.
            if all(map(_count_up, per_item)) and any(len(numbers) > 2 for numbers in per_item):
                columns.append(name)
        return columns

    def has_gaps(self, segmentation: Segmentation) -> bool:
        """Tell whether some text skips a position."""
        position_column = str(segmentation.position_column)
        groups = self.words.positions(segmentation.item_columns, position_column).values()
        # Without a gap, n positions span only n - 1.
        return any(max(positions) - min(positions) >= len(positions) for positions in groups)

    def split_by_unrecognised_column(
        self, group_by: Sequence[str], position_column: str | None
    ) -> Iterator[Segmentation]:
        """Yield segmentations that split the items further, by a column with an unrecognised name.

        Each must still give whole texts. The signs are that nearly all end as sentences do, or that
        one text occurs twice, which an arbitrary cut would rarely cause.
        """
        item_count = self.words.count_groups(group_by)
        for name in self._unrecognised_columns():
            finer_group_by = [*group_by, name]
            text_count = self.words.count_groups(finer_group_by)
            # The column must give more texts than before, with two words each on average.
            divides_the_items = item_count < text_count <= len(self.words) // 2
            if name == position_column or not divides_the_items:
                continue
            if self.words.count_runs(finer_group_by) > text_count:
                continue  # a text's rows do not stand together
            doubt = f"{name!r} may part the texts"
            segmentation = self._segment(finer_group_by, position_column, doubt)
            texts = segmentation.texts
            have_several_words = all(len(words) > 1 for words in texts)
            are_sentences = (
                have_several_words and segmentation.share_ending_as_sentences >= MIN_FINISHED_SHARE
            )
            some_text_repeats = len(set(texts)) < len(texts)
            if are_sentences or some_text_repeats:
                yield segmentation


def has_sentence_across_texts(texts: Sequence[Words]) -> bool:
    """Tell whether some text stops in a sentence that the next one continues."""
    for words, following in pairwise(texts):
        if words and following and not _is_finished(words) and following[0][:1].islower():
            return True
    return False


def _one_version_mostly_skips(
    by_version: dict[GroupKey, set[float]], by_item: dict[GroupKey, set[float]]
) -> bool:
    """Tell whether, in one version, most items skip a position that another version has.

    Both arguments hold sets of positions: by (*item, version), and by item alone.
    """
    skips_by_version = defaultdict(list)  # for each item, whether it skips
    for (*item, version), positions in by_version.items():
        lacking = by_item[tuple(item)] - positions
        # A version that only ends sooner skips nothing.
        skips_by_version[version].append(any(missing < max(positions) for missing in lacking))
    return any(sum(skips) > len(skips) / 2 for skips in skips_by_version.values())


def _is_finished(words: Words) -> bool:
    """Tell whether a text ends as a sentence does."""
    # The full stop and any closing quotes may be separate words, so the last few are joined.
    ending = "".join(words[-ENDING_WORDS:])
    return bool(SENTENCE_END.search(ending))


def _count_up(numbers: set[float]) -> bool:
    """Tell whether whole numbers start at 0, 1 or 2 and fill 80% of their range: 1, 2, 3, 5, 6."""
    has_few_gaps = len(numbers) >= 0.8 * (max(numbers) - min(numbers) + 1)
    return (
        has_few_gaps and 0 <= min(numbers) <= 2 and all(number.is_integer() for number in numbers)
    )


def _lacks_words_of(whole: Words, part: Words) -> bool:
    """Tell whether `part` is `whole` with some words taken out of its beginning or middle.

    Words that are missing only at the end change nothing for those before them.
    """
    if whole[: len(part)] == part:
        return False
    remaining = iter(whole)  # each search uses it up as far as the match, so the order counts
    return all(word in remaining for word in part)


def _is_periodic(words: Words) -> bool:
    """Tell whether the words are one text several times over, or each come twice in a row."""
    if len(set(words)) < 2:
        return False
    if words[::2] == words[1::2]:  # as in a a b b
        return True
    periods = (period for period in range(2, len(words) // 2 + 1) if len(words) % period == 0)
    # Words repeat with a period if shifting them by it changes nothing, as in a b a b.
    return any(words[period:] == words[:-period] for period in periods)


def distinct(segmentations: list[Segmentation]) -> list[Segmentation]:
    """Keep one segmentation for each set of texts.

    Prefer the first whose `doubt` is None. If all have one, keep the first.
    """
    by_texts: dict[frozenset[Words], Segmentation] = {}
    for segmentation in segmentations:
        texts = frozenset(segmentation.texts)
        earlier = by_texts.get(texts)
        if earlier is None or (earlier.doubt and not segmentation.doubt):
            by_texts[texts] = segmentation
    return list(by_texts.values())
