class InputError(ValueError):
    """A fault in what the user gave us. The message names the file or key, and the cause.

    The command line prints it without a traceback and exits with status 1.
    """
