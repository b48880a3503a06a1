"""Deciding whether a table's rows are words or regions, and which of them make up a text.

`JoinClues` names the likely item and position columns, and `SegmentationSearch` tries them. Here,
one segmentation is chosen, or else the user is asked by `join_question`.
"""

from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.join_clues import JoinClues
from inference.files.layout.join_question import join_question
from inference.files.layout.profile import Profile, Trait
from inference.files.layout.segmentation import Segmentation, distinct
from inference.files.layout.segmentation_search import SegmentationSearch
from inference.files.options import TextOptions
from inference.files.spec import Joined, quoted_names

MIN_SENTENCE_END_SHARE = 0.01  # of the words of running text
MAX_SENTENCE_END_SHARE = 0.5


def how_rows_join(
    profile: Profile, options: TextOptions, text_column: str, context_column: str | None
) -> Joined | None:
    """Decide how rows of words make up texts. Return None if each row is a text of its own.

    Raise `Undecided` if the rows could be joined in several ways, or if the one way is in doubt.
    """
    if options.each_alone:
        return None
    clues = JoinClues(profile, options, text_column, context_column)
    if not clues.user_asked_to_join and not clues.rows_may_be_words_or_regions:
        return None
    search = SegmentationSearch(clues)
    if clues.candidate_item_columns:
        segmentation = _with_item_columns(clues, search)
    else:
        segmentation = _without_item_columns(clues, search)
    if segmentation is None:
        return None
    return Joined(
        item_columns=segmentation.item_columns,
        position=segmentation.position_column,
        gaps=options.gaps,
        attach_punctuation=options.attach_punctuation,
        region_names=column_names.first_named(clues.other_columns, column_names.REGION),
    )


def _with_item_columns(clues: JoinClues, search: SegmentationSearch) -> Segmentation | None:
    """Segment a table that has a known item column, or return None if each row stands alone.

    Raise `Undecided` if there are several segmentations, or if the only one is in doubt.
    """
    segmentations: list[Segmentation] = []
    for item_columns in clues.candidate_item_columns:
        segmentations += search.by_item_columns(item_columns)  # it may add to `join_failures`
    # If some segmentation has just one word in each text, the rows may be a list of words.
    may_be_word_list = not clues.user_asked_to_join and any(
        segmentation.has_one_word_per_text for segmentation in segmentations
    )
    if may_be_word_list:
        segmentations = [
            segmentation for segmentation in segmentations if not segmentation.has_one_word_per_text
        ]
    segmentations = distinct(segmentations)
    if len(segmentations) == 1 and not segmentations[0].doubt:
        return segmentations[0]
    # A list of words needs no joining, so a failure to join it is not worth a question.
    must_report_failure = bool(search.join_failures) and not may_be_word_list
    if segmentations or must_report_failure:
        raise join_question(clues, _why_ask(search, segmentations), segmentations)
    _raise_if_words_form_sentences(clues, search)
    return None


def _why_ask(search: SegmentationSearch, segmentations: list[Segmentation]) -> str:
    """Return the reason for asking: a doubt, two different results, or why none was found."""
    for segmentation in segmentations:
        if segmentation.doubt:
            return segmentation.doubt
    if len(segmentations) > 1:
        first = quoted_names(segmentations[0].item_columns)
        second = quoted_names(segmentations[1].item_columns)
        return f"{first} and {second} cut the words into different texts"
    return search.join_failures[0]


def _without_item_columns(clues: JoinClues, search: SegmentationSearch) -> Segmentation | None:
    """Segment a table that has no known item column.

    Return all its rows as one text, or None if each row is scored alone. Raise `Undecided` if
    the rows may make up texts in some other way.
    """
    as_one_text = search.as_one_text()
    if as_one_text and not as_one_text.doubt:
        if clues.user_asked_to_join:
            return as_one_text
        if _is_running_text(clues, as_one_text):
            _raise_if_a_column_splits(clues, search, as_one_text)
            return as_one_text
    if clues.rows_may_stand_alone:
        return None
    _raise_if_words_form_sentences(clues, search)
    if segmentations := search.try_each_as_item_column(clues.unrecognised_columns()):
        why = f"rows with the same {segmentations[0].item_columns[0]!r} may be one text"
        raise join_question(clues, why, segmentations)
    if not clues.user_asked_to_join:
        return None  # a list of words
    # The user asked to join the rows, but the one text is in doubt or cannot be made.
    if as_one_text:
        raise join_question(clues, str(as_one_text.doubt), [as_one_text])
    why_joining_failed = search.join_failures[0]
    raise join_question(clues, why_joining_failed, segmentations=[])


def _is_running_text(clues: JoinClues, segmentation: Segmentation) -> bool:
    """Tell whether numbered words are running text, and not a numbered list.

    The signs are a full stop, or else capitals together with a column named like "position".
    """
    if clues.profile[clues.text_column].count(Trait.ENDS_SENTENCE):
        return True
    is_named_position = column_names.fits(
        str(segmentation.position_column), column_names.EXPLICIT_POSITION
    )
    return is_named_position and not segmentation.is_lowercase


def _raise_if_a_column_splits(
    clues: JoinClues, search: SegmentationSearch, as_one_text: Segmentation
) -> None:
    """Raise `Undecided` if an unrecognised column could split the one text into several."""
    segmenter = search.segmenter(item_columns=[])  # the table has no known item column
    group_by = as_one_text.item_columns  # any that the search added, such as a condition
    splits = list(segmenter.split_by_unrecognised_column(group_by, as_one_text.position_column))
    if splits:
        why = str(splits[0].doubt)
        raise join_question(clues, why, segmentations=[*splits, as_one_text])


def _raise_if_words_form_sentences(clues: JoinClues, search: SegmentationSearch) -> None:
    """Raise `Undecided` if words that have no context look like running text."""
    column = clues.profile[clues.text_column]
    if column.shape != Shape.WORD or clues.context_column:
        return
    sentence_end_share = column.share(Trait.ENDS_SENTENCE)
    if not MIN_SENTENCE_END_SHARE <= sentence_end_share <= MAX_SENTENCE_END_SHARE:
        return
    # Each participant's rows may be one text, so a participant column may serve as the item.
    participant_columns = column_names.named(clues.other_columns, column_names.PARTICIPANT)
    by_item = search.try_each_as_item_column([*clues.unrecognised_columns(), *participant_columns])
    without_items = search.without_position_column(item_columns=[])
    why = f"the words in {clues.text_column!r} seem to make up sentences"
    raise join_question(clues, why, [*by_item, *without_items])
