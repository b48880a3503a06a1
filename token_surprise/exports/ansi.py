"""The heatmap in a terminal."""

from bisect import bisect_right

from components.scales import CHANGE, KL, scales_for
from inference.analyses.choices import RowChoices
from inference.analyses.comparison import Comparison
from inference.analyses.divergence import Divergence
from inference.analyses.worst import measure_of
from inference.results.captions import context_of, origins_of, place_of, prompt_of, title_of
from inference.results.result import TextResult
from inference.results.scores import Pair, Scored, Scores, word_surprisal
from token_surprise.exports.spans import spans_of, visible

# Backgrounds from the 256-colour palette, one for each step of the page's scale.
BACKGROUNDS = (None, 230, 229, 223, 222, 215, 209, 203, 197)
CHANGE_BACKGROUNDS = (33, 75, 117, 195, None, 230, 222, 215, 203)
COMPARED_FIGURES = {
    "bits_per_token_a": "Bits per token: A",
    "bits_per_token_b": "B",
    "change_per_token": "change",
    "mean_kl": "mean KL",
}
SPOT_COUNT = 3
PASSAGE_COUNT = 5
LONGEST_PROMPT = 200


def render(
    result: Scored | RowChoices,
    unit: str | None,
    is_titled: bool,
    colour: bool,
    by: str | None = None,
) -> str:
    """A row of a table takes a line, and a text on its own gets a legend and a summary.

    A row that was ranked `by` a measure shows that, and its prompt.
    """

    scale = scales_for(result.sides[0].settings.is_hosted)[0]

    def paint(text: str, value: float | None) -> str:
        return _paint(visible(text), BACKGROUNDS[scale.shade_of(value)] if colour else None)

    def heatmap(scores: Scores) -> str:
        spans = spans_of(scores, unit or "token", scale)
        return "".join(paint(*span) for span in spans).removesuffix("\n")

    title = _title(result.sides[0]) if is_titled else []
    if isinstance(result, RowChoices):
        return "\n".join([*title, "not scored" if result.error else render_choices(result)])
    if isinstance(result, Pair):
        verdict = (
            "not scored" if result.error else f"{result.margin:+9.3f} bits  {result.preferred:4}"
        )
        both = f"{heatmap(result.good)}  |  {heatmap(result.bad)}"
        return f"{result.good.row_number:>5}  {verdict}  {both}"
    if result.row_number and by:
        scored = (t for t in result.tokens if t.rank or not result.turns)
        answer = "".join(paint(t.text.replace("\n", "↵"), t.surprisal) for t in scored)
        prompt = f"{_glimpse(asked)} → " if (asked := prompt_of(result)) else ""
        return f"{visible(place_of(result))}  {measure_of(result, by):9.4g} {by}  {prompt}{answer}"
    if result.row_number:
        bits = "not scored" if result.summary.bits is None else f"{result.summary.bits:,.3f} bits"
        if result.is_target and (corrected := word_surprisal(result)) is not None:
            bits = f"surprisal {corrected:6.3f}"  # as in the means below the rows
        if title_of(result) != result.text:  # a conversation, of which only the replies count
            bits = f"{result.bits_per_token:.3f} bits a token"
            replies = (
                paint(t.text.replace("\n", "↵"), t.surprisal) for t in result.tokens if t.rank
            )
            return f"{visible(place_of(result))}  {bits:>20}  {''.join(replies)}"
        return f"{visible(place_of(result))}  {bits:>14}  {heatmap(result)}"
    lines = [*title, heatmap(result), ""]
    if colour:
        legend = "".join(map(_paint, (f" {each} " for each in scale.labels), BACKGROUNDS))
        lines.append(f"{scale.ends[0]} {legend} {scale.ends[1]} ({scale.unit})")
    return "\n".join(lines + _summary(result))


def _title(result: TextResult) -> list[str]:
    """Several choices of a host's answer share their place."""
    own = (result.row or {}) if result.settings.is_hosted else {}
    parts = [*filter(None, [place_of(result)]), *(f"{key} {each}" for key, each in own.items())]
    return [f"== {visible(', '.join(parts))} =="] if parts else []


def render_choices(found: RowChoices) -> str:
    lines = [
        f"{c.share:6.1%}  logprob {c.logprob:8.3f}  {c.joiner + c.text!r}"
        + ("  (the answer)" if c is found.right else "")
        for c in found.choices
    ]
    coverage = f"{100 * (found.coverage or 0):.3g}%"
    return "\n".join([*lines, f"Together the choices have a chance of {coverage} (coverage)."])


