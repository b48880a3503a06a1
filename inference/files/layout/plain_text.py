"""Whether a plain-text file is one text, or has one on each line."""

from collections.abc import Callable

from inference.files.ambiguity import Undecided
from inference.files.cell_values import SENTENCE_END
from inference.files.layout.profile import Profile
from inference.files.layout.target_columns import asterisks
from inference.files.options import TextOptions
from inference.files.spec import FileSpec

FEWEST_LISTED, LONGEST_LISTED = 8, 300  # lines of a list, and characters of each


def plain_spec(profile: Profile, options: TextOptions) -> FileSpec:
    """A text file is one text. Ask if it looks like a list, with a text on each line."""
    (text,) = profile.table.columns
    if options.lines:
        return FileSpec(texts=(text,), target=asterisks(profile, options, text))
    is_open = options.lines is None and not options.verbatim
    if is_open and _is_a_list(str(profile[text].first).strip().split("\n")):
        why = f"{profile.table.name} may have a text of its own on each line"
        raise Undecided(why, [{"lines": True}, {"lines": False}], "give `lines`")
    return FileSpec(texts=(text,))


def _is_a_list(lines: list[str]) -> bool:
    """Tell a list from prose, which has long paragraphs, blank lines, or lines of one width."""
    filled = [line.rstrip() for line in lines if line.strip()]
    if len(filled) < FEWEST_LISTED or max(map(len, filled)) > LONGEST_LISTED:
        return False
    if any(line[0].isspace() for line in filled):  # as code is set out
        return False
    are_sentences = _share(filled, lambda line: bool(SENTENCE_END.search(line))) >= 0.9
    if len(filled) < len(lines):  # blank lines part paragraphs and verses, or a list's groups
        return are_sentences and len(filled) >= 0.6 * len(lines)
    return are_sentences or not _is_wrapped(filled)


def _is_wrapped(lines: list[str]) -> bool:
    """Wrapped lines are about as wide as each other, and start anywhere in a sentence."""
    widest = max(map(len, lines))
    are_full = widest >= 50 and _share(lines, lambda line: len(line) >= 0.8 * widest) >= 0.8
    openings = {line.split()[0] for line in lines}
    start_alike = 2 * len(openings) <= len(lines) or _share(lines, _is_capitalised) >= 0.9
    return are_full and not start_alike


def _is_capitalised(line: str) -> bool:
    return line[0].isupper()


def _share(lines: list[str], test: Callable[[str], bool]) -> float:
    return sum(map(test, lines)) / len(lines)
