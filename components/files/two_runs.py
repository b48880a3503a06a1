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
    run: Run, models: tuple[str, str], inputs_by_context: Sequence[Inputs], options: ScoreOptions
) -> Analysis[Any, None]:
    """Compare two runs, A and B, row by row.

    With one context, both runs read the same texts, and also get their KL divergence if the models
    allow it. With two contexts, A reads the first and B the second. If the two models do not fit in
    memory together, B runs after A.
    """
    are_same_texts = len(inputs_by_context) == 1
    inputs_a = inputs_by_context[0]
    inputs_b = inputs_a if are_same_texts else inputs_by_context[1]
    entries_a = list(inputs_a.entries())
    entries_b = list(inputs_b.entries())
    try:
        yield from run.perform(
            _with_both_loaded, models, entries_a, entries_b, are_same_texts, options
        )
    except NoMemoryForBoth:
        scoring_a = run.perform(score_entries, models[0], entries_a, len(entries_a), options)
        scoring_b = run.perform(score_entries, models[1], entries_b, len(entries_b), options)
        yield from compare_runs(scoring_a, scoring_b)


def _with_both_loaded(
    job_a: Job,
    job_b: Job,
    entries_a: list[Entry],
    entries_b: list[Entry],
    are_same_texts: bool,
    options: ScoreOptions,
) -> Analysis[Any, None]:
    """Compare two runs with both models in memory. Add their KL divergence if it is computable."""
    if are_same_texts and not why_no_divergence(job_a, job_b):
        return diverge_entries(job_a, job_b, entries_a, len(entries_a), options)
    scoring_a = score_entries(job_a, entries_a, len(entries_a), options)
    scoring_b = score_entries(job_b, entries_b, len(entries_b), options)
    return compare_in_lockstep(scoring_a, scoring_b)
