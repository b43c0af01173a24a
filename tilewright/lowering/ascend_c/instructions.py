"""Tile instructions as calls into the pto-isa headers: mostly their own name, with the destination first."""

from xdsl.dialects.builtin import IntegerType, Signedness
from xdsl.ir import SSAValue

from tilewright.dialects import pto
from tilewright.lowering.ascend_c.references import declare_alias, global_tensor, valid_sizes
from tilewright.lowering.ascend_c.spelling import camel_case, element_type, template
from tilewright.lowering.ascend_c.writer import Writer, is_on_chip, is_view, write
from tilewright.syntax.diagnostics import error_at


def _argument(out: Writer, op: pto.Instruction, value: SSAValue) -> str:
    if not is_view(value):
        return out.texts[value]
    whole = isinstance(op, pto.MGatherOp | pto.MScatterOp | pto.TPrintOp | pto.AsyncTransferOp)
    tile = next((each for each in op.operands if pto.space_of(each.type) != "gm"), None)
    return global_tensor(out, op, value, None if whole else tile)


def _arguments(out: Writer, op: pto.TileOp) -> list[str]:
    return [_argument(out, op, value) for value in (*op.outputs(), *op.inputs())]


def _unsigned(out: Writer, value: SSAValue, valid_cols: int | None = None) -> str:
    """The headers want masks and indices unsigned, where the IR often has no sign."""
    tile = out.tile(value)
    element = IntegerType(8 * pto.byte_width(tile.element), Signedness.UNSIGNED)
    wanted = tile._replace(
        element=element, valid=(tile.valid[0], min(valid_cols, tile.cols) if valid_cols else tile.valid[1])
    )
    if wanted == tile:
        return out.texts[value]
    name = out.names.fresh(f"{out.texts[value]}_bits")
    declare_alias(out, name, wanted, valid_sizes(out, value), value)
    return name


