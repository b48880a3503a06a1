"""For each architecture: our largest error, and whether our greedy tokens are transformers'."""

import json
import sys

import torch
from transformers import CONFIG_MAPPING, AutoModelForCausalLM

import token_surprise
from tests import tiny

report = {}
ids = [1, *torch.randint(3, 300, (300,), generator=torch.manual_seed(0)).tolist()]
for architecture in filter(CONFIG_MAPPING.__contains__, tiny.ARCHITECTURES):
    folder = f"{sys.argv[1]}/{architecture}"
    tiny.save(folder, architecture)
    model = token_surprise.load(folder, device="cpu")
    plain = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    expected = plain(torch.tensor([ids])).logits[0].log_softmax(1)[range(300), ids[1:]]
    ours = torch.tensor([token.logprob for token in model.score(ids[1:]).tokens])
    greedy = plain.generate(torch.tensor([ids[:9]]), max_new_tokens=9, do_sample=False)[0, 9:]
    reply = [token.id for token in model.generate(ids[:9], max_new_tokens=9, temperature=0)]
    report[architecture] = (ours - expected).abs().max().item(), reply == greedy.tolist()
print(json.dumps(report))
