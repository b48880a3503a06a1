"""Compare our token ids with the model's tokenizer.json, and our numbers with transformers'."""

import argparse
import sys

from inference.check import Check, Outcome, Tokenizing, run_check
from inference.records import to_json
from inference.settings import LoadOptions
from token_surprise.cli.exit_statuses import EXIT_CHECK_FAILED
from token_surprise.cli.flags import add_settings, read_settings
from token_surprise.cli.output import open_output

NAME_WIDTH = 12  # of the report's first column
INDENT = " " * NAME_WIDTH


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("text", "json"), default="text", help="Default: text.")
    add_settings(parser, "model", LoadOptions, without=["cache_mb"])


def run(flags: argparse.Namespace) -> None:
    check = run_check(read_settings(flags, LoadOptions))
    with open_output(None) as output:
        output.write(to_json(check) if flags.format == "json" else _report(check))
    if not check.passed:
        sys.exit(EXIT_CHECK_FAILED)


def _report(check: Check) -> str:
    engine = ", ".join(filter(None, [check.engine, check.precision, check.dtype, check.quantize]))
    noise = f", which differs from itself by {check.noise:.6f} nats" if check.noise else ""
    rows = {
        "Model": check.model,
        "Device": check.device,
        "Engine": engine,
        "Note": check.notice,
        "Against": f"plain transformers in {check.reference}{noise}",
        "Versions": ", ".join(f"{name} {number}" for name, number in check.versions.items()),
        "Tokenizing": _describe_tokenizing(check.tokenizing),
        "Scoring": _describe_outcome(check.scoring),
        "Generating": _describe_outcome(check.generating),
    }
    table = "".join(f"{name:<{NAME_WIDTH}}{text}\n" for name, text in rows.items() if text)
    return f"{table}\n{_verdict(check)}\n"


def _verdict(check: Check) -> str:
    measure = check.judged_by.replace("_", " ")
    tolerance = f"{check.tolerance:.2g} nats"
    if check.passed:
        return f"Passed: each {measure} is within {tolerance}."
    if check.tokenizing and check.tokenizing.differing:
        fault = "our token ids are not the model's"
    else:
        fault = f"a {measure} is beyond {tolerance}"
    return f"Failed: {fault}. Please report this, with the lines above."


def _describe_tokenizing(tokenizing: Tokenizing | None) -> str:
    if tokenizing is None:
        return "Not compared, because this model's token ids come from no tokenizer.json"
    same = tokenizing.texts - len(tokenizing.differing)
    line = f"{same} of {tokenizing.texts} texts get the ids that the model's tokenizer.json gives"
    return line + "".join(f"\n{INDENT}Differs: {text[:60]!r}" for text in tokenizing.differing)


def _describe_outcome(outcome: Outcome) -> str:
    our_speed = outcome.tokens / outcome.seconds
    plain_speed = outcome.tokens / outcome.plain_seconds
    return (
        f"{outcome.tokens} tokens, with a mean error of {outcome.mean_error:.6f} nats and a "
        f"largest of {outcome.largest_error:.6f}\n"
        f"{INDENT}{our_speed:,.1f} tokens a second, which is "
        f"{our_speed / plain_speed:.1f} times plain transformers' {plain_speed:,.1f}"
    )
