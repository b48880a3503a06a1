"""The scheduler, which runs the model for all requests at once by continuous batching.

Start with `scheduler`. In each turn, `kv_shares` picks the waiting sequences that may start,
`priority` lets short work go first, `prefix_sharing` and `prefix_cache` spare what is computed
already, and `step` runs the forward pass.
"""
