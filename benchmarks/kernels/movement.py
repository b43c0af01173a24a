import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import Benchmark, normal


@triton.jit
def transpose_kernel(x_ptr, out_ptr, rows, columns, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = (row[:, None] < rows) & (column[None, :] < columns)
    tile = tl.load(x_ptr + row[:, None] * columns + column[None, :], inside)
    inside = (column[:, None] < columns) & (row[None, :] < rows)
    tl.store(out_ptr + column[:, None] * rows + row[None, :], tl.trans(tile), inside)


def transpose(x):
    rows, columns = x.shape
    out = x.new_empty(columns, rows)
    transpose_kernel[(triton.cdiv(rows, 64), triton.cdiv(columns, 64))](x, out, rows, columns, BLOCK=64)
    return out


@triton.jit
def embedding_kernel(
    ids_ptr, table_ptr, out_ptr, tokens, width, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr
):
    token = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    column = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    ids = tl.load(ids_ptr + token, token < tokens, other=0)
    inside = (token[:, None] < tokens) & (column[None, :] < width)
    rows = tl.load(table_ptr + ids[:, None] * width + column[None, :], inside)
    tl.store(out_ptr + token[:, None] * width + column[None, :], rows, inside)


def embedding(ids, table):
    tokens, width = len(ids), table.shape[1]
    out = table.new_empty(tokens, width)
    grid = (triton.cdiv(tokens, 32), triton.cdiv(width, 128))
    embedding_kernel[grid](ids, table, out, tokens, width, BLOCK_M=32, BLOCK_N=128)
    return out


BENCHMARKS = [
    Benchmark(
        "transpose", "2000 x 2048", normal((2000, 2048)), transpose, lambda x: x.t().contiguous(), 0, 0
    ),
    Benchmark(
        "embedding",
        "8192 of 32000 x 512",
        lambda: (torch.randint(32000, (8192,)), torch.randn(32000, 512)),
        embedding,
        lambda ids, table: F.embedding(ids, table),
        0,
        0,
    ),
]
