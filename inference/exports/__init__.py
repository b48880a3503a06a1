"""Results as data: tidy tables, JSON that opens again, and files that are written whole."""
