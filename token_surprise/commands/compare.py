"""Read one text twice: with two models, or under two contexts."""

import argparse
import json
import os
from dataclasses import asdict

from inference.comparing import compare
from inference.errors import InputError
from inference.pool import ModelPool
from inference.results import Message, Scores
from inference.settings import LoadOptions, ScoreOptions
from token_surprise import ansi
from token_surprise.commands.flags import add_settings, read_models, read_settings
from token_surprise.commands.output import open_output
from token_surprise.commands.texts import add_text_flags, read_texts, score_with_progress


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_text_flags(parser)
    parser.add_argument("--context", action="append", help="Read first. Give it twice to compare.")
    parser.add_argument(
        "--question",
        metavar="TEXT",
        help="Use the chat template: the text answers this, and a context is a system prompt.",
    )
    add_settings(parser, "scoring", ScoreOptions)
    add_settings(parser, "model", LoadOptions, repeated=["model"])


def run(flags: argparse.Namespace) -> None:
    options, offered = read_settings(flags, ScoreOptions), read_models(flags)
    names, contexts = flags.model or list(offered)[:1], flags.context or [""]
    if max(len(names), len(contexts)) != 2:
        raise InputError("Give --model twice, or --context twice, to say what to compare.")
    texts = list(read_texts(flags))
    pool = ModelPool(offered)

    def read(side: int, text: str) -> Scores:
        context: str | list[Message] = contexts[side]
        if flags.question is not None:
            system = [{"role": "system", "content": contexts[side]}] if contexts[side] else []
            context = [*system, {"role": "user", "content": flags.question}]
        with pool.use(names[side]) as model:
            return score_with_progress(model.start_scoring(text, context, **asdict(options)))

    with open_output(flags.output, inputs=flags.files) as output:
        for _, text in texts:
            comparison = compare(read(0, text), read(-1, text))
            if flags.format == "json":
                print(json.dumps(comparison.to_dict(), allow_nan=False), file=output)
            else:
                print(
                    ansi.render_comparison(comparison, not os.environ.get("NO_COLOR")), file=output
                )
