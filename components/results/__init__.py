"""The table of many results, which the Files tab and exported HTML share."""
