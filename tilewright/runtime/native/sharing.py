"""Finding which arguments of a launch share memory. A kernel is built for each way that they do."""

from collections.abc import Sequence
from typing import Any

from tilewright.runtime import arrays
from tilewright.runtime.signature import Parameter, Signature

Sharing = tuple[int, ...]
"""A number for each word of the arguments, the same for those that may overlap. Empty if all are apart."""

_ANYWHERE = (0, 1 << 64)


def words_of(parameter: Parameter) -> int:
    """A descriptor is its address, sizes, strides and NaN flag."""
    return 2 * parameter.rank + 2 if parameter.kind == "descriptor" else 1


def _span(array: Any) -> tuple[int, int]:
    if (get_storage := getattr(array, "untyped_storage", None)) is not None:
        storage = get_storage()
        start = storage.data_ptr()
        return start, start + storage.nbytes()
    if arrays.is_array(array):
        addresses = arrays.storage_of(array)
        return addresses.start, addresses.stop
    # Descriptors and Triton's reinterpreted tensors have a base. A bare address has no known bounds.
    return _span(array.base) if hasattr(array, "base") else _ANYWHERE


class SharingTest:
    def __init__(self, signature: Signature) -> None:
        parameters = signature.parameters
        self._words = [sum(map(words_of, parameters[:position])) for position in range(len(parameters) + 1)]
        self._written = {position for position, parameter in enumerate(parameters) if parameter.written}
        pointers = [position for position, parameter in enumerate(parameters) if parameter.kind != "scalar"]
        self._pointers = pointers if self._written and len(pointers) > 1 else []

    def __call__(self, given: Sequence[Any] | dict[int, Any]) -> Sharing:
        """`given` has the array for each pointer or descriptor, at its position."""
        spans = sorted([(*_span(given[position]), position) for position in self._pointers])
        reach = written_reach = 0
        for start, stop, position in spans:
            is_written = position in self._written
            if start < (reach if is_written else written_reach):
                return self._sharing(spans)
            if stop > reach:
                reach = stop
            if is_written:
                written_reach = stop
        return ()

    def _sharing(self, spans: list[tuple[int, int, int]]) -> Sharing:
        groups: list[list[int]] = []
        reach = 0
        for start, stop, position in spans:
            if start >= reach:
                groups.append([])
            groups[-1].append(position)
            reach = max(reach, stop)
        numbers = list(range(self._words[-1]))
        for group in groups:
            for position in group if self._written.intersection(group) else ():
                numbers[self._words[position]] = self._words[min(group)]
        return tuple(numbers) if len(set(numbers)) < len(numbers) else ()
