"""The host's side of a compiled Triton kernel: a launcher with a C interface, its build, and a binding."""

from importlib.resources import files
from string import Template

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument

from tilewright.analysis.ascend.contract import GRID_ARGUMENTS, Contract, alignment_of
from tilewright.dialects import pto
from tilewright.lowering.ascend_c import identifiers_of
from tilewright.lowering.ascend_c.spelling import Names, element_type, scalar_type

_FILES = {
    "launch.h.in": "{}_launch.h",
    "launch.cpp.in": "{}_launch.cpp",
    "CMakeLists.txt.in": "CMakeLists.txt",
    "npu.py.in": "{}_npu.py",
}
_DEVICE_ARCHES = {"a3": "dav-c220", "a5": "dav-c310"}
_DEVICE_CORES = {"vector": "-vec", "cube": "-cube", "mixed": ""}
# What the templates declare, and what C reserves beyond C++.
_OWN_NAMES = *GRID_ARGUMENTS, "stream", "workspace", "blocks", "signals", "status", "length", "restrict"
_HALVES = ("f16", "bf16")


class _Template(Template):
    # CMake has its own use for `$`.
    delimiter = "@"


def _c_type(argument: BlockArgument) -> str:
    """C has no 16-bit float, so one is passed as its bits."""
    if isinstance(argument.type, pto.PtrType):
        return "void*"
    return "uint16_t" if str(argument.type) in _HALVES else scalar_type(argument.type) or ""


def _passed(argument: BlockArgument, text: str) -> str:
    """`text` as the kernel takes it."""
    if pto.space_of(argument.type):
        return f"(__gm__ {element_type(argument.type)}*){text}"
    if str(argument.type) in _HALVES:
        return f"tilewright_host::from_bits<{scalar_type(argument.type)}>({text})"
    return text


def _derived(argument: BlockArgument, source: str) -> str:
    size = alignment_of(argument)
    address = f"reinterpret_cast<uintptr_t>({source})"
    return address if size == 1 else f"({address} / {size} * {size})"


def host_files(module: ModuleOp, kernel_text: str) -> dict[str, str]:
    """By name. `module` is the `pto` that `kernel_text` was written from."""
    contract = Contract.of(module)
    (entry,) = pto.entry_functions(module)
    kernel = identifiers_of(module)[entry.sym_name.data]
    names = Names([*_OWN_NAMES, kernel, f"{kernel}_workspace_bytes"])
    own = {each: names.fresh(each.name_hint or "arg") for each in entry.args[: contract.kernel_arguments]}
    texts = list(own.values())
    derived = zip(entry.args[len(own) :], contract.derived_from)
    texts += [_derived(argument, texts[source]) for argument, source in derived]
    texts += [*GRID_ARGUMENTS, *["workspace"] * bool(contract.workspace_bytes)]
    needs_signals = len(texts) < len(entry.args)
    kinds = [
        (name, f"*{pto.element_type_of(each.type)}" if pto.space_of(each.type) else str(each.type))
        for each, name in own.items()
    ]
    fields = {
        "kernel": kernel,
        "arch": pto.arch_of(module),
        "device_arch": _DEVICE_ARCHES[pto.arch_of(module)] + _DEVICE_CORES[contract.cores],
        "group_size": contract.group_size,
        "most_blocks": contract.most_blocks,
        "workspace_bytes": contract.workspace_bytes,
        "parameters": "".join(f",\n    {_c_type(each)} {name}" for each, name in own.items()),
        "arguments": ",\n      ".join(map(_passed, entry.args, [*texts, "signals"])),
        "signals": _template("signals.cpp.in") if needs_signals else "",
        "kinds": "".join(f'    ("{name}", "{kind}"),\n' for name, kind in kinds),
    }
    written = {
        name.format(kernel): _Template(_template(source)).substitute(fields)
        for source, name in _FILES.items()
    }
    return {f"{kernel}.cpp": kernel_text, **written}


def _template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")
