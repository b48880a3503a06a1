"""Scores one text as a plain script would."""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

if __name__ == "__main__":
    name, text = sys.argv[1:]
    ids = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    with torch.no_grad():
        print(model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None]))
