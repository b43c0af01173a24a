"""Flags, pipes, core ids and debugging aids in C++."""

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import SSAValue

from tilewright.dialects import pto
from tilewright.lowering.ascend_c.spelling import string_literal, template
from tilewright.lowering.ascend_c.writer import Writer, writes

_CORE_IDS = {
    pto.GetBlockIdxOp: "get_block_idx()",
    pto.GetBlockNumOp: "get_block_num()",
    pto.GetSubBlockIdxOp: "get_subblockid()",
    pto.GetSubBlockNumOp: "get_subblockdim()",
}
_DIRECTIONS = {pto.CUBE_TO_VECTOR: "DIR_C2V", pto.VECTOR_TO_CUBE: "DIR_V2C", pto.BOTH_WAYS: "DIR_BOTH"}
_SPLITS = ("TILE_NO_SPLIT", "TILE_UP_DOWN", "TILE_LEFT_RIGHT")


def _event(out: Writer, event: int | SSAValue) -> str:
    return str(event) if isinstance(event, int) else out.texts[event]


@writes(*_CORE_IDS)
def _core_id(out: Writer, op: pto.CoreIdOp) -> None:
    out.define(op.result, _CORE_IDS[type(op)])


@writes(pto.FlagOp)
def _flag(out: Writer, op: pto.FlagOp) -> None:
    event = f"EVENT_ID{op.event}" if isinstance(op.event, int) else f"event_t({out.texts[op.event]})"
    out.call("set_flag" if op.SETS else "wait_flag", *op.route, event)


@writes(pto.BarrierOp, pto.BarrierSyncOp, pto.TSyncOp)
def _barrier(out: Writer, op: pto.BarrierOp | pto.BarrierSyncOp | pto.TSyncOp) -> None:
    # The device's compiler refuses a barrier on a pipe that cannot need one.
    if not pto.finishes_in_order(out.arch, op.held_pipe):
        out.call("pipe_barrier", op.held_pipe)


@writes(pto.BufferTokenOp)
def _token(out: Writer, op: pto.BufferTokenOp) -> None:
    out.call(op.name.removeprefix("pto."), op.pipe, str(op.buf_id.value.data), str(op.mode.value.data))


@writes(pto.SyncSetOp)
def _signal(out: Writer, op: pto.SyncSetOp) -> None:
    if out.arch == "a5":
        for offset in ("", f" + {pto.SECOND_VECTOR_CORE}")[: 1 + op.reaches_both_on_a5]:
            out.call("set_intra_block", op.pipe.data, _event(out, op.event) + offset)
    else:
        out.call(
            "ffts_cross_core_sync",
            op.pipe.data,
            f"getFFTSMsg({op.ffts_mode.value.data}, {_event(out, op.event)})",
        )


@writes(pto.SyncWaitOp)
def _await_signal(out: Writer, op: pto.SyncWaitOp) -> None:
    if out.arch == "a5":
        out.call("wait_intra_block", op.pipe.data, _event(out, op.event))
    else:
        out.call("wait_flag_dev", _event(out, op.event))


@writes(pto.SetFFTsOp)
def _set_signal_memory(out: Writer, op: pto.SetFFTsOp) -> None:
    out.line("#if !defined(__CPU_SIM)")
    out.call("set_ffts_base_addr", f"reinterpret_cast<uint64_t>({out.texts[op.ffts]})")
    out.line("#endif")


@writes(pto.DeclareEventIdArrayOp)
def _declare_events(out: Writer, op: pto.DeclareEventIdArrayOp) -> None:
    out.line(f"int64_t {out.name(op.array, 'events')}[{op.array.type.data}] = {{}};")


@writes(pto.EventIdArrayGetOp)
def _get_event(out: Writer, op: pto.EventIdArrayGetOp) -> None:
    out.define(op.result, f"{out.texts[op.array]}[{out.texts[op.index]}]")


@writes(pto.EventIdArraySetOp)
def _set_event(out: Writer, op: pto.EventIdArraySetOp) -> None:
    out.line(f"{out.texts[op.array]}[{out.texts[op.index]}] = {out.texts[op.value]};")


@writes(pto.PipeInitOp)
def _open_pipe(out: Writer, op: pto.PipeInitOp) -> None:
    default_local_slots = 2
    parameters = [
        0 if op.flag_base is None else op.flag_base.value.data,
        f"Direction::{_DIRECTIONS[op.direction]}",
        op.slot_size.value.data,
        op.slot_num.value.data,
        op.local_slots if op.slot_buffer else default_local_slots,
        "false" if op.nosplit is None else str(op.nosplit),
    ]
    type = template("TPipe", parameters, (default_local_slots, "false"))
    buffers = (op.consumer_buffers.get(each, "0") for each in (pto.CUBE_TO_VECTOR, pto.VECTOR_TO_CUBE))
    out.call(f"auto {out.name(op.pipe, 'pipe')} = {type}", op.slot_buffer or "nullptr", *buffers)


@writes(pto.TransferOp)
def _transfer(out: Writer, op: pto.TransferOp) -> None:
    operands = op.operands[::-1]
    parameters = [*map(out.declared_type, operands), f"TileSplitAxis::{_SPLITS[op.split.value.data]}"]
    out.call(template(op.mnemonic.upper(), parameters), *operands)


@writes(pto.PrintOp)
def _print(out: Writer, op: pto.PrintOp) -> None:
    """The number is widened, and the format's length changed to match, as `printf` checks nothing."""
    is_float = isinstance(op.scalar.type, AnyFloat)
    number = f"{'float' if is_float else 'static_cast<long long>'}({out.texts[op.scalar]})"
    out.call("cce::printf", string_literal(op.format_with_length("" if is_float else "ll")), number)


@writes(pto.TrapOp)
def _trap(out: Writer, op: pto.TrapOp) -> None:
    out.by_build(simulator="std::abort();", device="trap();")
