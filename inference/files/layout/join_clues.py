"""What a table's columns and the user's options suggest about joining its rows into texts.

An "item" column says which text a row belongs to, and a "position" column orders a text's words.
"""

from collections.abc import Sequence

from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.profile import USUALLY, Profile, Trait
from inference.files.options import TextOptions


class JoinClues:
    """What is known of a table before any way to join its rows is tried."""

    def __init__(
        self, profile: Profile, options: TextOptions, text_column: str, context_column: str | None
    ) -> None:
        self.profile = profile
        self.options = options
        self.text_column = text_column
        self.context_column = context_column
        self.other_columns = [
            name for name in profile.table.columns if name not in (text_column, context_column)
        ]
        # `each_alone` is True to score each row alone, None to detect how rows join into texts, and
        # False to join rows by only the columns that the user gave.
        self.joins_by_given_columns_only = options.each_alone is False
        self.user_asked_to_join = bool(
            options.item_column or options.position_column or self.joins_by_given_columns_only
        )
        self.position_columns = self._find_position_columns()

    def _find_position_columns(self) -> list[str]:
        """List the columns that may order an item's words, the likeliest first."""
        if self.options.position_column == "":  # the user asked for the file's order
            return []
        if self.options.position_column:
            return [self.options.position_column]
        return [
            name
            for name in column_names.named(self.other_columns, column_names.POSITION)
            if self.profile[name].shape.is_number_or_code and name not in self.options.item_column
        ]

    @property
    def candidate_item_columns(self) -> list[Sequence[str]]:
        """The sets of item columns to try: the user's, or else each column named like an item."""
        if self.options.item_column or self.joins_by_given_columns_only:
            return [self.options.item_column]
        columns = [name for name in self.other_columns if name not in self.position_columns]
        item_columns = column_names.named(columns, column_names.ITEM)
        if not item_columns:
            item_columns = column_names.named(columns, column_names.TRIAL)
        return [[name] for name in item_columns]

    def unrecognised_columns(self) -> list[str]:
        """List the other columns that are named like neither a position nor a participant."""
        known = [
            *self.position_columns,
            *column_names.named(self.other_columns, column_names.PARTICIPANT),
        ]
        return [name for name in self.other_columns if name not in known]

    def are_guessed_item_columns(self, item_columns: Sequence[str]) -> bool:
        """Tell whether there are item columns, which we chose with no request to join rows."""
        return bool(item_columns) and not self.user_asked_to_join

    @property
    def rows_may_stand_alone(self) -> bool:
        """Whether each row may be a whole text: it has a context, and no join was asked for."""
        return bool(self.context_column) and not self.user_asked_to_join

    @property
    def another_column_has_prose(self) -> bool:
        return bool(self.profile.prose_columns(without=[self.text_column]))

    @property
    def rows_may_be_words_or_regions(self) -> bool:
        """Whether the cells may be words or regions, and not whole texts."""
        column = self.profile[self.text_column]
        if column_names.fits(self.text_column, column_names.PART) or column.shape == Shape.WORD:
            return True
        is_named_like_sentences = "sent" in self.text_column.casefold()
        if is_named_like_sentences or column.share(Trait.ENDS_SENTENCE) >= USUALLY:
            return False
        # Unfinished phrases may be regions, if other columns name their item and their part.
        columns_of_parts = self.position_columns or column_names.named(
            self.other_columns, column_names.PART
        )
        return bool(self.candidate_item_columns and columns_of_parts)
