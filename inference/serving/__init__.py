"""Sharing models among visitors: the pool, admission, kept results, and the one `Run`."""
