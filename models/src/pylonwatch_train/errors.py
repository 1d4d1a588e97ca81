"""The error that the command line reports without a traceback."""


class InputError(Exception):
    """Invalid user input. The message names the parameter or file, and the cause."""
