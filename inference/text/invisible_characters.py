"""Characters that word processors and web pages leave in a text, and that nobody sees there."""

import re

NO_BREAK_SPACES = "\xa0\u2007\u202f"
ZERO_WIDTH = "\xad\u200b\u2060\ufeff"
INVISIBLE = re.compile(f"[{NO_BREAK_SPACES}{ZERO_WIDTH}]")
TO_VISIBLE = str.maketrans(NO_BREAK_SPACES, " " * len(NO_BREAK_SPACES), ZERO_WIDTH)
