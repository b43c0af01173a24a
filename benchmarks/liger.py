"""Compare RMSNorm, SwiGLU and cross-entropy from liger-kernel 0.8, forward and backward, with eager torch.

Needs torch, Triton and `pip install --no-deps liger-kernel`. Exits with an error on any difference.
"""

import torch
import torch.nn.functional as F
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

ROWS, WIDTH, WORDS = 70, 1000, 50_000
LABELS = torch.randint(WORDS, (ROWS,), generator=torch.Generator().manual_seed(0))
LABELS[::7] = -100  # Ignored.

OPERATIONS = {
    "RMSNorm": (
        [(ROWS, WIDTH), (WIDTH,)],
        lambda x, weight: LigerRMSNormFunction.apply(x, weight, 1e-6, 0.0, "gemma"),
        lambda x, weight: F.rms_norm(x, (WIDTH,), weight, 1e-6),
    ),
    "SwiGLU": ([(ROWS, WIDTH)] * 2, LigerSiLUMulFunction.apply, lambda gate, up: F.silu(gate) * up),
    "cross-entropy": (
        [(ROWS, WORDS)],
        lambda logits: LigerCrossEntropyFunction.apply(logits, LABELS, None)[0],
        lambda logits: F.cross_entropy(logits, LABELS),
    ),
}
TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 1.6e-2}
"""As a share of the largest element of each result."""


def result_and_gradients(function, inputs):
    leaves = [tensor.clone().requires_grad_() for tensor in inputs]
    # Liger overwrites some inputs with their gradients, so it gets copies.
    result = function(*(leaf.clone() for leaf in leaves))
    weights = torch.linspace(1, 2, result.numel()).bfloat16().to(result.dtype).reshape(result.shape)
    result.backward(weights)
    return [result.detach(), *(leaf.grad for leaf in leaves)]


def main() -> None:
    torch.manual_seed(0)
    for name, (shapes, liger, eager) in OPERATIONS.items():
        for dtype, tolerance in TOLERANCES.items():
            inputs = [torch.randn(shape).to(dtype) for shape in shapes]
            pairs = zip(result_and_gradients(liger, inputs), result_and_gradients(eager, inputs))
            errors = [(got.double() - want).abs().max() / want.abs().max() for got, want in pairs]
            error = torch.stack(errors).max().item()
            print(f"{name}, {dtype}: largest difference {error:.1e} of the largest element")
            if not error <= tolerance:
                raise SystemExit(f"{name} is off by more than {tolerance}")


if __name__ == "__main__":
    main()
