"""What an object supplies in order to be saved."""

from abc import ABC, abstractmethod
from typing import Any, Self

from credo.files import PathLike
from credo.numerics.keywords import Strict


class Saveable(Strict, ABC):
    """An object that ``save`` writes and ``credo.load`` reads, tagged with its public name."""

    __slots__ = ()

    @abstractmethod
    def _fields(self) -> dict[str, Any]:
        """The state: None, numbers, text, numeric arrays, saveables, and lists and dicts of them.

        Tuples come back as lists, and the keys of a dict must be text.
        """

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self:
        """Rebuild from ``_fields()``, checking them as the constructor checks its arguments."""
        return cls(**fields)

    def save(self, path: PathLike) -> None:
        """Write one file that ``credo.load`` reads. A failure leaves any earlier file whole."""
        from credo.archive.format import write  # It loads zipfile, which few programs need.

        write(self, path)
