"""Stream a completion. Also stands in for ColossalAI Chat's inference script."""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import replace

from inference.errors import InputError
from inference.files.formats.any_format import read_text
from inference.files.input_file import File
from inference.generation import Generation, prompt_ids, reply_to
from inference.load import load_model
from inference.results.tokens import GeneratedToken
from inference.settings import WITHOUT_TOKEN_STATS, Count, LoadOptions, Sampling, checked
from inference.text.messages import from_user, with_system_prompt
from token_surprise.cli.flags import add_settings, given_settings, read_settings
from token_surprise.cli.output import open_output
from token_surprise.exports.spans import visible

FAMILIES = ("gpt2", "bloom", "opt", "llama")
COLOSSAL_INPUT = "Question: How are you ? Answer:"
COLOSSAL_SAMPLING = {"temperature": 1.0, "top_k": 50, "top_p": 0.95}
COLOSSAL_LENGTH = 100


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", metavar="TEXT", help="The prompt. Default: standard input.")
    parser.add_argument("--chat", action="store_true", help="Reply to the input as a message.")
    parser.add_argument("--system-prompt", metavar="TEXT", help="Implies --chat.")
    # The command prints only text, so it has no flags for the tokens' statistics.
    token_stats_settings = ["show_sampling", *WITHOUT_TOKEN_STATS.keys()]
    add_settings(parser, "sampling", Sampling, without=token_stats_settings)
    add_settings(parser, "model", LoadOptions)
    group = parser.add_argument_group(
        "ColossalAI Chat",
        f"With any of these, --model is one of {', '.join(FAMILIES)}, and the output is that of "
        "ColossalAI Chat's inference script.",
    )
    group.add_argument("--pretrain", metavar="NAME", help="The model that was fine-tuned.")
    group.add_argument("--model_path", metavar="FILE", help="The actor's checkpoint.")
    group.add_argument(
        "--max_length",
        metavar="N",
        help=f"Tokens of input and output together. Default: {COLOSSAL_LENGTH}.",
    )


def run(flags: argparse.Namespace) -> None:
    colossal_flags = (flags.pretrain, flags.model_path, flags.max_length)
    if any(value is not None for value in colossal_flags):
        _run_as_colossal(flags)
        return
    sampling = read_settings(flags, Sampling)
    loading = read_settings(flags, LoadOptions)
    sampling = replace(sampling, **WITHOUT_TOKEN_STATS)  # no token's numbers are printed
    text = flags.input if flags.input is not None else _read_standard_input()
    if not text:
        raise InputError("The prompt is empty; give one with --input or on standard input.")
    model = load_model(loading)
    is_chat = flags.chat or flags.system_prompt is not None or flags.prompt_format
    if is_chat:
        messages = with_system_prompt(flags.system_prompt, from_user(text))
        _print_stream(reply_to(model.job(), messages, sampling))
    else:
        _print_stream(Generation(model.job(), prompt_ids(model.tokenizer, text), sampling))


def _read_standard_input() -> str:
    """Return the text that was piped in, or "" at a terminal."""
    if sys.stdin.isatty():
        return ""
    return read_text(File.copy_of("Standard input", sys.stdin.buffer))


def _run_as_colossal(flags: argparse.Namespace) -> None:
    """Generate with the flags, the defaults and the output of ColossalAI Chat's script."""
    family = flags.model or "gpt2"
    if family not in FAMILIES:
        raise InputError(
            f"With ColossalAI Chat's flags, --model is one of {', '.join(FAMILIES)}; give "
            f"{family} as --pretrain."
        )
    if family != "gpt2" and not flags.pretrain:  # only gpt2 has a default model
        raise InputError(f"--model {family} needs --pretrain; name the model that was fine-tuned.")
    if flags.chat or flags.system_prompt or flags.max_new_tokens or flags.checkpoint:
        raise InputError(
            "--chat, --system-prompt, --max-new-tokens and --checkpoint do not go with ColossalAI "
            "Chat's flags; use --input, --max_length and --model_path."
        )
    max_length = checked("--max_length", Count, flags.max_length or COLOSSAL_LENGTH, strict=False)
    sampling = Sampling.from_environment({**COLOSSAL_SAMPLING, **given_settings(flags, Sampling)})
    name = flags.pretrain or "openai-community/gpt2"
    loading = replace(read_settings(flags, LoadOptions), model=name, checkpoint=flags.model_path)

    from inference.hub.source import find_source  # transformers is slow to import

    model_type = find_source(loading).config.model_type
    if model_type != family:
        raise InputError(
            f"{name} is a {model_type} model, not {family}; correct --model or --pretrain."
        )
    model = load_model(loading)
    text = COLOSSAL_INPUT if flags.input is None else flags.input
    ids = prompt_ids(model.tokenizer, text)
    tokens: Iterable[GeneratedToken] = ()
    max_new_tokens = max_length - len(ids)
    if max_new_tokens > 0:
        tokens = Generation(model.job(), ids, replace(sampling, max_new_tokens=max_new_tokens))
    _print_stream(tokens, prefix=f"[Output]: {text}")


def _print_stream(tokens: Iterable[GeneratedToken], prefix: str = "") -> None:
    """Print `prefix`, then the tokens as they come. For a terminal, escape control characters."""
    with open_output(None) as output:
        escape = visible if sys.stdout.isatty() else str
        output.write(escape(prefix))
        for token in tokens:
            output.write(escape(token.text))
        output.write("\n")
