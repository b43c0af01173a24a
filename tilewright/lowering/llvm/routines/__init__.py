"""Functions that many kernels call. Each is compiled once in a process, and linked to those that do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import astuple

from tilewright.lowering.llvm.builder import Builder
from tilewright.lowering.llvm.values import Value
from tilewright.processors import Processor


def module_text(definitions: Iterable[str], declarations: Mapping[str, str], processor: Processor) -> str:
    # A raw address is an offset from the null pointer, and LLVM would otherwise drop accesses through it.
    attributes = f'nounwind null_pointer_is_valid "prefer-vector-width"="{32 * processor.lanes}"'
    head = f'target triple = "{processor.triple}"\n'
    return "\n".join([head, *definitions, *declarations.values(), f"\nattributes #0 = {{ {attributes} }}\n"])


class Routine(ABC):
    """A frozen dataclass, whose fields are all that its code depends on beside the processor."""

    @property
    def symbol(self) -> str:
        fields = (str(field).lower() for field in astuple(self))  # type: ignore[call-overload]
        return ".".join(["tilewright", type(self).__name__.lower(), *fields])

    @abstractmethod
    def parameters(self) -> list[Value]: ...

    @abstractmethod
    def write(self, code: Builder, processor: Processor) -> Value | None:
        """Write the body, and give what it returns."""

    def definition(self, processor: Processor, declarations: dict[str, str]) -> str:
        code = Builder(declarations)
        result = self.write(code, processor)
        parameters = ", ".join(map(str, self.parameters()))
        head = f"define {result.type if result else 'void'} @{self.symbol}({parameters})"
        return f"{head} #0 {{\n{code.body()}\n  ret {result or 'void'}\n}}\n"

    def module(self, processor: Processor) -> str:
        declarations: dict[str, str] = {}
        return module_text([self.definition(processor, declarations)], declarations, processor)


def named(element: str, names: str) -> list[Value]:
    return [Value(f"%{name}", element) for name in names.split()]
