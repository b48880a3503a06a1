"""Characters that word processors and web pages leave in a text, and that nobody sees there."""

import re

SPACES, WITHOUT_WIDTH = "\xa0\u2007\u202f", "\xad\u200b\u2060\ufeff"
UNSEEN = re.compile(f"[{SPACES}{WITHOUT_WIDTH}]")
AS_SEEN = str.maketrans(SPACES, " " * len(SPACES), WITHOUT_WIDTH)
