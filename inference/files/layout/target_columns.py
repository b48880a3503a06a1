"""Whether a table's sentences are measured whole, or by a target in each.

A target is the word or phrase to measure. To "ask" is to raise `Undecided`, which has the user
choose among ways to read the table.
"""

from inference.files.ambiguity import Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.profile import Profile, Trait
from inference.files.options import ASTERISKS, TextOptions
from inference.files.targets import is_target_of

MIN_STARRED_SHARE = 0.25  # of the texts, from which their asterisks are taken to mark targets


def target_of(profile: Profile, options: TextOptions, text: str) -> str | None:
    """Return the column of targets, `ASTERISKS`, or None if the texts are measured whole."""
    if options.target_column is not None:
        return options.target_column or None
    return asterisk_target(profile, options, text)


def asterisk_target(profile: Profile, options: TextOptions, text: str) -> str | None:
    """Return `ASTERISKS` if the texts mark their *targets*, or else None.

    The user's `target_column` decides, or else how many texts have a mark. Ask if only a few do,
    except in a column of single words.
    """
    if options.target_column is not None:
        return ASTERISKS if options.target_column == ASTERISKS else None
    column = profile[text]
    starred = column.count(Trait.STARRED)
    joins_rows = options.item_column and not options.each_alone
    if not starred or options.verbatim or joins_rows:
        return None
    is_only_text = column.filled_count == 1
    many_are_starred = starred > 1 and starred >= MIN_STARRED_SHARE * column.filled_count
    if is_only_text or many_are_starred:
        return ASTERISKS
    if column.shape == Shape.WORD:
        return None
    raise Undecided(
        f"In {profile.table.name}, {starred:,} of {column.filled_count:,} texts have words in "
        "asterisks",
        [{"target_column": ""}, {"target_column": ASTERISKS}],
        "give `target_column`",
    )


def check_no_targets(profile: Profile, text: str) -> None:
    """Ask if a column such as "target" holds words of the texts.

    They may be the words to measure, or only what each text is about.
    """
    for name in column_names.named(profile.columns(without=[text]), column_names.TARGET):
        if profile.share_of_rows(is_target_of, name, text) > 0.5:
            raise Undecided(
                f"In {profile.table.name}, {name!r} holds words of {text!r}",
                [{"target_column": name}, {"target_column": ""}],
                "give `target_column`",
            )
