"""Which tensors are "on the GPU", and a torch function mode that makes, moves and describes them.

A mark on a storage says that it is on the host. An unmarked one is on the stand-in, because the mode does not
see the gradients that autograd makes. A move between the two sides copies, as a real one does.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import torch
import torch.utils._device as default_device
from torch import Tensor
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from tilewright.stand_in import precision
from tilewright.stand_in.patches import Function, is_user_code, replace, wrap
from tilewright.stand_in.refusals import Unavailable

HOST = torch.device("cpu")
GPU = torch.device("cuda", 0)

_MARK = "_tilewright_on_host"
_ANSWERS_ON_THE_GPU = {
    Tensor.device.__get__: GPU,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: GPU.index,
}
# Most calls in launch code are these.
_DESCRIBE_A_LAYOUT = {
    *(each.__get__ for each in (Tensor.shape, Tensor.dtype, Tensor.ndim)),
    *(Tensor.size, Tensor.stride, Tensor.numel, Tensor.data_ptr, Tensor.is_contiguous),
}
_NAME_A_DEVICE = (torch.device, torch._C._nn._parse_to)
_MAY_SHARE_AN_ARRAY = (torch.as_tensor, torch.asarray)
_LEGACY_TYPES = ["Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double"]
_LEGACY_PREFIX = "torch.cuda."
_LEGACY_NAMES = [(f"{_LEGACY_PREFIX}{name}Tensor",) for name in _LEGACY_TYPES]


def side_named(device: Any) -> torch.device | None:
    """`HOST` or `GPU`, or None for another device."""
    named = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if named.type == "cuda" and named.index:
        raise Unavailable(f"there is no {named}: Tilewright stands in for one GPU, {GPU}")
    return {"cpu": HOST, "cuda": GPU}.get(named.type)


def _storage(tensor: Tensor) -> Any:
    """None if the tensor is not plain memory: a sparse one, say, or one on the `meta` device."""
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.is_cpu and torch._C._has_storage(tensor) else None


def side_of(tensor: Tensor) -> torch.device | None:
    try:
        storage = _storage(tensor)
    except NotImplementedError:  # Inside `torch.func`.
        return GPU
    if storage is None:
        return None
    return HOST if hasattr(storage, _MARK) else GPU


def _tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from (item for item in value if isinstance(item, Tensor))


def sides_of(arguments: Iterable[Any], keywords: dict[str, Any]) -> list[torch.device | None]:
    return [side_of(tensor) for tensor in _tensors_in((*arguments, *keywords.values()))]


def _marked_as_on_host(result: Any) -> Any:
    for tensor in _tensors_in([result]):
        if side_of(tensor) is GPU and not torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            setattr(_storage(tensor), _MARK, True)
    return result


def _as_to(function: Function, tensor: Tensor, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
    """A call of `Tensor.cuda`, `cpu`, `type` or `type_as`, as one of `Tensor.to`."""
    if function is Tensor.type_as:
        return (tensor, *arguments, *keywords.values()), {}
    if function is Tensor.type:
        dtype = getattr(torch, arguments[0].removeprefix(_LEGACY_PREFIX)).dtype
        return (tensor, GPU, dtype), {}
    if function is Tensor.cpu:
        return (tensor,), {**keywords, "device": HOST}
    device = arguments[0] if arguments else keywords.get("device")
    return (tensor,), {**keywords, "device": GPU if device is None else device}


def _destination(
    function: Function, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[torch.device | None, tuple[Any, ...]]:
    """The side that a call asks for, if any. The CPU takes its place in `keywords`, or in the arguments."""
    if function is Tensor.to and len(arguments) > 1:
        tensor, target, *rest = arguments
        if isinstance(target, Tensor):
            return side_of(target), arguments
        if isinstance(target, str | int | torch.device) and (side := side_named(target)):
            return side, (tensor, HOST, *rest)
    device = keywords.get("device")
    if device is None and function in default_device._device_constructors():
        device = default_device.CURRENT_DEVICE
    side = None if device is None else side_named(device)
    if side:
        keywords["device"] = HOST
    return side, arguments


def _moved(result: Tensor, source: Any, side: torch.device) -> Tensor:
    """`result`, on `side`. torch has handed back the memory of `source` if it saw nothing to do."""
    if isinstance(source, Tensor) and side_of(source) is not side and _storage(result) is _storage(source):
        result = result.clone() if side_of(source) else result
    return _marked_as_on_host(result) if side is HOST else result


class _StandIn(TorchFunctionMode):
    def __torch_function__(
        self, function: Function, types: Any, arguments: tuple[Any, ...] = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if torch.compiler.is_compiling() or function in _DESCRIBE_A_LAYOUT:
            return function(*arguments, **keywords)
        if function in _ANSWERS_ON_THE_GPU:
            if is_user_code(sys._getframe(1)) and side_of(arguments[0]) is GPU:
                return _ANSWERS_ON_THE_GPU[function]
            return function(*arguments)
        if function in _NAME_A_DEVICE:
            if arguments and type(arguments[0]) is int:
                arguments = (f"cuda:{arguments[0]}", *arguments[1:])
            return function(*arguments, **keywords)
        if function is Tensor.record_stream:
            return None
        if function is Tensor.pin_memory:
            return arguments[0]
        is_legacy_move = function is Tensor.type and arguments[1:2] in _LEGACY_NAMES
        if is_legacy_move or function in (Tensor.cuda, Tensor.cpu, Tensor.type_as):
            arguments, keywords = _as_to(function, *arguments, **keywords)
            function = Tensor.to
        keywords = {name: value for name, value in keywords.items() if name != "pin_memory"}
        side, arguments = _destination(function, arguments, keywords)
        if function in precision.ADJUSTED and GPU in sides_of(arguments, keywords):
            return precision.as_on_cuda(function, arguments, keywords)
        result = function(*arguments, **keywords)
        if not isinstance(result, Tensor | tuple | list):
            return result
        # torch's own code says "cpu" for both sides.
        if side is GPU or (side is HOST and is_user_code(sys._getframe(1))):
            source = next(iter((*arguments, *keywords.values())), None)
            shares_array = function in _MAY_SHARE_AN_ARRAY and hasattr(source, "__array_interface__")
            return torch.clone(result) if shares_array and side is GPU else _moved(result, source, side)
        sides = sides_of(arguments, keywords)
        if GPU not in sides and (HOST in sides or side is None):
            _marked_as_on_host(result)
        return result


def mode_entered() -> AbstractContextManager[object]:
    """The mode is a thread's own, and is off during a call that it handles."""
    is_on = any(isinstance(mode, _StandIn) for mode in _get_current_function_mode_stack())
    return nullcontext() if is_on else _StandIn()


def _made_on_host(make: Function, *arguments: object, **keywords: object) -> Any:
    return _marked_as_on_host(make(*arguments, **keywords))


def _load(load: Function, file: object, map_location: Any = None, *others: object, **keywords: object) -> Any:
    """A file does not say which side a tensor was on. Unless the host is asked for, it is the GPU."""
    side = side_named(map_location) if isinstance(map_location, str | torch.device) else None

    def restore(storage: Any, location: str) -> Any:
        if side is HOST:
            setattr(storage, _MARK, True)
        return storage

    return load(file, restore if side or map_location is None else map_location, *others, **keywords)


def install(undo: ExitStack) -> None:
    undo.enter_context(mode_entered())
    # These do not consult the mode.
    wrap(undo, torch, "from_numpy", _made_on_host)
    wrap(undo, torch, "load", _load)
    replace(undo, torch.cuda, **{f"{name}Tensor": getattr(torch, f"{name}Tensor") for name in _LEGACY_TYPES})
