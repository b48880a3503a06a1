"""The question that asks the user whether, and how, rows of words make up texts."""

from inference.errors import InputError
from inference.files.ambiguity import Keywords, Undecided
from inference.files.layout.candidates import which_text_error
from inference.files.layout.join_clues import JoinClues
from inference.files.layout.segmentation import Segmentation, distinct

MAX_OFFERED = 3  # segmentations in one question
UNJOINED_OFFERED_FIRST = 2  # readings of separate rows that precede an unlikely segmentation
ADVICE = "mend that, give `item_column` and `position_column`, or use `each_alone=True`"


def join_question(clues: JoinClues, why: str, segmentations: list[Segmentation]) -> InputError:
    """Return the `Undecided` that asks whether to join the rows, and by which segmentation.

    `why` is the reason for asking the user.
    """
    ranked = _likeliest_first(segmentations)
    joined = [_as_options(clues, segmentation) for segmentation in ranked[:MAX_OFFERED]]
    unjoined = _unjoined_readings(clues, why, offers_joining=bool(segmentations))
    is_joining_unlikely = ranked and _is_unlikely(ranked[0]) and clues.another_column_has_prose
    # The joined readings come first, unless joining is unlikely.
    lead_count = UNJOINED_OFFERED_FIRST if is_joining_unlikely else 0
    readings = [*unjoined[:lead_count], *joined, *unjoined[lead_count:]]
    return Undecided(f"In {clues.profile.table.name}, {why}", readings, ADVICE)


def _unjoined_readings(clues: JoinClues, why: str, offers_joining: bool) -> list[Keywords]:
    """List the readings that keep the rows separate, unless the user asked to join them.

    `why` is the reason for asking the user. `offers_joining` tells whether the user is also
    offered a reading that joins rows.
    """
    if clues.user_asked_to_join:
        return []
    readings: list[Keywords] = []
    if clues.another_column_has_prose:
        # That column may be the text, so offer each column that could be scored instead.
        text_column_readings = which_text_error(clues.profile, clues.options, why).forks
        readings += text_column_readings
    # Scoring each word alone is offered only beside a way to join. By itself it would mislead.
    if offers_joining:
        readings.append({"each_alone": True})
    return readings


def _as_options(clues: JoinClues, segmentation: Segmentation) -> Keywords:
    """Return the options that choose this segmentation."""
    options: Keywords = {}
    if segmentation.item_columns:
        options["item_column"] = list(segmentation.item_columns)
    options["position_column"] = segmentation.position_column or ""  # "" means the file's order
    # `each_alone=False` means: join by exactly these columns, and search for no others.
    # Without it, these options would lead to the same question again in three cases.
    needs_exact_columns = (
        clues.user_asked_to_join  # they might be the very options that the user gave
        or segmentation.has_typos  # the search would find the same typos
        or not segmentation.item_columns  # the search would guess item columns
    )
    if needs_exact_columns:
        options["each_alone"] = False
    return options


def _likeliest_first(segmentations: list[Segmentation]) -> list[Segmentation]:
    """Sort the distinct segmentations by how often their texts end as sentences, highest first."""
    # Rounding makes near ties keep their order.
    return sorted(
        distinct(segmentations),
        key=lambda segmentation: round(segmentation.share_ending_as_sentences, 1),
        reverse=True,
    )


def _is_unlikely(segmentation: Segmentation) -> bool:
    """Tell whether a segmentation has no items, or at most half its texts end as sentences."""
    return not segmentation.item_columns or segmentation.share_ending_as_sentences <= 0.5
