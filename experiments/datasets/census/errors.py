"""The error of the Census loader."""

from pape.errors import InputError


class CensusError(InputError):
    """A Census file or task cannot be had or used. The message says what to do about it."""
