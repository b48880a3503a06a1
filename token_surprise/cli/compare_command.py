"""Read one text twice: with two models, or under two contexts."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from inference.analyses.comparison import Comparison, compare_runs
from inference.analyses.divergence import Divergence, DivergenceSummary, diverge_entries
from inference.analyses.worst import worst
from inference.analysis import Analysis
from inference.errors import InputError
from inference.files.inputs import Inputs, sides_to_compare
from inference.files.options import TextOptions
from inference.load import check_loadable
from inference.results.scores import Scores
from inference.scoring.per_entry import score_entries
from inference.serving.pool import ModelPool
from inference.settings import Amount, LoadOptions, ScoreOptions, Settings, setting
from inference.text.messages import from_user, with_system_prompt
from token_surprise.cli import common
from token_surprise.cli.flags import add_settings, read_models, read_settings
from token_surprise.cli.reporting import Report, report
from token_surprise.exports import ansi
from token_surprise.exports.writers import FORMATS, OWN_TABLE, Writer


@dataclass(frozen=True, kw_only=True)
class KlOptions(Settings):
    kl: bool = setting(False, "Give each token's KL divergence from the first model.")
    max_kl: Amount | None = setting(
        None, "Exit with 1 if the mean KL, in nats, is above this. Implies --kl."
    )


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_input_flags(parser)
    common.add_output_flags(parser, tuple(Divergence.COLUMNS), ("ansi", *FORMATS, OWN_TABLE))
    common.add_ranking_flags(parser, "that changed most")
    parser.add_argument("--context", action="append", help="Read first. Give it twice to compare.")
    parser.add_argument(
        "--system-prompt", action="append", help="For conversations, in place of their own."
    )
    parser.add_argument(
        "--question",
        metavar="TEXT",
        help="Use the chat template: the text answers this, and a context is a system prompt.",
    )
    add_settings(parser, "files", TextOptions, without=["joiner", "group"])
    add_settings(parser, "divergence", KlOptions)
    add_settings(parser, "scoring", ScoreOptions, without=common.FOR_SCORE_ALONE)
    add_settings(parser, "model", LoadOptions, repeated=["model"])


def run(flags: argparse.Namespace) -> None:
    options, offered = read_settings(flags, ScoreOptions), read_models(flags)
    names = flags.model or list(offered)[:1]
    contexts = flags.context or flags.system_prompt or [None]
    if flags.context and flags.system_prompt:
        raise InputError("Both --context and --system-prompt were given; use just one.")
    asked = read_settings(flags, KlOptions)
    has_kl = asked.kl or asked.max_kl is not None
    if has_kl and (len(names), len(contexts)) != (2, 1):
        raise InputError("--kl compares two models; give --model twice, and one --context at most.")
    if max(len(names), len(contexts)) != 2:
        raise InputError("Give --model twice, or --context twice, to say what to compare.")
    if flags.unit == "passage" and not has_kl:
        raise InputError("Passages are ranked by their KL; give --kl, or choose another --unit.")
    kind = Divergence if has_kl else Comparison
    most, by = common.read_ranking(flags, kind)
    if by and not most:
        raise InputError("--by names the measure for --worst; give that too.")
    sides = _sides(flags, contexts)
    terminal = Writer("", lambda each: ansi.render_compared(each, common.has_colour()) + "\n")
    writer = common.chosen_writer(flags, sides[0], kind, terminal)
    said, pool = Report(sides[0]), ModelPool(offered)
    for name in dict.fromkeys(names):
        check_loadable(offered[name], options)
    summaries: list[DivergenceSummary] = []

    def noted(result: Divergence) -> Divergence:
        summaries.append(result.summary)
        return result

    def write(results: Iterator[Any]) -> None:
        common.write_results(flags, writer, worst(results, most, by) if most else results, said)

    if has_kl:
        with pool.use_together(names) as (a, b):
            found = diverge_entries(a.job(), b.job(), sides[0].entries(), sides[0].count, options)
            write(map(noted, said.following(found)))
    else:
        runs = (_score_all(pool, names[side], sides[side], options) for side in (0, -1))
        write(said.following(compare_runs(*runs)))
    if asked.max_kl is not None:
        _guard(summaries, asked.max_kl)


def _guard(summaries: list[DivergenceSummary], most: float) -> None:
    total_kl = sum((each.mean_kl or 0) * each.scored_tokens for each in summaries)
    if not (token_count := sum(each.scored_tokens for each in summaries)):
        raise InputError("No token was scored, so --max-kl has nothing to judge; give more text.")
    is_within = (mean := total_kl / token_count) <= most
    report(f"The mean KL of {mean:.6f} nats is {'within' if is_within else 'above'} {most:g}.")
    if not is_within:
        sys.exit(1)


def _score_all(
    pool: ModelPool, name: str, inputs: Inputs, options: ScoreOptions
) -> Analysis[Scores, None]:
    """One model scores all the texts, since both models may not fit in memory."""
    with pool.use(name) as model:
        yield from score_entries(model.job(), inputs.entries(), inputs.count, options)


def _sides(flags: argparse.Namespace, contexts: list[str | None]) -> list[Inputs]:
    files = common.input_files(flags)
    if files:
        flags.group = ""  # no means are made, so none may be announced
    if flags.question is not None:
        chats = (with_system_prompt(each, from_user(flags.question)) for each in contexts)
        return [common.read_texts(flags, files, chat).wholes() for chat in chats]
    sides = sides_to_compare(partial(common.read_texts, flags, files), contexts)
    if flags.system_prompt and not sides[0].has_conversations:
        raise InputError("--system-prompt needs conversations or a --question; use --context.")
    return sides
