"""Patterns for words and sentences. Both take the whitespace before them, as tokens do."""

import re

WORD = re.compile(r"\s*\S+")
SENTENCE = re.compile(
    r"""\s*\S.*?(?:
        (?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)  # not after a title
        [.!?…]+ ["'”’)\]]* (?=\s|$)  # final punctuation, with any closing quotes or brackets
        | [。！？]+  # Chinese and Japanese need no space after it
        | (?=\n) | $  # the end of a line or of the text
    )""",
    re.VERBOSE,
)