def render_compared(result: Comparison | Divergence, colour: bool) -> str:
    title = f"== {visible(place)} ==\n" if (place := place_of(result.a)) else ""
    if result.a.row_number and not result.fault:
        (own,) = result.own_cells("text")
        known = ((name, own.get(key)) for key, name in COMPARED_FIGURES.items())
        title += (
            " · ".join(f"{name} {value:.4f}" for name, value in known if value is not None) + "\n"
        )
        title += (
            f"{_glimpse(asked)} →\n" if result.a.turns and (asked := prompt_of(result.a)) else ""
        )
    if result.fault:
        return f"{title}not scored"
    if isinstance(result, Divergence):
        return title + _render_divergence(result, colour)
    return title + _render_comparison(result, colour)


def _render_comparison(comparison: Comparison, colour: bool) -> str:
    def paint(text: str, change: float | None) -> str:
        if change is None or not colour:
            return text
        return _paint(text, CHANGE_BACKGROUNDS[bisect_right(CHANGE.steps, change)])

    text = "".join(paint(visible(span.text), span.change) for span in comparison.spans)
    lines = [text.removesuffix("\n"), ""]
    if colour:
        lines.append(f"{paint(' B expects it more ', -3)} {paint(' A expects it more ', 3)}")
    for side, own, rival in (("A", *comparison.sides), ("B", *comparison.sides[::-1])):
        lines.append(f"{side}: {own.model} · {_summary(own, rival)[0]}")
    known = [(span.text, span.change) for span in comparison.spans if span.change is not None]
    for words, change in sorted(known, key=lambda each: -abs(each[1]))[:SPOT_COUNT]:
        lines.append(f"  {words!r}: {change:+.1f} bits from A to B")
    return "\n".join(lines)


def _render_divergence(result: Divergence, colour: bool) -> str:
    """The passages that moved most come first, and the figures last."""

    def paint(text: str, kl: float | None) -> str:
        return _paint(visible(text), BACKGROUNDS[KL.shade_of(kl)] if colour else None)

    spans, summary = result.changes("token"), result.summary
    lines = []
    if len(result.passages) > 1:
        lines.append("The passages that moved most, by their mean KL:")
        for passage in result.passages[:PASSAGE_COUNT]:
            own = (span for span in spans if passage.start <= span.start < passage.end)
            text = "".join(paint(span.text.replace("\n", "↵"), span.kl) for span in own)
            lines.append(f"  {passage.mean_kl:.4f}  {text}")
        lines.append("")
    lines += ["".join(paint(span.text, span.kl) for span in spans).removesuffix("\n"), ""]
    if colour:
        legend = "".join(paint(f" {step:g} ", step) for step in (0, *KL.steps))
        lines.append(f"the same {legend} changed (KL in nats)")
    lines += map(visible, origins_of(*result.sides))
    if summary.scored_tokens:
        lines += [
            f"KL over {summary.scored_tokens:,} tokens: mean {summary.mean_kl:.6f} · median "
            f"{summary.median_kl:.6f} · 99% {summary.p99_kl:.6f} · largest {summary.max_kl:.6f}",
            f"Same first choice {summary.same_top:.1%} · perplexity of B ÷ A "
            f"{summary.perplexity_ratio:.4f} · RMS change in probability {summary.rms_delta_p:.2%}",
        ]
    return "\n".join(lines)


def _glimpse(prompt: str) -> str:
    short = prompt if len(prompt) <= LONGEST_PROMPT else f"…{prompt[-LONGEST_PROMPT:]}"
    return visible(short.replace("\n", "↵"))


def _paint(text: str, background: int | None) -> str:
    if background is None:
        return text
    lines = text.replace("\n", "↵\n").split("\n")
    return "\n".join(line and f"\x1b[38;5;16;48;5;{background}m{line}\x1b[0m" for line in lines)


def _summary(scores: Scores, rival: Scores | None = None) -> list[str]:
    summary = scores.summary
    figures = [f"{summary.scored_tokens:,} of {summary.token_count:,} tokens scored"]
    if summary.bits is not None:
        name = "pseudo-perplexity" if scores.settings.masking else "perplexity"
        figures += [f"{summary.bits:,.3f} bits", f"{name} {summary.perplexity:,.3f}"]
    if summary.bits_per_byte is not None:
        figures.append(f"{summary.bits_per_byte:.3f} bits per byte")
    if context := context_of(scores, rival):
        figures.append(visible(context))
    lines = [" · ".join(figures)]
    spots = [token for token in scores.tokens if token.text and token.surprisal is not None]
    for token in sorted(spots, key=lambda token: -(token.surprisal or 0))[:SPOT_COUNT]:
        has_rival = token.alternatives and token.rank != 1
        expected = f", expected {token.alternatives[0].text!r}" if has_rival else ""
        rank = f", rank {token.rank:,}" if token.rank else ""
        lines.append(f"  {token.text!r}: {token.surprisal:.1f} bits{rank}{expected}")
    return lines
