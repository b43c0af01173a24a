"""The view behind an access."""

from xdsl.ir import Operation

from tilewright.dialects import tts
from tilewright.syntax.diagnostics import error_at


def view_of(access: Operation) -> tts.ViewOp:
    """Views exist at compile time only, so one that an argument, a branch or a loop gives is refused."""
    view = access.operands[0].owner
    if not isinstance(view, tts.ViewOp):
        raise error_at(access, "must take its view straight from a tts.view")
    return view
