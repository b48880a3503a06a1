"""Read one text twice: with two models, or under two contexts."""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from inference.analyses.comparison import Comparison, compare_runs
from inference.analyses.divergence import Divergence, DivergenceSummary, diverge_entries
from inference.analyses.worst import worst
from inference.analysis import Analysis
from inference.errors import InputError
from inference.files.inputs import Inputs, sides_to_compare
from inference.files.options import TextOptions
from inference.load import check_loadable
from inference.results.result import Result
from inference.results.scores import Scores
from inference.scoring.per_entry import score_entries
from inference.serving.pool import ModelPool
from inference.settings import Amount, LoadOptions, ScoreOptions, Settings, setting
from inference.text.messages import from_user, with_system_prompt
from token_surprise.cli import formatting, shared_flags
from token_surprise.cli.exit_statuses import EXIT_CHECK_FAILED
from token_surprise.cli.flags import add_settings, read_models, read_settings
from token_surprise.cli.input_texts import input_files, read_texts
from token_surprise.cli.output import write_results
from token_surprise.cli.reporting import Report, report
from token_surprise.exports import ansi
from token_surprise.exports.writers import FORMATS, OWN_TABLE, Writer


@dataclass(frozen=True, kw_only=True)
class KlOptions(Settings):
    kl: bool = setting(False, "Give each token's KL divergence from the first model.")
    max_kl: Amount | None = setting(
        None, "Exit with 1 if the mean KL, in nats, is above this. Implies --kl."
    )


@dataclass(frozen=True)
class _Destination:
    """Where the results go, in which format, and how many of them."""

    path: Path | None  # None for standard output
    writer: Writer
    ranking: shared_flags.Ranking
    run_report: Report

    def write(self, results: Iterable[Any]) -> None:
        """Write all the results, or only the worst if --worst is given."""
        if self.ranking.worst_count:
            results = worst(results, self.ranking.worst_count, self.ranking.measure)
        write_results(self.path, self.writer, results, self.run_report)


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared_flags.add_input_flags(parser)
    units = tuple(Divergence.COLUMNS.keys())  # such as "token"
    shared_flags.add_output_flags(parser, units=units, formats=("ansi", *FORMATS, OWN_TABLE))
    shared_flags.add_ranking_flags(parser, worst_help_ending="that changed most")
    parser.add_argument(
        "--context",
        action="append",
        help="Text that the model reads before the scored text. "
        "Give it twice to compare two contexts.",
    )
    parser.add_argument(
        "--system-prompt",
        action="append",
        help="Replace each conversation's system prompt. Give it twice to compare two.",
    )
    parser.add_argument(
        "--question",
        metavar="TEXT",
        help="Use the chat template: the text answers this, and a context is a system prompt.",
    )
    add_settings(parser, "files", TextOptions, without=["joiner", "group"])
    add_settings(parser, "divergence", KlOptions)
    add_settings(parser, "scoring", ScoreOptions, without=shared_flags.FLAGS_OF_SCORE_ONLY)
    add_settings(parser, "model", LoadOptions, repeated=["model"])


def run(flags: argparse.Namespace) -> None:
    options = read_settings(flags, ScoreOptions)
    models = read_models(flags)
    default_name = next(iter(models))
    names = flags.model or [default_name]  # without --model, one model reads under two contexts
    contexts = _read_contexts(flags)
    kl_options = read_settings(flags, KlOptions)
    has_kl = kl_options.kl or kl_options.max_kl is not None
    _check_what_is_compared(len(names), len(contexts), has_kl, flags.unit)
    result_type = Divergence if has_kl else Comparison
    ranking = _read_ranking(flags, result_type)

    inputs_by_context = _inputs_by_context(flags, contexts)
    inputs = inputs_by_context[0]  # every context has the same rows
    for_terminal = Writer(head="", part=partial(_render, flags.unit))
    writer = formatting.chosen_writer(flags, inputs, result_type, for_terminal)
    destination = _Destination(flags.output, writer, ranking, Report(inputs))
    pool = ModelPool(models)
    for name in dict.fromkeys(names):
        check_loadable(models[name], options)

    if has_kl:
        summaries = _write_divergences(pool, names, inputs, options, destination)
        if kl_options.max_kl is not None:
            _check_mean_kl(summaries, kl_options.max_kl)
    else:
        _write_comparisons(pool, names, inputs_by_context, options, destination)


