"""Read one text twice: with two models, or under two contexts."""

import argparse
import sys
from dataclasses import dataclass
from typing import Any

from inference.analyses.comparing import Comparison, compare
from inference.analyses.diverging import Divergence, DivergenceSummary, diverge_entries
from inference.analysis import found_by
from inference.errors import InputError
from inference.files.inputs import Inputs
from inference.files.options import TextOptions
from inference.load import check_loadable
from inference.results.scores import Scores
from inference.scoring.many import score_entries
from inference.serving.pool import ModelPool
from inference.settings import Amount, LoadOptions, ScoreOptions, Settings, setting
from inference.text.messages import from_user, with_system_prompt
from token_surprise.cli import common
from token_surprise.cli.flags import add_settings, read_models, read_settings
from token_surprise.cli.reporting import Report, progress_bar, report
from token_surprise.exports import ansi
from token_surprise.exports.formats import Writer


@dataclass(frozen=True, kw_only=True)
class KlOptions(Settings):
    kl: bool = setting(False, "Give each token's KL divergence from the first model.")
    max_kl: Amount | None = setting(
        None, "Exit with 1 if the mean KL, in nats, is above this. Implies --kl."
    )


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_input_flags(parser)
    common.add_output_flags(parser, tuple(Divergence.COLUMNS))
    parser.add_argument("--context", action="append", help="Read first. Give it twice to compare.")
    parser.add_argument(
        "--question",
        metavar="TEXT",
        help="Use the chat template: the text answers this, and a context is a system prompt.",
    )
    add_settings(parser, "files", TextOptions, without=["joiner"])
    add_settings(parser, "divergence", KlOptions)
    add_settings(parser, "scoring", ScoreOptions)
    add_settings(parser, "model", LoadOptions, repeated=["model"])


def run(flags: argparse.Namespace) -> None:
    options, offered = read_settings(flags, ScoreOptions), read_models(flags)
    names, contexts = flags.model or list(offered)[:1], _contexts(flags)
    asked = read_settings(flags, KlOptions)
    has_kl = asked.kl or asked.max_kl is not None
    if has_kl and (len(names), len(contexts)) != (2, 1):
        raise InputError("--kl compares two models; give --model twice, and one --context at most.")
    if max(len(names), len(contexts)) != 2:
        raise InputError("Give --model twice, or --context twice, to say what to compare.")
    if flags.unit == "passage" and not has_kl:
        raise InputError("Passages are ranked by their KL; give --kl, or choose another --unit.")
    files = common.input_files(flags)
    sides = [common.read_texts(flags, files, context).wholes() for context in contexts]
    terminal = Writer("", lambda each: ansi.render_compared(each, common.has_colour()) + "\n")
    writer = common.chosen_writer(flags, sides[0], Divergence if has_kl else Comparison, terminal)
    said, pool = Report(sides[0]), ModelPool(offered)
    for name in dict.fromkeys(names):
        check_loadable(offered[name], options)
    summaries: list[DivergenceSummary] = []

    def noted(result: Divergence) -> Divergence:
        summaries.append(result.summary)
        return result

    if has_kl:
        with pool.use_together(names) as (a, b):
            found = diverge_entries(a.job(), b.job(), sides[0].entries(), sides[0].count, options)
            common.write_results(flags, writer, map(noted, said.following(found)))
    else:
        scored = (_score_all(pool, names[side], sides[side], options) for side in (0, -1))
        common.write_results(flags, writer, said.passing(map(compare, *scored)))
    said.end()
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


def _score_all(pool: ModelPool, name: str, inputs: Inputs, options: ScoreOptions) -> list[Scores]:
    """One model scores all the texts, since both models may not fit in memory."""
    with pool.use(name) as model, progress_bar() as bar:
        return [*found_by(score_entries(model.job(), inputs.entries(), inputs.count, options), bar)]


def _contexts(flags: argparse.Namespace) -> list[Any]:
    given = flags.context or [""]
    if flags.question is None:
        return given
    return [with_system_prompt(each, from_user(flags.question)) for each in given]
