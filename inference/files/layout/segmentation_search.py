"""Trying the columns that could be a table's items and positions.

A `Segmentation` is one choice of those columns, with the texts that result. Its `doubt` is a reason
to ask the user, and its "rivals" are the other segmentations that the question offers.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from inference.files.layout.join_clues import JoinClues
from inference.files.layout.profile import MAX_VALUES
from inference.files.layout.segmentation import Segmentation, Segmenter, has_sentence_across_texts
from inference.files.layout.word_table import WordTable

MAX_TRIED = 8  # columns of unknown names
MAX_ALTERNATIVES = 4  # an item with no more words may list alternatives, and not a sentence


class SegmentationSearch:
    """Lists a table's likely segmentations, and remembers why other ones failed."""

    def __init__(self, clues: JoinClues) -> None:
        self._clues = clues
        self.join_failures: list[str] = []  # why some choices of columns give no segmentation

    @cached_property
    def _words(self) -> WordTable:
        table = self._clues.profile.table.with_fields([self._clues.text_column])
        all_cells = next(table.valid_cells(in_memory=True))  # in memory, there is just one batch
        return WordTable.of(all_cells, self._clues.text_column)

    def segmenter(
        self, item_columns: Sequence[str], position_column: str | None = None
    ) -> Segmenter:
        """Make a segmenter of the rows that have an item and a position."""
        # The first column names the item. The others, such as a condition, may be empty.
        must_be_filled = [item_columns[0]] if item_columns else []
        if position_column:
            must_be_filled.append(position_column)
        words = self._words.having(must_be_filled)
        return Segmenter(
            self._clues.profile,
            words,
            item_columns,
            may_add_group_columns=not self._clues.joins_by_given_columns_only,
        )

    def by_item_columns(self, item_columns: Sequence[str]) -> list[Segmentation]:
        """List the likely ways to cut the rows into texts by these item columns.

        The list is empty if each row seems to be a text of its own, with its own context. It is
        also empty if the columns do not work, and the reason is then added to `join_failures`.
        """
        are_guessed = self._clues.are_guessed_item_columns(item_columns)
        if are_guessed and self._is_only_in_first_rows(item_columns[0]):
            self.join_failures.append(
                f"most rows have no {item_columns[0]!r}; fill it in for every row"
            )
            return []
        if self._clues.position_columns:
            return self._by_position_columns(item_columns)
        if self._clues.rows_may_stand_alone:
            return []
        return self.without_position_column(item_columns)

    def _is_only_in_first_rows(self, item_column: str) -> bool:
        """Tell whether only each item's first row names it, as in 1, "", "", 2, "", ""."""
        column = self._clues.profile[item_column]
        is_mostly_empty = 0 < column.filled_count <= self._clues.profile.table.row_count / 2
        # A profile remembers only about `MAX_VALUES` distinct values, so ask for no more.
        has_no_repeats = len(column.values) >= min(column.filled_count, MAX_VALUES)
        return is_mostly_empty and has_no_repeats

    def _by_position_columns(self, item_columns: Sequence[str]) -> list[Segmentation]:
        """Try each position column with these item columns, and list the best one's segmentations.

        The best position column needs the fewest further columns to tell the texts apart.
        """
        failures: list[str] = []
        best: list[Segmentation] = []
        fewest_added = math.inf
        rows_may_stand_alone = self._clues.rows_may_stand_alone
        for position_column in self._clues.position_columns:
            segmenter = self.segmenter(item_columns, position_column)
            if rows_may_stand_alone and self._context_varies(segmenter.words, item_columns):
                return []  # each row is then a text of its own
            segmentations = segmenter.by_position(position_column)
            if not segmentations:
                failures.append(str(segmenter.problem))
                continue
            if failures:  # a likelier position column failed, so this one is in doubt
                segmentations = _with_doubt(segmentations, failures[0])
            column_count = min(len(segmentation.item_columns) for segmentation in segmentations)
            added_column_count = column_count - len(item_columns)
            if added_column_count < fewest_added:
                fewest_added = added_column_count
                rivals = self._finer_and_coarser_than(segmenter, segmentations[0])
                best = [*rivals, *segmentations]
            if added_column_count == 0:
                break  # no later column can be better
        if not best:
            self.join_failures += failures
        return best

    def _context_varies(self, words: WordTable, item_columns: Sequence[str]) -> bool:
        """Tell whether the rows of some item have different contexts."""
        return words.varies(str(self._clues.context_column), within=item_columns)

    def _finer_and_coarser_than(
        self, segmenter: Segmenter, segmentation: Segmentation
    ) -> list[Segmentation]:
        """List the finer and coarser segmentations that may be meant in place of this one."""
        finer = self._finer_segmentations(segmenter, segmentation)
        coarser = self._items_joined_into_one_text(segmentation)
        return [*finer, *coarser]

    def _finer_segmentations(
        self, segmenter: Segmenter, segmentation: Segmentation
    ) -> list[Segmentation]:
        """List the likely ways to split each item into several versions of its text."""
        finer = []
        if by_condition := segmenter.split_by_condition(segmentation):
            finer.append(by_condition)
        # A gap in the positions may mean that an item was shown both with and without a word, as in
        # "The man (that) I saw". Or else the word's row was just removed from the data.
        user_says_rows_were_removed = self._clues.options.gaps == "trimmed"
        if user_says_rows_were_removed:
            return finer
        if by_version := segmenter.split_by_shorter_version(segmentation):
            finer.append(by_version)
        return finer

    def _items_joined_into_one_text(self, segmentation: Segmentation) -> list[Segmentation]:
        """Offer all the rows as one text, if a sentence runs across items that we guessed."""
        if not self._clues.are_guessed_item_columns(segmentation.item_columns):
            return []
        if not has_sentence_across_texts(segmentation.texts):
            return []
        doubt = "a sentence goes on from one item to the next"
        position_column = str(segmentation.position_column)
        segmenter = self.segmenter(item_columns=[], position_column=position_column)
        return [
            replace(coarser, doubt=doubt)
            for coarser in segmenter.by_position(position_column)
            if not coarser.item_columns  # `by_position` may add item columns of its own
        ]

    def without_position_column(self, item_columns: Sequence[str]) -> list[Segmentation]:
        """List the possible segmentations of a table that has no known position column.

        The words may be ordered as the file's rows are, or by any column that counts 1, 2, 3. The
        segmentation by the file's order comes last, after any rivals that give different texts.
        """
        segmenter = self.segmenter(item_columns)
        by_file_order = segmenter.in_file_order()
        if by_file_order and self._clues.joins_by_given_columns_only:
            return [by_file_order]
        if by_file_order and by_file_order.has_one_word_per_text:  # there is nothing to join
            return [by_file_order]
        user_chose_file_order = self._clues.options.position_column == ""
        by_counter_column = [] if user_chose_file_order else _by_counting_columns(segmenter)
        if any(map(segmenter.has_gaps, by_counter_column)):
            return by_counter_column  # the file's order would hide a missing word
        if not by_file_order:  # the file's order gives no valid texts
            self.join_failures.append(str(segmenter.problem))
            with_finer_items = segmenter.split_by_unrecognised_column(
                item_columns, position_column=None
            )
            return [*by_counter_column, *with_finer_items]
        with_finer_items = segmenter.split_by_unrecognised_column(
            by_file_order.item_columns, position_column=None
        )
        rivals = [*by_counter_column, *with_finer_items]
        differing_rivals = [
            rival for rival in rivals if set(rival.texts) != set(by_file_order.texts)
        ]
        return [*differing_rivals, self._with_doubt_if_not_sentences(by_file_order, item_columns)]

    def _with_doubt_if_not_sentences(
        self, segmentation: Segmentation, item_columns: Sequence[str]
    ) -> Segmentation:
        """Add a doubt, so that the user is asked, if it is unclear that the rows form sentences.

        An item's words may instead be alternatives for one place in a sentence, such as "tea",
        "coffee" and "milk". No doubt is added if the user asked to join the rows.
        """
        if segmentation.doubt or not self._clues.are_guessed_item_columns(item_columns):
            return segmentation
        if not self._words_may_be_alternatives(segmentation):
            return segmentation
        doubt = f"rows with the same {item_columns[0]!r} may make up a sentence"
        return replace(segmentation, doubt=doubt)

    def _words_may_be_alternatives(self, segmentation: Segmentation) -> bool:
        """Tell whether an item's words may be alternatives, such as "tea", "coffee" and "milk".

        Such words are the item's targets or people's completions, and do not form a sentence.
        """
        if segmentation.share_ending_as_sentences > 0.5:
            return False
        if self._clues.another_column_has_prose:
            return True  # the prose may be a sentence that each of the words completes
        # One long run of words in lower case is more likely a text without punctuation.
        texts = segmentation.texts
        is_one_long_text = len(texts) == 1 and len(texts[0]) > MAX_ALTERNATIVES
        return segmentation.is_lowercase and not is_one_long_text

    def as_one_text(self) -> Segmentation | None:
        """Join the rows by their positions, with no item column. Return None if that fails."""
        if not self._clues.position_columns:
            return None
        segmentations = self._by_position_columns(item_columns=[])
        return segmentations[0] if segmentations else None

    def try_each_as_item_column(self, columns: Sequence[str]) -> list[Segmentation]:
        """Try each column as the item, and list the segmentations that have no one-word text."""
        possible_items = [name for name in columns if self._may_be_item(name)]
        segmentations = []
        for name in possible_items[:MAX_TRIED]:
            segmentations += self.by_item_columns([name])
        # `by_item_columns` may also offer all the rows as one text, which has no items.
        by_item = [segmentation for segmentation in segmentations if segmentation.item_columns]
        return [
            segmentation
            for segmentation in by_item
            if segmentation.texts and all(len(words) > 1 for words in segmentation.texts)
        ]

    def _may_be_item(self, column: str) -> bool:
        """Tell whether a column's values make several groups, of two rows or more on average."""
        max_items = len(self._words) // 2
        if not 1 < self._words.count_groups([column]) <= max_items:
            return False
        if self._clues.position_columns:
            return True
        # With no positions to order them, an item's rows must also stand next to one another.
        return self._words.count_runs([column]) <= max_items


def _with_doubt(segmentations: list[Segmentation], doubt: str) -> list[Segmentation]:
    """Give this doubt to each segmentation that has none yet."""
    return [
        replace(segmentation, doubt=segmentation.doubt or doubt) for segmentation in segmentations
    ]


def _by_counting_columns(segmenter: Segmenter) -> list[Segmentation]:
    """List the segmentations whose positions are an unrecognised column that counts 1, 2, 3."""
    segmentations = []
    for name in segmenter.counting_columns():
        segmentations += segmenter.by_position(name)
    return [
        replace(segmentation, doubt=f"{segmentation.position_column!r} may number the words")
        for segmentation in segmentations
    ]