def _read_contexts(flags: argparse.Namespace) -> list[str | None]:
    """Return the values of --context or of --system-prompt, or [None] if neither is given."""
    if flags.context and flags.system_prompt:
        raise InputError("Both --context and --system-prompt were given; use just one.")
    return flags.context or flags.system_prompt or [None]


def _read_ranking(flags: argparse.Namespace, result_type: type[Result]) -> shared_flags.Ranking:
    """Return the values of --worst and --by, and refuse --by without --worst."""
    ranking = shared_flags.read_ranking(flags, result_type)
    if ranking.measure and not ranking.worst_count:
        raise InputError("--by names the measure for --worst; give that too.")
    return ranking


def _write_comparisons(
    pool: ModelPool,
    names: list[str],
    inputs_by_context: list[Inputs],
    options: ScoreOptions,
    destination: _Destination,
) -> None:
    """Score the texts twice, and write how the two runs differ.

    If there is only one model or only one context, both runs use it.
    """
    run_a = _score_all(pool, names[0], inputs_by_context[0], options)
    run_b = _score_all(pool, names[-1], inputs_by_context[-1], options)
    destination.write(destination.run_report.track(compare_runs(run_a, run_b)))


def _write_divergences(
    pool: ModelPool,
    names: list[str],
    inputs: Inputs,
    options: ScoreOptions,
    destination: _Destination,
) -> list[DivergenceSummary]:
    """Write the two models' KL divergence on the texts, and return every text's summary."""
    summaries: list[DivergenceSummary] = []

    def record_summary(result: Divergence) -> Divergence:
        summaries.append(result.summary)
        return result

    with pool.use_together(names) as (a, b):
        analysis = diverge_entries(a.job(), b.job(), inputs.entries(), inputs.count, options)
        results = destination.run_report.track(analysis)
        destination.write(map(record_summary, results))
    return summaries


def _check_what_is_compared(
    model_count: int, context_count: int, has_kl: bool, unit: str | None
) -> None:
    """Refuse counts of models and contexts that do not give exactly two runs to compare."""
    if has_kl and (model_count != 2 or context_count != 1):
        raise InputError("--kl compares two models; give --model twice, and one --context at most.")
    if max(model_count, context_count) != 2:
        raise InputError("Give --model twice, or --context twice, to say what to compare.")
    if unit == "passage" and not has_kl:
        raise InputError("Passages are ranked by their KL; give --kl, or choose another --unit.")


def _render(unit: str | None, result: Comparison | Divergence) -> str:
    return ansi.render_compared(result, unit, formatting.has_colour()) + "\n"


def _check_mean_kl(summaries: list[DivergenceSummary], max_kl: float) -> None:
    """Report the mean KL over all scored tokens, and exit with a failure if it is too large."""
    total_kl = sum((summary.mean_kl or 0) * summary.scored_tokens for summary in summaries)
    token_count = sum(summary.scored_tokens for summary in summaries)
    if not token_count:
        raise InputError("No token was scored, so --max-kl has nothing to judge; give more text.")
    mean = total_kl / token_count
    is_within = mean <= max_kl
    report(f"The mean KL of {mean:.6f} nats is {'within' if is_within else 'above'} {max_kl:g}.")
    if not is_within:
        sys.exit(EXIT_CHECK_FAILED)


def _score_all(
    pool: ModelPool, name: str, inputs: Inputs, options: ScoreOptions
) -> Analysis[Scores, None]:
    """Score all the texts with one model, and then release it so that the other can load."""
    with pool.use(name) as model:
        yield from score_entries(model.job(), inputs.entries(), inputs.count, options)


def _inputs_by_context(flags: argparse.Namespace, contexts: list[str | None]) -> list[Inputs]:
    """Read the texts once for each context. With --question, a context is a system prompt."""
    files = input_files(flags)
    if files:
        flags.group = ""  # `compare` takes no means by group, so do not detect a group column
    if flags.question is not None:
        chats = (with_system_prompt(context, from_user(flags.question)) for context in contexts)
        return [read_texts(flags, files, chat).whole_texts() for chat in chats]
    sides = sides_to_compare(partial(read_texts, flags, files), contexts)
    if flags.system_prompt and not sides[0].has_conversations:
        raise InputError("--system-prompt needs conversations or a --question; use --context.")
    return sides
