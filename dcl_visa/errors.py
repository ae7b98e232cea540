"""The errors that a user can mend."""


class InputError(ValueError):
    """Bad input. The message names the file or flag, the cause and the remedy; commands exit with status 2."""
