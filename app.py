"""The entry for `python app.py` and for Spaces. It takes the flags of `token-surprise serve`."""

import sys

from token_surprise import cli
from token_surprise.commands import serve

with cli.terminal():
    arguments = sys.argv[1:] if __name__ == "__main__" else []
    flags = cli.build_parser().parse_args(["serve", *arguments])
    demo = serve.build_page(flags)
    if __name__ == "__main__":
        serve.launch(demo, flags)
