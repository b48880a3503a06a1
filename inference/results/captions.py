"""What made a result, in words. The page and every export show these."""

from inference.records import Origin
from inference.results.replies import replies_alone
from inference.results.result import ScoreSettings, TextResult
from inference.results.scores import Scores
from inference.text.common_prefix import common_prefix_length

LONGEST_CONTEXT = 300
ENDINGS = {"stopped": "was stopped", "failed": "failed"}


def place_of(origin: Origin) -> str:
    row = f"row {origin.row_number}" if origin.row_number else None
    return ", ".join(filter(None, [origin.file, row]))


def context_of(scores: TextResult, rival: TextResult | None = None) -> str | None:
    """What was read before the text, in a line. JSON and CSV have all of it."""
    quoted = _quoted(_said(scores), _said(rival or scores))
    if not isinstance(scores.context, str):
        return f"as the reply in the chat {quoted}"
    joiner = scores.settings.joiner
    between = {"": "", " ": " and a space"}.get(joiner, f" and {_quoted(joiner, joiner)}")
    return f"after the context {quoted}{between}" if scores.context else None


def _said(scores: TextResult) -> str:
    if isinstance(scores.context, str):
        return scores.context
    return "; ".join(f"{each.get('role')}: {each.get('content')}" for each in scores.context)


def _quoted(text: str, rival: str) -> str:
    """Quote a long text's end, or else the place where it parts from its rival."""
    parting = common_prefix_length(text, rival)
    start = max(min(parting - LONGEST_CONTEXT // 4, len(text) - LONGEST_CONTEXT), 0)
    shown = text[start : start + LONGEST_CONTEXT].replace("\n", "↵")
    if len(shown) == len(text):
        return f"“{shown}”"
    before, after = "…" if start else "", "…" if text[start + len(shown) :] else ""
    return f"“{before}{shown}{after}” ({len(text):,} characters)"


def method_of(scores: TextResult) -> list[str]:
    words = scores.words if isinstance(scores, Scores) else ()
    is_uncorrected = any(w.surprisal is None and w.surprisal_uncorrected for w in words)
    ending = ENDINGS.get(scores.run_state)
    return [
        *([f"incomplete: the run {ending}"] if ending else []),
        scores.model,
        *settings_in_words(scores.settings),
        *(["words are uncorrected"] if is_uncorrected else []),
    ]


def settings_in_words(settings: ScoreSettings) -> list[str]:
    if settings.is_hosted:
        return ["the numbers are the host's"]
    extras = {name: getattr(settings, name) for name in ("quantize", "adapter", "checkpoint")}
    is_gguf = (settings.checkpoint or "").lower().endswith(".gguf")
    return [
        f"revision {settings.revision or 'unknown'}",
        f"{settings.precision or 'unknown'} precision",
        f"start token {settings.start_token or 'off'}",
        f"window {settings.window:,}",
        f"stride {settings.stride:,}",
        *([f"pseudo-log-likelihood, {settings.masking} masking"] if settings.masking else []),
        *([f"template date {settings.template_date}"] if settings.template_date else []),
        *(["special tokens read as such"] if settings.special_tokens else []),
        *(["words by Unicode's rules"] if settings.words != "whitespace" else []),
        *(f"{name} {value}" for name, value in extras.items() if value),
        *(["the file's weights with our arithmetic"] if is_gguf else []),
    ]


def origins_of(a: Scores, b: Scores) -> list[str]:
    """Say in a line for each side of a comparison what made it."""

    def line(side: str, own: Scores, rival: Scores) -> str:
        named = ", ".join(filter(None, [f"{side}: {own.model}", context_of(own, rival)]))
        return " · ".join([named, *(part for part in method_of(own) if part != own.model)])

    return [line("A", a, b), line("B", b, a)]


def title_of(scores: Scores) -> str:
    """Give what stands for a row in a list: its text, or the scored turns of a conversation."""
    return replies_alone(scores).text


def prompt_of(scores: Scores) -> str:
    """Give what a text was read after: its context, or a conversation's last question."""
    asked = [scores.text[turn.start : turn.end] for turn in scores.turns if turn.role == "user"]
    return asked[-1].strip() if asked else _said(scores)
