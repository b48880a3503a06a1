"""Two runs over the same files: under two models, or two contexts or system prompts."""

from collections.abc import Sequence
from typing import Any

from inference.analyses.comparison import compare_in_lockstep, compare_runs
from inference.analyses.divergence import diverge_entries, why_no_divergence
from inference.analysis import Analysis
from inference.errors import NoMemoryForBoth
from inference.files.entry import Entry
from inference.files.inputs import Inputs
from inference.job import Job
from inference.scoring.per_entry import score_entries
from inference.serving.run import Run
from inference.settings import ScoreOptions


def two_runs(
    run: Run, models: tuple[str, str], sides: Sequence[Inputs], options: ScoreOptions
) -> Analysis[Any, None]:
    """Compare two runs row by row. `sides` has the inputs once, or once for each context.

    Two models that score the same texts also get their KL, if they can. If both do not fit in
    memory, one runs after the other.
    """
    a = list(sides[0].entries())
    b = list(sides[-1].entries())
    are_same_texts = len(sides) == 1
    try:
        yield from run.perform(_with_both_loaded, models, a, b, are_same_texts, options)
    except NoMemoryForBoth:
        first = run.perform(score_entries, models[0], a, len(a), options)
        yield from compare_runs(first, run.perform(score_entries, models[1], b, len(b), options))


def _with_both_loaded(
    job_a: Job,
    job_b: Job,
    a: list[Entry],
    b: list[Entry],
    are_same_texts: bool,
    options: ScoreOptions,
) -> Analysis[Any, None]:
    """Compare two runs with both models in memory, and with their KL if they can have one."""
    if are_same_texts and not why_no_divergence(job_a, job_b):
        return diverge_entries(job_a, job_b, a, len(a), options)
    first = score_entries(job_a, a, len(a), options)
    return compare_in_lockstep(first, score_entries(job_b, b, len(b), options))
