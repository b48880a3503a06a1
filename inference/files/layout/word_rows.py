"""Deciding whether a table's rows are words or regions, and which of them make up a text.

An "item" column says which text a row belongs to, and a "position" column orders a text's words. A
`Segmentation` is one choice of those columns, with the texts that result. Its `doubt` is a reason
to ask the user, by raising `Undecided`, and its "rivals" are the other segmentations that the
question offers.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from inference.errors import InputError
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.candidates import which_text
from inference.files.layout.profile import MAX_VALUES, USUALLY, Profile, Trait
from inference.files.layout.segmentation import Segmentation, Segmenter, is_broken_off
from inference.files.layout.word_table import Words, WordTable
from inference.files.options import TextOptions
from inference.files.spec import Joined, quoted_names

MIN_SENTENCE_END_SHARE = 0.01  # of the words of running text
MAX_SENTENCE_END_SHARE = 0.5
MAX_TRIED = 8  # columns of unknown names
MAX_OFFERED = 3  # segmentations in one question
MAX_ALTERNATIVES = 4  # an item with no more words may list alternatives, and not a sentence
ADVICE = "mend that, give `item_column` and `position_column`, or use `each_alone=True`"


def how_rows_join(
    profile: Profile, options: TextOptions, text: str, context: str | None
) -> Joined | None:
    """Decide how rows of words make up texts. Return None if each row is a text of its own.

    `text` and `context` are names of columns.
    """
    if options.each_alone:
        return None
    search = _SegmentationSearch(profile, options, text, context)
    if not search.user_asked_to_join and not search.may_hold_parts:
        return None
    segmentation = search.only_segmentation()
    if segmentation is None:
        return None
    return Joined(
        items=segmentation.items,
        position=segmentation.position,
        gaps=options.gaps,
        attach_punctuation=options.attach_punctuation,
        region_names=column_names.first_named(search.other_columns, column_names.REGION),
    )


class _SegmentationSearch:
    """Tries the columns that could be a table's items and positions, and weighs the results."""

    def __init__(
        self, profile: Profile, options: TextOptions, text: str, context: str | None
    ) -> None:
        self._profile = profile
        self._options = options
        self._text = text
        self._context = context
        self.other_columns = [name for name in profile.table.columns if name not in (text, context)]
        # `each_alone=False` means: join by just the columns that the user gave, and add none.
        self._only_users_columns = options.each_alone is False
        self.user_asked_to_join = bool(
            options.item_column or options.position_column or self._only_users_columns
        )
        self._positions = self._position_columns()
        self._problems: list[str] = []  # why some choices of columns give no segmentation

    def _position_columns(self) -> list[str]:
        """List the columns that may order an item's words, the likeliest first."""
        if self._options.position_column == "":  # the user asked for the file's order
            return []
        if self._options.position_column:
            return [self._options.position_column]
        return [
            name
            for name in column_names.named(self.other_columns, column_names.POSITION)
            if self._profile[name].shape.is_key and name not in self._options.item_column
        ]

    @property
    def _item_choices(self) -> list[Sequence[str]]:
        """The sets of item columns to try: the user's, or else each column named like an item."""
        if self._options.item_column or self._only_users_columns:
            return [self._options.item_column]
        columns = [name for name in self.other_columns if name not in self._positions]
        items = column_names.named(columns, column_names.ITEM)
        if not items:
            items = column_names.named(columns, column_names.TRIAL)
        return [[name] for name in items]

    @property
    def _may_follow_own_contexts(self) -> bool:
        """Whether each row may be meant to follow its context, and not the rows before it."""
        return bool(self._context) and not self.user_asked_to_join

    @property
    def _has_other_prose(self) -> bool:
        return bool(self._profile.prose_columns(without=[self._text]))

    @property
    def may_hold_parts(self) -> bool:
        """Whether the cells may be words or regions, and not whole texts."""
        column = self._profile[self._text]
        if column_names.fits(self._text, column_names.PART) or column.shape == Shape.WORD:
            return True
        is_named_like_sentences = "sent" in self._text.casefold()
        if is_named_like_sentences or column.share(Trait.ENDS_SENTENCE) >= USUALLY:
            return False
        # Unfinished phrases may be regions, if other columns name their item and their part.
        columns_of_parts = self._positions or column_names.named(
            self.other_columns, column_names.PART
        )
        return bool(self._item_choices and columns_of_parts)

    def only_segmentation(self) -> Segmentation | None:
        """Return the one way to join the rows into texts, or None if each row stands alone.

        Ask if there are several ways, or if the only one is in doubt.
        """
        if not self._item_choices:
            return self._without_items()
        found: list[Segmentation] = []
        for items in self._item_choices:
            found += self._by_items(items)
        # If by some column each item has just one word, the rows may be a list of words.
        may_be_word_list = not self.user_asked_to_join and any(way.is_word_list for way in found)
        if may_be_word_list:
            found = [way for way in found if not way.is_word_list]
        segmentations = _distinct(found)
        if len(segmentations) == 1 and not segmentations[0].doubt:
            return segmentations[0]
        has_problem_to_report = bool(self._problems) and not may_be_word_list
        if segmentations or has_problem_to_report:
            raise self._question(self._why_ask(segmentations), segmentations)
        self._check_no_sentences()
        return None

    def _why_ask(self, segmentations: list[Segmentation]) -> str:
        """Return the reason for asking: a doubt, two different results, or why none was found."""
        for segmentation in segmentations:
            if segmentation.doubt:
                return segmentation.doubt
        if len(segmentations) > 1:
            first, second = (quoted_names(way.items) for way in segmentations[:2])
            return f"{first} and {second} cut the words into different texts"
        return self._problems[0]

    @cached_property
    def _words(self) -> WordTable:
        table = self._profile.table.with_fields([self._text])
        all_cells = next(table.valid_cells(in_memory=True))  # in memory, there is just one batch
        return WordTable.of(all_cells, self._text)

    def _segmenter(self, items: Sequence[str], position: str | None = None) -> Segmenter:
        """Make a segmenter of the rows that have an item and a position."""
        # The first column names the item. The others, such as a condition, may be empty.
        must_be_filled = [items[0]] if items else []
        if position:
            must_be_filled.append(position)
        words = self._words.having(must_be_filled)
        return Segmenter(self._profile, words, items, may_add_columns=not self._only_users_columns)

    def _by_items(self, items: Sequence[str]) -> list[Segmentation]:
        """List the likely segmentations by these item columns.

        There are none if each row seems to follow its own context, and not the rows before it.
        """
        if items and not self.user_asked_to_join and self._is_only_in_first_rows(items[0]):
            self._problems.append(f"most rows have no {items[0]!r}; fill it in for every row")
            return []
        if self._positions:
            return self._by_positions(items)
        if self._may_follow_own_contexts:
            return []
        return self._in_file_order(items)

    def _is_only_in_first_rows(self, item: str) -> bool:
        """Tell whether only each item's first row names it, as in 1, "", "", 2, "", ""."""
        column = self._profile[item]
        is_mostly_empty = 0 < column.filled_count <= self._profile.table.row_count / 2
        # A profile remembers only about `MAX_VALUES` distinct values, so ask for no more.
        has_no_repeats = len(column.values) >= min(column.filled_count, MAX_VALUES)
        return is_mostly_empty and has_no_repeats

    def _by_positions(self, items: Sequence[str]) -> list[Segmentation]:
        """Try each position column with these items, and list the best one's segmentations.

        The best is the one that needs the fewest columns beside `items` to tell the texts apart.
        """
        problems: list[str] = []
        best: list[Segmentation] = []
        fewest_added = math.inf
        for position in self._positions:
            segmenter = self._segmenter(items, position)
            if self._may_follow_own_contexts and segmenter.words.varies(str(self._context), items):
                return []  # the context changes within an item, so each row follows its own
            segmentations = segmenter.by_position(position)
            if not segmentations:
                problems.append(str(segmenter.problem))
                continue
            if problems:  # a likelier position column failed, so this one is in doubt
                segmentations = [
                    replace(way, doubt=way.doubt or problems[0]) for way in segmentations
                ]
            added_count = min(len(way.items) for way in segmentations) - len(items)
            if added_count < fewest_added:
                fewest_added = added_count
                best = [*self._rivals_of(segmenter, segmentations[0]), *segmentations]
            if added_count == 0:
                break  # no later column can be better
        if not best:
            self._problems += problems
        return best

    def _rivals_of(self, segmenter: Segmenter, segmentation: Segmentation) -> list[Segmentation]:
        """List the finer and coarser segmentations that may be meant in place of this one."""
        rivals = []
        if by_condition := segmenter.by_condition(segmentation):
            rivals.append(by_condition)
        user_explained_gaps = self._options.gaps == "trimmed"
        if not user_explained_gaps and (by_version := segmenter.by_shorter_version(segmentation)):
            rivals.append(by_version)
        # The items may be only pieces of one text, so offer to ignore them.
        if segmentation.items and not self.user_asked_to_join and is_broken_off(segmentation.texts):
            doubt = "a sentence goes on from one item to the next"
            position = str(segmentation.position)
            without_items = self._segmenter(items=[], position=position).by_position(position)
            rivals += [replace(way, doubt=doubt) for way in without_items if not way.items]
        return rivals

    def _in_file_order(self, items: Sequence[str]) -> list[Segmentation]:
        """List the segmentations for a table that has no known position column.

        If the file's order gives one, it comes last, after any rivals that give other texts.
        """
        segmenter = self._segmenter(items)
        in_order = segmenter.in_file_order()
        if in_order and (in_order.is_word_list or self._only_users_columns):
            return [in_order]  # there is nothing to join, or the user chose the columns
        user_chose_file_order = self._options.position_column == ""
        by_counting = [] if user_chose_file_order else _by_counting_columns(segmenter)
        if any(map(segmenter.has_gaps, by_counting)):  # the file's order would hide a missing word
            return by_counting
        if not in_order:
            self._problems.append(str(segmenter.problem))
            return [*by_counting, *segmenter.finer(items, position=None)]
        rivals = [*by_counting, *segmenter.finer(in_order.items, position=None)]
        with_other_texts = [rival for rival in rivals if set(rival.texts) != set(in_order.texts)]
        items_are_guessed = items and not self.user_asked_to_join
        if items_are_guessed and not in_order.doubt and self._may_be_alternatives(in_order):
            doubt = f"rows with the same {items[0]!r} may make up a sentence"
            in_order = replace(in_order, doubt=doubt)
        return [*with_other_texts, in_order]

    def _may_be_alternatives(self, segmentation: Segmentation) -> bool:
        """Tell whether an item's words make no sentence, as "tea", "coffee" and "milk" do not.

        They may be the item's targets, or the endings that people gave.
        """
        if segmentation.share_finished > 0.5:
            return False
        if self._has_other_prose:
            return True  # that column may hold the sentence that they belong to
        # One long run of words in lower case is more likely a text without punctuation.
        texts = segmentation.texts
        is_one_long_text = len(texts) == 1 and len(texts[0]) > MAX_ALTERNATIVES
        return segmentation.is_lowercase and not is_one_long_text

    def _without_items(self) -> Segmentation | None:
        """Decide for a table with no known item column: it is one text, or None for a word list.

        Ask if a column of any other name may divide the words into texts.
        """
        whole = self._as_one_text()
        if whole and not whole.doubt:
            if self.user_asked_to_join:
                return whole
            if self._is_running_text(whole):
                self._check_no_finer(whole)
                return whole
        if self._may_follow_own_contexts:
            return None
        self._check_no_sentences()
        if segmentations := self._by_any_column(self._unknown_columns()):
            why = f"rows with the same {segmentations[0].items[0]!r} may be one text"
            raise self._question(why, segmentations)
        if not self.user_asked_to_join:
            return None  # a list of words
        # The user asked to join the rows, but the one text is in doubt or cannot be made.
        if whole:
            raise self._question(str(whole.doubt), [whole])
        raise self._question(self._problems[0], [])

    def _as_one_text(self) -> Segmentation | None:
        """Join the rows by their positions, with no item column. Return None if that fails."""
        if not self._positions:
            return None
        segmentations = self._by_positions(items=[])
        return segmentations[0] if segmentations else None

    def _is_running_text(self, segmentation: Segmentation) -> bool:
        """Tell whether numbered words are running text, and not a numbered list.

        The signs are a full stop, or else capitals together with a column named like "position".
        """
        if self._profile[self._text].count(Trait.ENDS_SENTENCE):
            return True
        is_named_position = column_names.fits(
            str(segmentation.position), column_names.EXPLICIT_POSITION
        )
        return is_named_position and not segmentation.is_lowercase

    def _check_no_finer(self, whole: Segmentation) -> None:
        """Ask if a column of any name may divide the table's one text into several."""
        finer = list(self._segmenter(items=[]).finer(whole.items, whole.position))
        if finer:
            raise self._question(str(finer[0].doubt), [*finer, whole])

    def _check_no_sentences(self) -> None:
        """Ask before words are scored alone with no context, if they look like running text."""
        column = self._profile[self._text]
        if column.shape != Shape.WORD or self._context:
            return
        if MIN_SENTENCE_END_SHARE <= column.share(Trait.ENDS_SENTENCE) <= MAX_SENTENCE_END_SHARE:
            participants = column_names.named(self.other_columns, column_names.PARTICIPANT)
            segmentations = self._by_any_column([*self._unknown_columns(), *participants])
            segmentations += self._in_file_order(items=[])
            why = f"the words in {self._text!r} seem to make up sentences"
            raise self._question(why, segmentations)

    def _unknown_columns(self) -> list[str]:
        """List the other columns that are named like neither a position nor a participant."""
        known = [
            *self._positions,
            *column_names.named(self.other_columns, column_names.PARTICIPANT),
        ]
        return [name for name in self.other_columns if name not in known]

    def _by_any_column(self, columns: Sequence[str]) -> list[Segmentation]:
        """Try each column as the item, and list the segmentations that have no one-word text."""
        possible_items = [name for name in columns if self._may_be_item(name)]
        segmentations = []
        for name in possible_items[:MAX_TRIED]:
            segmentations += self._by_items([name])
        # `_by_items` may also offer all the rows as one text, which has no items.
        by_item = [segmentation for segmentation in segmentations if segmentation.items]
        return [way for way in by_item if min(map(len, way.texts), default=0) > 1]

    def _may_be_item(self, column: str) -> bool:
        """Tell whether a column's values make several groups, of two rows or more on average."""
        max_items = len(self._words) // 2
        if not 1 < self._words.count_groups([column]) <= max_items:
            return False
        if self._positions:
            return True
        # With no positions to order them, an item's rows must also stand next to one another.
        return self._words.count_runs([column]) <= max_items

    def _question(self, why: str, segmentations: list[Segmentation]) -> InputError:
        """Return the `Undecided` that offers these segmentations, and ways to join no rows.

        The segmentations whose texts most often end as sentences come first. But if even the best
        is unlikely and another column holds prose, two ways to join no rows go before them.
        """
        # Rounding makes near ties keep their order.
        ranked = sorted(
            _distinct(segmentations), key=lambda way: round(way.share_finished, 1), reverse=True
        )
        joined = [self._as_options(way) for way in ranked[:MAX_OFFERED]]
        unjoined = self._unjoined_readings(why, can_join=bool(segmentations))
        if ranked and _is_unlikely(ranked[0]) and self._has_other_prose:
            forks = [*unjoined[:2], *joined, *unjoined[2:]]
        else:
            forks = [*joined, *unjoined]
        return Undecided(f"In {self._profile.table.name}, {why}", forks, ADVICE)

    def _unjoined_readings(self, why: str, can_join: bool) -> list[Keywords]:
        """List the readings that join no rows, unless the user asked to join them.

        `can_join` tells whether the question also offers a segmentation.
        """
        if self.user_asked_to_join:
            return []
        readings: list[Keywords] = []
        if self._has_other_prose:
            readings += which_text(self._profile, self._options, why).forks
        # Scoring each word alone is offered only beside a way to join. By itself it would mislead.
        if can_join:
            readings.append({"each_alone": True})
        return readings

    def _as_options(self, segmentation: Segmentation) -> Keywords:
        """Return the options that choose this segmentation."""
        options: Keywords = {}
        if segmentation.items:
            options["item_column"] = list(segmentation.items)
        options["position_column"] = segmentation.position or ""
        if self.user_asked_to_join or segmentation.has_typos or not segmentation.items:
            options["each_alone"] = False  # insist on these columns, as naming them would not do
        return options


def _is_unlikely(segmentation: Segmentation) -> bool:
    """Tell whether a segmentation has no items, or at most half its texts end as sentences."""
    return not segmentation.items or segmentation.share_finished <= 0.5


def _by_counting_columns(segmenter: Segmenter) -> list[Segmentation]:
    """List the segmentations whose positions are a column of any name that counts 1, 2, 3."""
    segmentations = []
    for name in segmenter.counting_columns():
        segmentations += segmenter.by_position(name)
    return [replace(way, doubt=f"{way.position!r} may number the words") for way in segmentations]


def _distinct(segmentations: list[Segmentation]) -> list[Segmentation]:
    """Keep one segmentation for each set of texts: the first without a doubt, or else the first."""
    by_texts: dict[frozenset[Words], Segmentation] = {}
    for segmentation in segmentations:
        texts = frozenset(segmentation.texts)
        earlier = by_texts.get(texts)
        if earlier is None or (earlier.doubt and not segmentation.doubt):
            by_texts[texts] = segmentation
    return list(by_texts.values())
