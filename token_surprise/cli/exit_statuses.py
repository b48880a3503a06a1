"""The command's exit statuses."""

EXIT_CHECK_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_BY_SIGNAL = 128  # a shell adds the signal's number to this
EXIT_INTERRUPTED = 130  # SIGINT
EXIT_BROKEN_PIPE = 141  # SIGPIPE
