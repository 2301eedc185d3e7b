"""The standard library has StrEnum only from Python 3.11."""

from enum import Enum


class StrEnum(str, Enum):
    """An enum whose members print, compare and go into JSON as their values."""

    __str__ = str.__str__
