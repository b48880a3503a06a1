"""The page. Internal: programs import `token_surprise`."""
