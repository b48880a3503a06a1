"""Sharing models among visitors: the pool, admission, stored results, and the one `Run`."""
