"""The reference engine, which takes Triton IR as it is written."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.runtime.kernel import Engine
from tilewright.runtime.reference import reference_engine
from tilewright.runtime.signature import Signature
from tilewright.targets.record import Options, Target, sanitizer_modes
from tilewright.targets.registry import find_target


def _pipeline(options: Options) -> list[ModulePass]:
    return list(find_target("tts").pipeline(options)) if options.blockify > 1 else []


def _engine(module: ModuleOp, signature: Signature, options: Options) -> Engine:
    return reference_engine(module, signature, sanitizer_modes(options.sanitize))


REFERENCE = Target("reference", _pipeline, engine=_engine)
