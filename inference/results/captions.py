"""What made a result, in words. The page and every export show these."""

from inference.records import Origin
from inference.results.replies import replies_alone
from inference.results.result import ScoreSettings
from inference.results.scores import Scores

LONGEST_CONTEXT = 300
ENDINGS = {"stopped": "was stopped", "failed": "failed"}


def place_of(origin: Origin) -> str:
    row = f"row {origin.row_number}" if origin.row_number else None
    return ", ".join(filter(None, [origin.file, row]))


def context_of(scores: Scores) -> str | None:
    """What was read before the text, in a line. JSON and CSV have all of it."""
    context = scores.context
    if isinstance(context, str):
        joiner = scores.settings.joiner
        between = {"": "", " ": " and a space"}.get(joiner, f" and {_quoted(joiner)}")
        return f"after the context {_quoted(context)}{between}" if context else None
    said = "; ".join(f"{each.get('role')}: {each.get('content')}" for each in context)
    return f"as the reply in the chat {_quoted(said)}"


def _quoted(text: str) -> str:
    shown = text[-LONGEST_CONTEXT:].replace("\n", "↵")
    return f"“{shown}”" if len(shown) == len(text) else f"“…{shown}” ({len(text):,} characters)"


def method_of(scores: Scores) -> list[str]:
    is_uncorrected = any(w.surprisal is None and w.surprisal_uncorrected for w in scores.words)
    ending = ENDINGS.get(scores.run_state)
    return [
        *([f"incomplete: the run {ending}"] if ending else []),
        scores.model,
        *settings_in_words(scores.settings),
        *(["words are uncorrected"] if is_uncorrected else []),
    ]


def settings_in_words(settings: ScoreSettings) -> list[str]:
    extras = {name: getattr(settings, name) for name in ("quantize", "adapter", "checkpoint")}
    is_gguf = (settings.checkpoint or "").lower().endswith(".gguf")
    return [
        f"revision {settings.revision or 'unknown'}",
        f"{settings.precision or 'unknown'} precision",
        f"start token {settings.start_token or 'off'}",
        f"window {settings.window:,}",
        f"stride {settings.stride:,}",
        *([f"pseudo-log-likelihood, {settings.masking} masking"] if settings.masking else []),
        *(["special tokens read as such"] if settings.special_tokens else []),
        *(["words by Unicode's rules"] if settings.words != "whitespace" else []),
        *(f"{name} {value}" for name, value in extras.items() if value),
        *(["the file's weights with our arithmetic"] if is_gguf else []),
    ]


def origin_of(scores: Scores) -> str:
    """Say in a line what made one side of a comparison."""
    named = [", ".join(filter(None, [scores.model, context_of(scores)]))]
    return " · ".join(named + [part for part in method_of(scores) if part != scores.model])


def title_of(scores: Scores) -> str:
    """Give what stands for a row in a list: its text, or the scored turns of a conversation."""
    return replies_alone(scores).text
