"""`tilewright explain`: the form that each memory access was given."""

import json
from collections import Counter

from xdsl.dialects.builtin import ModuleOp

from tilewright.analysis.explanation import Explanation, explain_accesses
from tilewright.api import Options
from tilewright.errors import Error, Position
from tilewright.pipelines import run_passes
from tilewright.syntax.diagnostics import source_position


def explain(module: ModuleOp, options: Options, as_json: bool) -> str:
    if options.is_pto(module):
        raise Error("explain describes the accesses of Triton IR, and the input holds none")
    accesses = explain_accesses(run_passes(module, options.passes_to("tts")))
    if as_json:
        return json.dumps(list(map(_fields, accesses)), indent=2) + "\n"
    forms = Counter(access.form for access in accesses)
    summary = ", ".join(f"{count} {form}" for form, count in forms.items()) or "no memory access"
    return "".join(f"{line}\n" for line in (*map(_describe, accesses), summary))


def _fields(access: Explanation) -> dict[str, object]:
    position = source_position(access.op)
    place = position._asdict() if position else dict.fromkeys(Position._fields)
    return place | {name: value for name, value in vars(access).items() if name != "op"}


def _describe(access: Explanation) -> str:
    tile = f" of {'x'.join(map(str, access.shape))}" if access.shape else ""
    heading = f"{source_position(access.op)}: {access.kind}{tile}: {access.form}, mask: {access.mask}"
    reasons = (("not strided", access.reason), ("not intervals", access.mask_reason))
    return "\n  ".join([heading, *(f"{missed}: {reason}" for missed, reason in reasons if reason)])
