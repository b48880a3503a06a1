"""minicons' log-probability of each token, with a start token and without."""

import json
import sys

from minicons.scorer import IncrementalLMScorer

if __name__ == "__main__":
    given = json.load(sys.stdin)
    scorer = IncrementalLMScorer(given["model"], "cpu")
    for has_start in (True, False):
        # The first entry has no score: it is the start token, or else the first of the text.
        scored = [scorer.token_score(text, bos_token=has_start)[0][1:] for text in given["texts"]]
        print(json.dumps([[logprob for _, logprob in tokens] for tokens in scored]))
