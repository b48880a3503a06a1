"""Write a folder to upload as a Hugging Face Space or Inference Endpoint."""

import argparse
import sys
from pathlib import Path

from inference.errors import InputError
from inference.settings import LoadOptions
from token_surprise.cli.flags import add_settings, read_settings
from token_surprise.hosting.endpoint import HandlerOptions


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=("space", "endpoint"))
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="A new or empty folder.")
    parser.add_argument(
        "--with-weights",
        action="store_true",
        help="Copy a Hub model into the bundle. A model in a folder is always copied.",
    )
    add_settings(parser, "endpoint", HandlerOptions)
    add_settings(parser, "model", LoadOptions)


def run(flags: argparse.Namespace) -> None:
    loading = read_settings(flags, LoadOptions)
    handler_options = read_settings(flags, HandlerOptions)
    if flags.host == "space" and (flags.task or flags.system_prompt):
        raise InputError("--task and --system-prompt are for an endpoint; leave them out.")
    from token_surprise.hosting.bundles import write_bundle  # transformers is slow to import

    write_bundle(flags.host, flags.folder, loading, handler_options, flags.with_weights)
    repo_type = " --repo-type space" if flags.host == "space" else ""
    upload = f"hf upload YOU/NAME {flags.folder} . --private{repo_type}"
    print(f"Wrote {flags.folder}. Next: {upload}", file=sys.stderr)
