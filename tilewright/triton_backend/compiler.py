"""What Triton calls to compile a kernel for the `cpu` target."""

from types import ModuleType
from typing import TYPE_CHECKING, Any

from triton.backends.compiler import BaseBackend, GPUTarget

from tilewright.errors import CompileError
from tilewright.forks import forks_delayed
from tilewright.triton_backend import BACKEND_NAME, BINARY_EXTENSION
from tilewright.triton_backend.ascend_extensions import SUB_VEC_ID, offer_extensions
from tilewright.triton_backend.device import KERNEL_SHARED_BYTES
from tilewright.triton_backend.interpreted import watch_for_the_interpreter
from tilewright.triton_backend.releases import check_release, concrete

if TYPE_CHECKING:
    from tilewright.triton_backend.options import Options

TARGET = GPUTarget(BACKEND_NAME, "cpu", 1)

# Under `TRITON_STORE_BINARY_ONLY`, Triton keeps a last stage only if it has the extension of a GPU's.
_BINARY_ONLY_EXTENSION = "hsaco"

ASSERTING = {"debug": True, "sanitize_overflow": False}
"""The options for the sanitizer, which tells for itself the overflows that matter from those of a hash."""

watch_for_the_interpreter()

offer_extensions()


@forks_delayed()
def simplify(module: Any) -> Any:
    """Triton's own clean-up, less the passes that rewrite block pointers and descriptors for a GPU."""
    from triton._C.libtriton import ir, passes

    manager = ir.pass_manager(module.context)
    manager.enable_debug()
    for add_pass in (
        passes.common.add_inliner,
        passes.common.add_canonicalizer,
        passes.ttir.add_combine,
        passes.ttir.add_reorder_broadcast,
        passes.common.add_cse,
        passes.common.add_symbol_dce,
        passes.ttir.add_loop_unroll,
    ):
        add_pass(manager)
    manager.run(module, "make_ttir")
    return module


def _text_of(module: Any) -> str:
    """Plain Triton IR, which every engine runs."""
    text = str(module)
    if SUB_VEC_ID not in text:
        return text

    from tilewright.passes.runner import run_passes
    from tilewright.syntax.printer import print_module
    from tilewright.syntax.reader import parse
    from tilewright.transforms.sub_vec_id import ExpandSubVecIdPass

    return print_module(run_passes(parse(text), [ExpandSubVecIdPass()]))


def front_end(source: Any, keywords: dict[str, Any]) -> str:
    """The Triton IR of an `ASTSource`, as a launch with these options would have it."""
    from triton._C.libtriton import ir

    backend = CPUBackend(TARGET)
    options = backend.parse_options(keywords)
    context = ir.context()
    ir.load_dialects(context)
    codegen = backend.get_codegen_implementation(options)
    return _text_of(simplify(source.make_ir(TARGET, options, codegen, backend.get_module_map(), context)))


@forks_delayed()
def _prepare(module: Any, metadata: dict[str, Any]) -> bytes:
    """The last stage. The "binary" that Triton keeps is still Triton IR, because the engine is chosen at
    each launch. Machine code has its own cache entry, which configurations that differ only in GPU options
    share. It is built here, so that warming a kernel up does the slow work and reports any error."""
    from tilewright.triton_backend.engines import warm_up

    text = _text_of(module)
    metadata["name"] = module.get_entry_func_name()
    metadata["shared"] = KERNEL_SHARED_BYTES
    warm_up(metadata["hash"], text, metadata["auto_blockify_size"])
    return text.encode()


@concrete
class CPUBackend(BaseBackend):
    @forks_delayed()
    def __init__(self, target: GPUTarget) -> None:
        check_release()
        from triton import knobs

        from tilewright.triton_backend.hooks import install_hooks

        super().__init__(target)
        install_hooks()
        self.binary_ext = _BINARY_ONLY_EXTENSION if knobs.compilation.store_binary_only else BINARY_EXTENSION

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend == TARGET.backend

    def hash(self) -> str:
        from tilewright.triton_backend.cache import compiler_key

        return f"{compiler_key()}-{self.binary_ext}"

    @forks_delayed()
    def parse_options(self, options: dict[str, Any]) -> "Options":
        from tilewright.triton_backend.options import Options

        return Options.from_keywords(options)

    def add_stages(self, stages: dict[str, Any], options: "Options", language: Any) -> None:
        from triton import knobs

        if language.name != "TRITON":
            raise CompileError("the cpu back end compiles @triton.jit kernels only; Gluon needs a GPU")
        stages["ttir"] = lambda module, metadata: simplify(module)
        stages[self.binary_ext] = _prepare
        if inspect_stages := knobs.runtime.add_stages_inspection_hook:
            inspect_stages(self, stages, options, language, TARGET.arch)

    def load_dialects(self, context: Any) -> None:
        """Triton's own dialects are all that this target needs."""

    def get_module_map(self) -> dict[str, ModuleType]:
        # NVIDIA's libdevice only names its functions, as `__nv_*`. Tilewright supplies the bodies.
        from triton.language.extra.cuda import libdevice

        return {"triton.language.extra.libdevice": libdevice}

    def get_codegen_implementation(self, options: "Options") -> dict[str, Any]:
        # IR has no type for `float8e4b15`. Triton converts it with inline PTX, which Tilewright expands.
        from triton.language.extra.cuda import convert_custom_float8_sm80

        return {
            "min_dot_size": lambda left, right: (1, 1, 1),
            "convert_custom_types": convert_custom_float8_sm80,
        }

    def pack_metadata(self, metadata: Any) -> tuple[()]:
        return ()
