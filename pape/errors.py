"""The errors that a user can put right."""


class InputError(ValueError):
    """An argument, column or file cannot be used. The message says what to do about it."""


class MissingDependencyError(ImportError):
    """A library is absent or fails to load. The message says what to install."""
