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


@triton.jit
def flat_embedding_kernel(
    ids_ptr, table_ptr, out_ptr, n, WORDS: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr
):
    """As Inductor writes it: one flat index, an id loaded for every element, wrapped round and checked."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:]
    inside = i < n
    word = tl.load(ids_ptr + i // WIDTH, inside, eviction_policy="evict_last")
    word = tl.where(word < 0, word + tl.full([BLOCK], WORDS, tl.int32), word)
    tl.device_assert(((word >= 0) & (word < WORDS)) | ~inside, "index out of bounds")
    tl.store(out_ptr + i, tl.load(table_ptr + (i % WIDTH + WIDTH * word), inside), inside)


def flat_embedding(ids, table):
    out = table.new_empty(len(ids), table.shape[1])
    flat_embedding_kernel[(triton.cdiv(out.numel(), 1024),)](
        ids, table, out, out.numel(), *table.shape, BLOCK=1024, debug=True, sanitize_overflow=False
    )
    return out


@triton.jit
def index_add_kernel(
    out_ptr, index_ptr, source_ptr, rows, width, out_stride, source_stride,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    column = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    target = tl.load(index_ptr + row, row < rows, other=0)
    inside = (row[:, None] < rows) & (column[None, :] < width)
    values = tl.load(source_ptr + row[:, None] * source_stride + column[None, :], inside, other=0.0)
    tl.atomic_add(out_ptr + target[:, None] * out_stride + column[None, :], values, inside)


def index_add(out, index, source):
    rows, width = source.shape
    grid = (triton.cdiv(rows, 32), triton.cdiv(width, 128))
    index_add_kernel[grid](out, index, source, rows, width, out.stride(0), source.stride(0), 32, 128)
    return out


@triton.jit
def write_cache_kernel(
    key_ptr, value_ptr, key_cache_ptr, value_cache_ptr, slots_ptr,
    key_stride: tl.int64, value_stride: tl.int64, page_stride: tl.int64, place_stride: tl.int64,
    head_stride: tl.int64, HEADS: tl.constexpr, WIDTH: tl.constexpr, PAGE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """As in vLLM: each token's key and value go to its slot of a paged cache. A negative slot is padding."""
    token = tl.program_id(0)
    slot = tl.load(slots_ptr + token).to(tl.int64)
    if slot < 0:
        return
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = i < HEADS * WIDTH
    target = slot // PAGE * page_stride + slot % PAGE * place_stride + i // WIDTH * head_stride + i % WIDTH
    key = tl.load(key_ptr + token * key_stride + i, inside)
    value = tl.load(value_ptr + token * value_stride + i, inside)
    tl.store(key_cache_ptr + target, key, inside)
    tl.store(value_cache_ptr + target, value, inside)


def write_cache(key, value, key_cache, value_cache, slots):
    tokens, heads, width = key.shape
    write_cache_kernel[(tokens, triton.cdiv(heads * width, 512))](
        key, value, key_cache, value_cache, slots, key.stride(0), value.stride(0), *key_cache.stride()[:3],
        heads, width, key_cache.shape[1], BLOCK=512,
    )  # fmt: skip
    return key_cache, value_cache


def write_cache_in_torch(key, value, key_cache, value_cache, slots):
    key_cache.flatten(0, 1).index_copy_(0, slots, key)
    value_cache.flatten(0, 1).index_copy_(0, slots, value)
    return key_cache, value_cache


def write_cache_inputs():
    projected, *caches = normal((4096, 3, 8, 128), *[(512, 16, 8, 128)] * 2, dtype=torch.bfloat16)()
    return projected[:, 1], projected[:, 2], *caches, torch.randperm(512 * 16)[:4096]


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
    Benchmark(
        "embedding_flat",
        "4096 of 16000 x 768",
        lambda: (torch.randint(16000, (4096,)), torch.randn(16000, 768)),
        flat_embedding,
        lambda ids, table: F.embedding(ids, table),
        0,
        0,
    ),
    Benchmark(
        "index_add",
        "8192 into 2000 x 512",
        lambda: (torch.randn(2000, 512), torch.randint(2000, (8192,)), torch.randn(8192, 512)),
        index_add,
        lambda out, index, source: out.index_add_(0, index, source),
        overwrites=[0],
    ),
    Benchmark(
        "write_kv_cache",
        "4096 x 8 x 128 bf16",
        write_cache_inputs,
        write_cache,
        write_cache_in_torch,
        0,
        0,
        overwrites=[2, 3],
    ),
]
