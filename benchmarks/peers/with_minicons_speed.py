"""Times minicons on some lists of sentences, in float32 and batches of 32."""

import json
import sys
import time

from minicons import scorer

BATCH = 32

asked = json.load(sys.stdin)
model = scorer.IncrementalLMScorer(asked["model"], "cpu")
model.model.float()
model.sequence_score(["A sentence to warm up."] * BATCH, bos_token=True)
seconds = []
for texts in asked["files"]:
    start = time.perf_counter()
    for first in range(0, len(texts), BATCH):
        model.sequence_score(texts[first : first + BATCH], bos_token=True)
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds))
