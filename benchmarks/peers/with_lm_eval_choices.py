"""lm-evaluation-harness on multiple-choice files. It loads its model once, and times each file."""

import json
import sys
import time

from lm_eval import evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager, get_task_dict

if __name__ == "__main__":
    given = json.load(sys.stdin)
    model = HFLM(given["model"], dtype="float32", device="cpu", batch_size=16)
    for file in given["files"]:
        task = {
            "task": "quiz",
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": file}},
            "test_split": "test",
            "output_type": "multiple_choice",
            "doc_to_text": "question",
            "doc_to_choice": "choices",
            "doc_to_target": "answer",
            "metric_list": [{"metric": "acc"}],
        }
        tasks = get_task_dict([task], TaskManager(include_defaults=False))
        start = time.perf_counter()
        run = evaluate(model, tasks, bootstrap_iters=0)
        took = time.perf_counter() - start
        samples = sorted(run["samples"]["quiz"], key=lambda sample: sample["doc_id"])
        logprobs = [[each[0] for each in sample["filtered_resps"]] for sample in samples]
        print(json.dumps([took, run["results"]["quiz"]["acc,none"], logprobs]))
