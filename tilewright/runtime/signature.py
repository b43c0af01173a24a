"""What a kernel takes. Imports no xDSL, so that a cached kernel launches without it."""

import json
from typing import Literal, NamedTuple


class Parameter(NamedTuple):
    name: str
    kind: Literal["scalar", "pointer", "descriptor"]
    dtype: str
    """A key of `dtypes.DTYPES`: the scalar's type, or that of the elements pointed at."""
    written: bool = False
    """Whether some store or atomic may go through it."""
    rank: int = 0
    """A descriptor's number of axes."""


class Signature(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]

    def to_json(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_json(cls, text: str) -> "Signature":
        name, parameters = json.loads(text)
        return cls(name, tuple(Parameter(*fields) for fields in parameters))

    def label(self, position: int) -> str:
        """How messages name a parameter."""
        return f"argument {position} ({self.parameters[position].name})"
