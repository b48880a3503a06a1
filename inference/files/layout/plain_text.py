"""Whether a plain-text file is one text, or has one on each line."""

from collections.abc import Callable

from inference.files.ambiguity import Undecided
from inference.files.cell_values import SENTENCE_END
from inference.files.layout.profile import Profile
from inference.files.layout.target_columns import asterisk_target
from inference.files.options import TextOptions
from inference.files.spec import FileSpec

MIN_LIST_LINES = 8
MAX_LIST_LINE_LENGTH = 300
MIN_WRAP_WIDTH = 50  # characters
NEARLY_ALL = 0.9  # of the lines
MIN_FILLED_SHARE = 0.6  # of a list's lines. Paragraphs with a blank line after each give about 0.5
FULL_LINE = 0.8  # the share of the widest line from which a line counts as full
MIN_FULL_SHARE = 0.8  # of the lines of wrapped prose


def plain_spec(profile: Profile, options: TextOptions) -> FileSpec:
    """Take a text file as one text, but ask if it looks like a list with a text on each line."""
    (column,) = profile.table.columns
    if options.lines:
        return FileSpec(texts=(column,), target=asterisk_target(profile, options, column))
    may_ask = options.lines is None and not options.verbatim
    whole_text = str(profile[column].first_cell)  # without `lines`, the table has just one cell
    if may_ask and _is_a_list(whole_text.strip().split("\n")):
        why = f"{profile.table.name} may have a text of its own on each line"
        raise Undecided(why, [{"lines": True}, {"lines": False}], "give `lines`")
    return FileSpec(texts=(column,))


def _is_a_list(lines: list[str]) -> bool:
    """Tell whether each line seems to be a text of its own.

    Long lines, many blank lines, or lines of equal width suggest one text of prose instead.
    """
    filled = [line.rstrip() for line in lines if line.strip()]
    if len(filled) < MIN_LIST_LINES or max(map(len, filled)) > MAX_LIST_LINE_LENGTH:
        return False
    if any(line[0].isspace() for line in filled):  # indented, as code is
        return False
    are_sentences = _share(filled, lambda line: bool(SENTENCE_END.search(line))) >= NEARLY_ALL
    has_blank_lines = len(filled) < len(lines)
    if has_blank_lines:
        # A list may have a few blank lines between its groups. Prose and verse have many.
        has_few_blank_lines = len(filled) >= MIN_FILLED_SHARE * len(lines)
        return are_sentences and has_few_blank_lines
    return are_sentences or not _is_wrapped(filled)


def _is_wrapped(lines: list[str]) -> bool:
    """Tell whether lines are wrapped prose: of about one width, and starting mid-sentence."""
    widest = max(map(len, lines))
    share_of_full_lines = _share(lines, lambda line: len(line) >= FULL_LINE * widest)
    if widest < MIN_WRAP_WIDTH or share_of_full_lines < MIN_FULL_SHARE:
        return False
    # Stimuli may be of one width too, but they start with capitals or with the same few words.
    first_words = {line.split()[0] for line in lines}
    first_words_repeat = len(first_words) <= len(lines) / 2
    are_capitalised = _share(lines, _is_capitalised) >= NEARLY_ALL
    return not first_words_repeat and not are_capitalised


def _is_capitalised(line: str) -> bool:
    return line[0].isupper()


def _share(lines: list[str], test: Callable[[str], bool]) -> float:
    return sum(map(test, lines)) / len(lines)
