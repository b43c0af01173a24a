"""Tile instructions for Ascend NPUs, in the syntax of PTOAS."""

# ruff: noqa: F403
from xdsl.ir import Attribute, Dialect, Operation

from tilewright.dialects.pto.attributes import *
from tilewright.dialects.pto.axes import *
from tilewright.dialects.pto.buffers import *
from tilewright.dialects.pto.elementwise import *
from tilewright.dialects.pto.families import *
from tilewright.dialects.pto.front_end_pipes import *
from tilewright.dialects.pto.generators import *
from tilewright.dialects.pto.indexed import *
from tilewright.dialects.pto.instruction import *
from tilewright.dialects.pto.limits import *
from tilewright.dialects.pto.matmul import *
from tilewright.dialects.pto.movement import *
from tilewright.dialects.pto.operands import *
from tilewright.dialects.pto.pipes import *
from tilewright.dialects.pto.sync import *
from tilewright.dialects.pto.system import *
from tilewright.dialects.pto.target import *
from tilewright.dialects.pto.types import *

_DEFINITIONS = [
    value
    for value in list(globals().values())
    if isinstance(value, type) and str(vars(value).get("name")).startswith("pto.")
]

PTO = Dialect(
    "pto",
    [definition for definition in _DEFINITIONS if issubclass(definition, Operation)],
    [definition for definition in _DEFINITIONS if issubclass(definition, Attribute)],
)
