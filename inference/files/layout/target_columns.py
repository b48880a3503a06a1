"""Whether a table's sentences are measured whole, or by a target in each.

A target is the word or phrase to measure.
"""

from inference.files.ambiguity import Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.profile import Profile, Trait
from inference.files.options import TARGET_IN_ASTERISKS, TextOptions
from inference.files.targets import occurs_within

MIN_STARRED_SHARE = 0.25  # of the texts, from which their asterisks are taken to mark targets


def target_of(profile: Profile, options: TextOptions, text_column: str) -> str | None:
    """Return the column of targets, `TARGET_IN_ASTERISKS`, or None to measure texts whole."""
    if options.target_column is not None:
        return options.target_column or None
    return asterisk_target(profile, options, text_column)


def asterisk_target(profile: Profile, options: TextOptions, text_column: str) -> str | None:
    """Return `TARGET_IN_ASTERISKS` if the texts mark their *targets*, or else None.

    Without a `target_column` from the user, this depends on how many texts have asterisks. If only
    a few do, raise `Undecided`, unless the column holds single words.
    """
    if options.target_column is not None:
        return TARGET_IN_ASTERISKS if options.target_column == TARGET_IN_ASTERISKS else None
    column = profile[text_column]
    starred_count = column.count(Trait.STARRED)
    joins_rows = options.item_column and not options.each_alone
    if not starred_count or options.verbatim or joins_rows:
        return None
    has_one_text = column.filled_count == 1
    many_are_starred = (
        starred_count > 1 and starred_count >= MIN_STARRED_SHARE * column.filled_count
    )
    if has_one_text or many_are_starred:
        return TARGET_IN_ASTERISKS
    if column.shape == Shape.WORD:
        return None
    raise Undecided(
        f"In {profile.table.name}, {starred_count:,} of {column.filled_count:,} texts have words "
        "in asterisks",
        [{"target_column": ""}, {"target_column": TARGET_IN_ASTERISKS}],
        "give `target_column`",
    )


def check_no_likely_target_column(profile: Profile, text_column: str) -> None:
    """Raise `Undecided` if a column such as "target" usually holds words of its row's text.

    Those words may be the ones to measure, or may only name the text's topic.
    """
    for name in column_names.named(profile.columns(without=[text_column]), column_names.TARGET):
        if profile.share_of_rows(occurs_within, name, text_column) > 0.5:
            raise Undecided(
                f"In {profile.table.name}, {name!r} holds words of {text_column!r}",
                [{"target_column": name}, {"target_column": ""}],
                "give `target_column`",
            )
