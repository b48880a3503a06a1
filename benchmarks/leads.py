"""Five guesses continued together, beside one continuation alone."""

import time
from collections.abc import Callable
from statistics import median

import token_surprise
from benchmarks.common import Texts, parser, print_table, seconds
from inference.analyses.leads import NEW_TOKENS

ROUNDS = 15


def after_a_pause(work: Callable[[], object]) -> float:
    time.sleep(0.1)  # nobody clicks sooner
    return seconds(work)


def main() -> None:
    flags = parser(__doc__).parse_args()
    model = token_surprise.load(flags.model, device=flags.device)
    texts, rows = Texts(model.tokenizer.pretrained), []

    def timed(length: int) -> list[float]:
        """Time five leads, one lead and a plain `generate`, after a text of `length` tokens.

        The text is scored first, so each finds it in the prefix cache, as a click on the page does.
        """
        ids = texts.ids(length)
        guess = model.score(ids, start_token=False).tokens[-1].alternatives[0].id
        prompt = [*ids[:-1], guess]
        ways = [
            lambda: model.leads(ids, start_token=False, alternatives=5),
            lambda: model.leads(ids, start_token=False, alternatives=1),
            lambda: [*model.generate(prompt, max_new_tokens=NEW_TOKENS, temperature=0)],
        ]
        return [*map(after_a_pause, ways)]

    for length in (30, 300, 1000):
        five, *others = map(median, zip(*(timed(length) for _ in range(ROUNDS)), strict=True))
        rows.append([f"{length:,}", f"{1000 * five:.0f}", *(f"{five / t:.2f}×" for t in others)])
    print_table(["Tokens before", "Five, ms", "Against one guess", "Against generate"], rows)


if __name__ == "__main__":
    main()
