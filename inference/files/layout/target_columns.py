"""Whether a table's sentences are measured whole, or by a target in each."""

from inference.files.ambiguity import Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.profile import Profile, Trait
from inference.files.options import ASTERISKS, TextOptions
from inference.files.targets import is_target_of


def target_of(profile: Profile, options: TextOptions, text: str) -> str | None:
    if options.target_column is not None:
        return options.target_column or None
    return asterisks(profile, options, text)


def asterisks(profile: Profile, options: TextOptions, text: str) -> str | None:
    """Asterisks mark the targets if a quarter of the rows have a pair. Fewer are a question."""
    if options.target_column is not None:
        return ASTERISKS if options.target_column == ASTERISKS else None
    column = profile[text]
    starred = column.count(Trait.STARRED)
    is_of_words = column.shape == Shape.WORD
    if not starred or options.verbatim or (options.item_column and not options.each_alone):
        return None
    if 2 * starred > column.filled or (starred > 1 and 4 * starred >= column.filled):
        return ASTERISKS
    if is_of_words:
        return None
    raise Undecided(
        f"In {profile.table.name}, {starred:,} of {column.filled:,} texts have words in asterisks",
        [{"target_column": ""}, {"target_column": ASTERISKS}],
        "give `target_column`",
    )


def check_no_targets(profile: Profile, text: str) -> None:
    """A column "target" may hold the words to measure, or only what each text is about."""
    for name in column_names.named(profile.columns(without=[text]), column_names.TARGET):
        if profile.share(is_target_of, name, text) > 0.5:
            raise Undecided(
                f"In {profile.table.name}, {name!r} holds words of {text!r}",
                [{"target_column": name}, {"target_column": ""}],
                "give `target_column`",
            )
