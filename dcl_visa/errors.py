"""The errors that a user can mend."""


class InputError(ValueError):
    """Bad input. The message names the file or flag, the cause and the remedy; commands exit with status 2."""


class DivergenceError(RuntimeError):
    """Training met a value that is not finite. Commands print the message and exit with status 1."""
