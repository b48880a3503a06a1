"""lm-evaluation-harness on a local task of minimal pairs, with each of the back ends given."""

import json
import sys

from lm_eval import simple_evaluate

if __name__ == "__main__":
    given = json.load(sys.stdin)
    for backend, arguments in given["backends"].items():
        task = {
            "task": "pairs",
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": given["file"]}},
            "test_split": "test",
            "output_type": "multiple_choice",
            "doc_to_text": "",
            "doc_to_choice": "{{[sentence_good, sentence_bad]}}",
            "doc_to_target": 0,
            "metric_list": [{"metric": "acc"}],
        }
        run = simple_evaluate(backend, arguments, [task], batch_size=32, device="cpu")
        samples = sorted(run["samples"]["pairs"], key=lambda sample: sample["doc_id"])
        answers = [answer for sample in samples for answer in sample["filtered_resps"]]
        print(json.dumps([run["results"]["pairs"]["acc,none"], answers]))
