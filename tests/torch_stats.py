"""Each position's stats by their definitions, in torch's float64 and with none of our kernels."""

import numpy as np
import torch

from inference.backends.local.kernels.stats_table import stats_from_table


def assert_stats_match_torch(table, logits, ids, kinds, alternatives):
    """Check every number of the `table` that a `reduce` made of the other arguments."""
    ours = stats_from_table(table.numpy(), table.numpy()[:, :0])
    logprobs = logits.double().log_softmax(dim=1)
    probabilities = logprobs.exp()
    is_likelier = logits > logits.gather(1, ids[:, None])
    entropy = torch.special.entr(probabilities).sum(dim=1)
    expected = {
        "logprob": logprobs.gather(1, ids[:, None])[:, 0],
        "mass_above": (probabilities * is_likelier).sum(dim=1),
        "entropy": entropy,
        # An impossible token gives 0 times infinity here.
        "variance": (probabilities * (logprobs + entropy[:, None]) ** 2).nansum(dim=1),
        "kind_mass": torch.stack([probabilities[:, kinds == n].sum(dim=1) for n in range(4)], 1),
        "top_logprobs": logprobs.topk(alternatives).values,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(getattr(ours, name), values, 1e-5, 1e-4, err_msg=name)
    assert ours.ids.tolist() == ids.tolist()
    assert ours.rank.tolist() == (is_likelier.sum(dim=1) + 1).tolist()
    # Tied tokens may come in any order, so the alternatives are compared by their logits.
    listed = logits.gather(1, torch.tensor(ours.top_ids))
    assert torch.equal(listed, logits.topk(alternatives).values)
