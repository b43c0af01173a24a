"""`tilewright explain`: the form that each memory access was given."""

import json
from collections import Counter

from xdsl.dialects.builtin import ModuleOp

from tilewright.analysis.explanation import Explanation, explain_accesses
from tilewright.errors import Error, Position
from tilewright.passes.runner import run_passes
from tilewright.syntax.diagnostics import source_position
from tilewright.targets import Options, find_target
from tilewright.targets.driver import is_pto


def explain(module: ModuleOp, options: Options, as_json: bool) -> str:
    """With a chip among the `options`, it also says what that chip's scalar unit does element by element."""
    if is_pto(module, options):
        raise Error("explain describes the accesses of Triton IR, and the input holds none")
    loops = _scalar_loops(module, options)
    accesses = explain_accesses(run_passes(module, find_target("tts").pipeline(options)))
    reasons = [loops.get((source_position(access.op), access.op.name)) for access in accesses]
    access_names = {access.op.name for access in accesses}
    others = [(position, op, reason) for (position, op), reason in loops.items() if op not in access_names]
    if as_json:
        objects = [
            _fields(access) | ({"scalar_unit": reason} if options.arch else {})
            for access, reason in zip(accesses, reasons)
        ]
        objects += [
            _place(position) | {"kind": op, "form": None, "scalar_unit": reason}
            for position, op, reason in others
        ]
        return json.dumps(objects, indent=2) + "\n"
    forms = Counter(access.form for access in accesses)
    summary = ", ".join(f"{count} {form}" for form, count in forms.items()) or "no memory access"
    if options.arch:
        count = sum(map(bool, reasons)) + len(others)
        summary += f"; {count or 'none'} element by element on the scalar unit of {options.arch}"
    lines = [
        *map(_describe, accesses, reasons),
        *(f"{position}: {op}\n  scalar unit: {reason}" for position, op, reason in others),
        summary,
    ]
    return "".join(f"{line}\n" for line in lines)


def _scalar_loops(module: ModuleOp, options: Options) -> dict[tuple[Position | None, str], str]:
    if options.arch is None:
        return {}
    from tilewright.analysis.pto.scalar_loops import scalar_loops

    lowered = run_passes(module.clone(), find_target("pto").pipeline(options))
    return {(loop.position, loop.op): loop.reason for loop in scalar_loops(lowered)}


def _place(position: Position | None) -> dict[str, object]:
    return position._asdict() if position else dict.fromkeys(Position._fields)


def _fields(access: Explanation) -> dict[str, object]:
    fields = {name: value for name, value in vars(access).items() if name != "op"}
    return _place(source_position(access.op)) | fields


def _describe(access: Explanation, scalar_unit: str | None) -> str:
    tile = f" of {'x'.join(map(str, access.shape))}" if access.shape else ""
    heading = f"{source_position(access.op)}: {access.kind}{tile}: {access.form}, mask: {access.mask}"
    reasons = {"not strided": access.reason, "not intervals": access.mask_reason, "scalar unit": scalar_unit}
    return "\n  ".join([heading, *(f"{missed}: {reason}" for missed, reason in reasons.items() if reason)])