def _mask(out: Writer, mask: SSAValue, columns: int | None) -> str:
    """A mask whose valid bytes are exactly those of its `columns` bits, which the simulator relies on."""
    bytewise = pto.byte_width(pto.tile_of(mask).element) == 1
    return _unsigned(out, mask, -(-columns // 8) if columns and bytewise else None)


@write.register
def _plain(op: pto.TileOp, out: Writer) -> None:
    name = op.mnemonic.upper().replace(".", "_")
    out.call(name[: name.index("_MX") + 3] if "_MX" in name else name, *_arguments(out, op))


@write.register(pto.TAddCOp)
@write.register(pto.TSubCOp)
@write.register(pto.TAddSCOp)
@write.register(pto.TSubSCOp)
def _not_one_call(op: pto.TileOp, out: Writer) -> None:
    raise error_at(op, "is no single instruction: run pto-legalize first")


@write.register
def _store(op: pto.TStoreOp, out: Writer) -> None:
    view, *rest = _arguments(out, op)
    types = [out.declared_type(op.src), f"decltype({view})"]
    atomic = f"AtomicType::{camel_case(op.atomicType.data)}"
    relu = f"ReluPreMode::{camel_case(op.reluPreMode.data)}"
    parameters = (
        [*types, atomic, relu] if op.relu else [*types, atomic] if op.atomicType.data != "atomic_none" else []
    )
    phase = [] if op.stPhase.data == "unspecified" else [f"STPhase::{camel_case(op.stPhase.data)}"]
    out.call(template("TSTORE", phase + parameters), view, *rest)


@write.register
def _move(op: pto.TMovOp, out: Writer) -> None:
    options = [f"AccToVecMode::{camel_case(op.accToVecMode.data)}"] if op.accToVecMode else []
    options += ["ReluPreMode::NormalRelu"] * op.relu
    types = [out.declared_type(tile) for tile in (op.dst, op.src, op.fp) if tile and options]
    out.call(
        template("TMOV_FP" if op.fp and not op.accToVecMode else "TMOV", types + options),
        *_arguments(out, op),
    )


@write.register
def _compare(op: pto.TCmpOp | pto.TCmpSOp, out: Writer) -> None:
    mask = _mask(out, op.dst, out.tile(op.operands[0]).cols)
    out.call(op.mnemonic.upper(), mask, *op.inputs(), f"CmpMode::{op.cmpMode.data.upper()}")


@write.register
def _select(op: pto.TSelOp | pto.TSelSOp, out: Writer) -> None:
    out.call(op.mnemonic.upper(), op.dst, _mask(out, op.mask, pto.tile_of(op.dst).valid[1]), *op.inputs()[1:])


@write.register(pto.TGatherBOp)
@write.register(pto.TSort32Op)
def _with_unsigned_indices(op: pto.TileOp, out: Writer) -> None:
    source, indices, *scratch = op.inputs()
    out.call(op.mnemonic.upper(), *op.outputs(), source, _unsigned(out, indices), *scratch)


@write.register
def _column_sum(op: pto.TColSumOp, out: Writer) -> None:
    out.call("TCOLSUM", *_arguments(out, op), op.tmp and str(op.isBinary))


@write.register
def _convert(op: pto.TCvtOp, out: Writer) -> None:
    rounding = f"RoundMode::CAST_{op.rmode.data.removeprefix('CAST_')}"
    saturation = f"SaturationMode::{op.sat_mode.data}" if op.sat_mode else None
    out.call("TCVT", *_arguments(out, op), rounding, saturation)


@write.register
def _quantise(op: pto.TQuantOp, out: Writer) -> None:
    offset = op.offset and f"&{out.texts[op.offset]}"
    call = f"TQUANT<QuantType::{op.quant_type.data}>", op.dst, op.src, op.fp
    if op.tmp:
        out.by_build(out.statement(*call, offset), out.statement(*call, op.tmp, offset))
    else:
        out.call(*call, offset)


@write.register
def _count(op: pto.TCIOp, out: Writer) -> None:
    parameters = out.declared_type(op.dst), element_type(op.dst.type), int(bool(op.descending.value.data))
    out.call(template("TCI", parameters), op.dst, op.start)


@write.register
def _triangle(op: pto.TTriOp, out: Writer) -> None:
    out.call(template("TTRI", [out.declared_type(op.dst), op.upperOrLower.value.data]), op.dst, op.diagonal)


@write.register
def _random(op: pto.TRandomOp, out: Writer) -> None:
    words = [f"uint32_t({out.texts[value]})" for value in op.inputs()]
    key = out.temporary("TRandomKey", "key", f"{{{', '.join(words[:2])}}}")
    counter = out.temporary("TRandomCounter", "counter", f"{{{', '.join(words[2:])}}}")
    out.call(template("TRANDOM", [op.rounds.value.data], [10]), op.dst, key, counter)


@write.register
def _histogram(op: pto.THistogramOp, out: Writer) -> None:
    out.call(f"THISTOGRAM<HistByte::BYTE_{int(bool(op.isMSB.value.data))}>", *_arguments(out, op))


@write.register
def _merge(op: pto.TMrgSortOp, out: Writer) -> None:
    if op.tmp is None:
        out.call("TMRGSORT", *_arguments(out, op))
        return
    types = [out.declared_type(tile) for tile in (*op.dsts, op.tmp, *op.srcs)]
    out.call(template("TMRGSORT", [*types, op.exhausted]), *op.dsts, op.excuted, op.tmp, *op.srcs)


@write.register
def _gather(op: pto.TGatherOp, out: Writer) -> None:
    if op.maskPattern:
        parameters = [
            out.declared_type(op.dst),
            out.declared_type(op.src),
            f"MaskPattern::{op.maskPattern.data}",
        ]
        out.call(template("TGATHER", parameters), op.dst, op.src)
    elif op.kValue and op.cdst and op.tmp:
        if not is_on_chip(op.kValue):
            raise error_at(op, "needs its kValue in a tile: run pto-legalize first")
        tiles = op.dst, op.src, op.kValue, op.cdst, op.tmp
        mode = f"CmpMode::{op.cmpMode.data.upper() if op.cmpMode else 'EQ'}"
        offset = str(0 if op.offset is None else op.offset.value.data)
        out.call(template("TGATHER", [*map(out.declared_type, tiles), mode]), *tiles, offset)
    else:
        out.call("TGATHER", *_arguments(out, op))


@write.register
def _table_access(op: pto.MGatherOp | pto.MScatterOp, out: Writer) -> None:
    if isinstance(op, pto.MGatherOp):
        options = {"GatherOOB": op.gatherOob.data}
    else:
        options = {"ScatterAtomicOp": op.scatterAtomicOp.data, "ScatterOOB": op.scatterOob.data}
    parameters = [f"Coalesce::{'Row' if pto.tile_of(op.idx).cols == 1 else 'Elem'}"]
    parameters += [f"{kind}::{camel_case(case)}" for kind, case in options.items()]
    defaults = [f"{kind}::{'None' if kind == 'ScatterAtomicOp' else 'Undefined'}" for kind in options]
    out.call(template(op.mnemonic.upper(), parameters, defaults), *_arguments(out, op))


@write.register
def _get_element(op: pto.TGetValOp, out: Writer) -> None:
    out.define(op.value, f"{out.texts[op.src]}.GetValue({out.texts[op.offset]})")


@write.register
def _set_element(op: pto.TSetValOp, out: Writer) -> None:
    out.call(f"{out.texts[op.dst]}.SetValue", op.offset, op.value)


@write.register
def _load_scalar(op: pto.LoadScalarOp, out: Writer) -> None:
    out.define(op.value, f"{out.texts[op.ptr]}[{out.texts[op.offset]}]")


@write.register
def _store_scalar(op: pto.StoreScalarOp, out: Writer) -> None:
    out.line(f"{out.texts[op.ptr]}[{out.texts[op.offset]}] = {out.texts[op.value]};")


@write.register
def _open_session(op: pto.BuildAsyncSessionOp, out: Writer) -> None:
    given = {name: str(value).split(" : ")[0] for name, value in op.properties.items()}
    config = [
        given.get("block_bytes", "32768"),
        given.get("comm_block_offset", "0"),
        given.get("queue_num", "1"),
    ]
    out.line(f"{out.type_of(op.session)} {out.name(op.session, 'session')};")
    out.call(
        "pto::comm::BuildAsyncSession",
        op.scratch,
        f"reinterpret_cast<__gm__ uint8_t*>({out.texts[op.workspace]})",
        op.session,
        given.get("sync_id", "0"),
        f"{{{', '.join(config)}}}",
        given.get("channel_group_idx"),
    )


@write.register
def _start_transfer(op: pto.AsyncTransferOp, out: Writer) -> None:
    arguments = ", ".join([_argument(out, op, value) for value in op.operands])
    out.define(op.event, f"pto::comm::{op.mnemonic.upper()}({arguments})")


@write.register
def _ask_about_transfer(op: pto.AsyncEventOp, out: Writer) -> None:
    method = op.mnemonic.removesuffix("_async_event").title()
    out.define(op.completed, f"{out.texts[op.event]}.{method}({out.texts[op.session]})")
