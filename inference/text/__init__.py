"""Between text and token ids. Every back end shares this."""
