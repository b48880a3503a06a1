"""The Compare tab: one text, scored twice.

A side, A or B, is one of the two scorings. In a payload, it has the text with a model and a
context. Side A may instead be `hosted`: the scores in an API's answer, from the Files tab.
"""

from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import gradio as gr

from components import assets, serialize, widgets
from components.controls import parse_input
from components.examples import COMPARISONS
from components.runs import Payload, Runs, Views, views_of
from inference.analyses.comparison import Compared, compare
from inference.analyses.divergence import diverge_in_lockstep, why_no_divergence
from inference.analyses.exported import Stored, read_results
from inference.analysis import Analysis, Progress, throttled
from inference.errors import InputError, NoMemoryForBoth
from inference.files.input_file import File
from inference.job import Job
from inference.limits import Limits
from inference.results.scores import Scores
from inference.results.tokens import Token
from inference.scoring.scorable import check_not_empty
from inference.scoring.scorer import TextScorer
from inference.serving.pool import ModelPool
from inference.serving.result_store import StoredResults
from inference.serving.run import Run, Service
from inference.settings import ScoreOptions, is_zero_gpu

JOINER = ScoreOptions.specs()["joiner"]


class Outcome(NamedTuple):
    """A comparison, and the reason why it has no KL divergence, if it has none."""

    result: Compared
    why_no_kl: str | None


def build(service: Service) -> Runs:
    """Build the tab, and return its runs."""
    widget = _build_widget(service.pool)

    def work(run: Run, payload: Payload, results: StoredResults) -> Views:
        """Score and compare the two sides, and store the result for export."""
        a, b = payload["sides"]
        check_not_empty(a["text"])  # both sides have the same text
        if "hosted" in a:  # only side A can be a hosted model's saved answer
            hosted = _hosted_scores(a["hosted"], service.limits)
            result, why_no_kl = yield from views_of(_compare_with_hosted(run, hosted, b))
        else:
            result, why_no_kl = yield from views_of(_compare_local(run, a, b))
        results.add(result)
        return {**serialize.comparison(result, why_no_kl), "notes": result.all_notes}

    return Runs(service, "compare", widget, work)


def _build_widget(pool: ModelPool) -> gr.HTML:
    """Build the widget that takes the text and the two sides, and draws their comparison."""
    # Each example names the kind of pair of models that it needs.
    model_pairs = {"any": pool.names[:2], "related": _related_pair(pool)}
    # On ZeroGPU, a shared link waits for a click, since scoring spends the visitor's quota.
    scores_links_at_once = not is_zero_gpu()
    return widgets.widget(
        "compare/compare.js",
        models=pool.names,
        pairs={kind: pair for kind, pair in model_pairs.items() if len(pair) == 2},
        examples=COMPARISONS,
        joiner_help=JOINER.metadata["help"],
        scores_links_at_once=scores_links_at_once,
        scales=assets.comparison_scales(),
    )


def _compare_local(run: Run, a: Payload, b: Payload) -> Analysis[Any, Outcome]:
    """Compare two sides. If both models do not fit in memory, score one after the other."""
    try:
        return (yield from run.perform(_score_both, (a["model"], b["model"]), a, b))
    except NoMemoryForBoth as refusal:
        scoring_a = run.perform(_score_side, a["model"], a)
        scoring_b = run.perform(_score_side, b["model"], b)
        result = yield from _in_turn(scoring_a, scoring_b)
        # The message has its reason before the semicolon, and advice after it.
        return Outcome(result, str(refusal).partition(";")[0])


def _hosted_scores(saved: str | None, limits: Limits) -> Stored:
    """Read a hosted reply's scores from the JSON that the browser sent back."""
    if not saved:
        raise InputError("The host's answer is no longer here; open it again in the Files tab.")
    return next(read_results(File.holding("The host's answer", saved.encode()), limits))


def _compare_with_hosted(run: Run, hosted: Stored, side: Payload) -> Analysis[Any, Outcome]:
    """Score a hosted reply's text with a local model, and compare that with the host's scores."""
    if not isinstance(hosted, Scores) or hosted.text.split() != side["text"].split():
        raise InputError(
            "The host's numbers are for its own text; put that back, or change model A."
        )
    # A text box changes line endings, so the host's own text is read.
    local = yield from run.perform(_score_side, side["model"], {**side, "text": hosted.text})
    why_no_kl = "KL needs whole distributions, which a host does not give"
    return Outcome(compare(hosted, local), why_no_kl)


def _related_pair(pool: ModelPool) -> list[str]:
    """Return the names of an offered model and of a changed copy of it, or an empty list.

    A copy is quantized, adapted, another checkpoint or a GGUF file, and its name contains the
    model's.
    """

    def is_changed(name: str) -> bool:
        options = pool.options_of(name)
        return bool(options.quantize or options.adapter or options.checkpoint or options.gguf)

    for base, copy in permutations(pool.names, 2):
        base_name = Path(pool.options_of(base).model).name.lower()
        is_changed_copy = is_changed(copy) or copy.lower().endswith(".gguf")
        if is_changed_copy and base_name in copy.lower() and not is_changed(base):
            return [base, copy]
    return []


def _scorer(job: Job, side: Payload) -> TextScorer:
    """Return the scorer for one side of the comparison."""
    default_alternatives = job.limits.default_of("alternatives", ScoreOptions().alternatives)
    # A KL divergence reports each model's top token, so at least one alternative is needed.
    alternatives = max(default_alternatives, 1)
    joiner = parse_input(JOINER, side.get("joiner", ""))
    options = ScoreOptions(alternatives=alternatives, joiner=joiner)
    return TextScorer(job, side["text"], side["context"], options)


def _score_side(job: Job, side: Payload) -> Analysis[Token, Scores]:
    return _scorer(job, side).run()


def _score_both(job_a: Job, job_b: Job, side_a: Payload, side_b: Payload) -> Analysis[Any, Outcome]:
    """Score both sides, with their KL divergence if they can have one."""
    a = _scorer(job_a, side_a)
    b = _scorer(job_b, side_b)
    why_no_kl = why_no_divergence(job_a, job_b)
    if not why_no_kl and not a.text.scores_same_tokens_as(b.text):
        why_no_kl = "KL needs the same tokens on both sides, and these readings have different ones"
    if why_no_kl:
        result = yield from _in_turn(a.run(), b.run())
    else:
        result = yield from diverge_in_lockstep(a, b)
    return Outcome(result, why_no_kl)


def _in_turn(a: Analysis[Token, Scores], b: Analysis[Token, Scores]) -> Analysis[Any, Compared]:
    """Run two scorings one after the other, each as half of the progress, and compare them.

    The steps carry no tokens in `found`, since nothing is shown until both scorings are complete.
    """

    def as_first_half(step: Progress[Token]) -> Progress[Token]:
        """Map a step of A onto 0–50% of the progress, and drop its tokens."""
        return replace(step, total=2 * step.total, found=())

    def as_second_half(step: Progress[Token]) -> Progress[Token]:
        """Map a step of B onto 50–100% of the progress, and drop its tokens."""
        return replace(step, done=step.total + step.done, total=2 * step.total, found=())

    # Given no interval, `throttled` only passes each step through `report`.
    scores_a = yield from throttled(a, report=as_first_half)
    scores_b = yield from throttled(b, report=as_second_half)
    return compare(scores_a, scores_b)
