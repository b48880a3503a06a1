"""Captions that say how a result was made. The page and every export show them."""

from inference.records import Origin
from inference.results.replies import scores_of_replies
from inference.results.result import ScoreSettings, TextResult
from inference.results.scores import Scores
from inference.text.common_prefix import common_prefix_length

LONGEST_QUOTE = 300  # characters
RUN_ENDINGS = {"stopped": "was stopped", "failed": "failed"}


def place_of(origin: Origin) -> str:
    """Name the file and the row that an input came from."""
    row = f"row {origin.row_number}" if origin.row_number else None
    return ", ".join(filter(None, [origin.file, row]))


def context_caption(scores: TextResult, compared_with: TextResult | None = None) -> str | None:
    """Describe in one line the context that was read before the text.

    A long context is cut to an excerpt. That shows the place where it first differs from the
    context of `compared_with`, or else its end. JSON and CSV keep the whole context.
    """
    other_context = _context_text(compared_with) if compared_with else None
    quote = _quote(_context_text(scores), other_context)
    if not isinstance(scores.context, str):
        return f"as the reply in the chat {quote}"
    if not scores.context:
        return None
    joiner = scores.settings.joiner
    if joiner == "":
        return f"after the context {quote}"
    if joiner == " ":
        return f"after the context {quote} and a space"
    return f"after the context {quote} and {_quote(joiner)}"


def _context_text(scores: TextResult) -> str:
    if isinstance(scores.context, str):
        return scores.context
    lines = (f"{message.get('role')}: {message.get('content')}" for message in scores.context)
    return "; ".join(lines)


def _quote(text: str, compared_with: str | None = None) -> str:
    """Put a text in quotation marks, showing only an excerpt if it is long.

    The excerpt is the text's end, or the part where it first differs from `compared_with`.
    """
    focus = len(text) if compared_with is None else common_prefix_length(text, compared_with)
    # Start a little before the focus, but early enough to fill the quote.
    start = min(focus - LONGEST_QUOTE // 4, len(text) - LONGEST_QUOTE)
    start = max(start, 0)
    excerpt = text[start : start + LONGEST_QUOTE].replace("\n", "↵")
    if len(excerpt) == len(text):
        return f"“{excerpt}”"
    before = "…" if start > 0 else ""
    after = "…" if start + len(excerpt) < len(text) else ""
    return f"“{before}{excerpt}{after}” ({len(text):,} characters)"


def method_captions(scores: TextResult) -> list[str]:
    """List the phrases that say how a result was made: the model, the settings and any caveat."""
    phrases = []
    if scores.run_state in RUN_ENDINGS:
        phrases.append(f"incomplete: the run {RUN_ENDINGS[scores.run_state]}")
    phrases.append(scores.model)
    phrases += settings_in_words(scores.settings)
    words = scores.words if isinstance(scores, Scores) else ()
    lacks_boundary_correction = any(
        word.surprisal is None and word.surprisal_uncorrected for word in words
    )
    if lacks_boundary_correction:
        phrases.append("words are uncorrected")
    return phrases


def settings_in_words(settings: ScoreSettings) -> list[str]:
    """Return a caption's phrases for the settings, such as "window 1,024"."""
    if settings.is_hosted:
        return ["the numbers are the host's"]
    phrases = [
        f"revision {settings.revision or 'unknown'}",
        f"{settings.precision or 'unknown'} precision",
        f"start token {settings.start_token or 'off'}",
        f"window {settings.window:,}",
        f"stride {settings.stride:,}",
    ]
    if settings.masking:
        phrases.append(f"pseudo-log-likelihood, {settings.masking} masking")
    if settings.template_date:
        phrases.append(f"template date {settings.template_date}")
    if settings.special_tokens:
        phrases.append("special tokens read as such")
    if settings.words != "whitespace":
        phrases.append("words by Unicode's rules")
    for name in ("quantize", "adapter", "checkpoint"):
        if value := getattr(settings, name):
            phrases.append(f"{name} {value}")
    if settings.checkpoint and settings.checkpoint.lower().endswith(".gguf"):
        phrases.append("the file's weights with our arithmetic")
    return phrases


def comparison_captions(a: Scores, b: Scores) -> list[str]:
    """Return a caption line for each of two compared scores: its model, context and settings."""

    def line(side: str, scores: Scores, other_scores: Scores) -> str:
        heading = f"{side}: {scores.model}"
        # Of a long context, quote the part at which it first differs from the other side's.
        if context := context_caption(scores, compared_with=other_scores):
            heading += f", {context}"
        # The heading already names the model.
        method = [phrase for phrase in method_captions(scores) if phrase != scores.model]
        return " · ".join([heading, *method])

    return [line("A", a, b), line("B", b, a)]


def title_of(scores: Scores) -> str:
    """Return a row's title in a list: its text, or the scored turns of a conversation."""
    return scores_of_replies(scores).text


def prompt_of(scores: Scores) -> str:
    """Return what a text was read after: its context, or a conversation's last question."""
    questions = [scores.text[turn.start : turn.end] for turn in scores.turns if turn.role == "user"]
    return questions[-1].strip() if questions else _context_text(scores)
