"""The plain engine without a KV cache, for a model whose own cache gives wrong numbers."""

from inference.backends.local.engines.plain import PlainEngine


class UncachedEngine(PlainEngine):
    name = "uncached"
    description = (
        "Plain transformers runs the model, and reads a reply anew for each of its tokens."
    )
    cache_arguments = ()
