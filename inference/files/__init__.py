"""Reading files of texts as people really save them."""
