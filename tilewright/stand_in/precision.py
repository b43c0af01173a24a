"""torch's own ops on `f16` and `bf16`, with the precision that they have on CUDA.

A test compares its kernel with these. On a CPU, torch adds some up in the narrow type, multiplies `f16`
matrices a hundred times more slowly than `f32` ones, and has other rules for autocast.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves, tree_map_only

from tilewright.stand_in.patches import Function

_NARROW = (torch.float16, torch.bfloat16)


def _functions(names: str) -> set[Function]:
    owners = (torch, Tensor, functional)
    return {getattr(owner, name) for owner in owners for name in names.split() if hasattr(owner, name)}


_PRODUCTS = _functions(
    """matmul __matmul__ __rmatmul__ mm bmm mv addmm baddbmm addbmm addmv linear einsum tensordot
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d scaled_dot_product_attention"""
)
_MAY_NAME_THEIR_RESULT = _functions("mm bmm addmm baddbmm")
_NORMS = _functions("layer_norm group_norm")
_F32_UNDER_AUTOCAST = _NORMS | _functions(
    """softmax log_softmax softmin softplus logsumexp sum prod cumsum cumprod norm normalize cosine_similarity
    exp expm1 log log2 log10 log1p pow __pow__ __rpow__ reciprocal rsqrt sinh cosh tan asin acos erfinv"""
)
ADJUSTED = _PRODUCTS | _F32_UNDER_AUTOCAST


def as_on_cuda(function: Function, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The result of one of the `ADJUSTED` functions."""
    if function is not functional.scaled_dot_product_attention:
        return _widened(function, arguments, keywords)
    # The caller may have allowed only kernels that a CPU lacks.
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
        return _widened(function, arguments, keywords)


def _widened(function: Function, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if function in _MAY_NAME_THEIR_RESULT and arguments and isinstance(arguments[-1], torch.dtype):
        arguments, keywords = arguments[:-1], {**keywords, "out_dtype": arguments[-1]}
    inputs = arguments, {name: value for name, value in keywords.items() if name not in ("out", "out_dtype")}
    dtypes = {
        leaf.dtype for leaf in tree_leaves(inputs) if isinstance(leaf, Tensor) and leaf.is_floating_point()
    }
    out = keywords.get("out")
    if result_type := keywords.get("out_dtype"):
        return _stored(_in_f32(function, inputs).to(result_type), out)
    if torch.is_autocast_enabled("cpu") and out is None and dtypes and dtypes <= {*_NARROW, torch.float32}:
        if function not in _PRODUCTS:
            return _in_f32(function, inputs)
        narrow = torch.get_autocast_dtype("cpu")
        inputs = _converted(inputs, narrow)
        dtypes = {narrow}
    if len(dtypes) != 1 or dtypes.isdisjoint(_NARROW) or not (function in _PRODUCTS or function in _NORMS):
        return function(*arguments, **keywords)
    return _stored(_in_f32(function, inputs).to(dtypes.pop()), out)


def _stored(result: Tensor, out: Tensor | None) -> Tensor:
    return result if out is None else out.resize_(result.shape).copy_(result)


def _converted(inputs: Any, dtype: torch.dtype) -> Any:
    return tree_map_only(
        Tensor, lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor, inputs
    )


def _in_f32(function: Function, inputs: Any) -> Tensor:
    arguments, keywords = _converted(inputs, torch.float32)
    with torch.autocast("cpu", enabled=False):
        return function(*arguments, **keywords)
