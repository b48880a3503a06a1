"""The entry for `python app.py` and for Spaces. It takes the flags of `token-surprise serve`."""

import sys

from token_surprise.cli import App

app = App(sys.argv[1:] if __name__ == "__main__" else [])
demo = app.page

if __name__ == "__main__":
    app.launch()
