"""The models of `models.py`, in plain torch. They have few layers, of ordinary widths."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

WORDS, CLASSES = 4096, 100


def mlp(width: int, hidden: int, last_bias: bool = True) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU("tanh"), nn.Linear(hidden, width, last_bias))


class GptBlock(nn.Module):
    """The attention is spelled out, so that its mask and softmax are the compiler's work."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), mlp(width, 4 * width))

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        scores = (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(future, -torch.inf)
        x = x + self.mix((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Gpt(nn.Module):
    def __init__(self, tokens: int = 256, width: int = 256, heads: int = 4, layers: int = 2) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, width)
        self.places = nn.Embedding(tokens, width)
        self.blocks = nn.Sequential(*(GptBlock(width, heads) for _ in range(layers)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, WORDS, bias=False))

    def forward(self, ids):
        return self.head(self.blocks(self.words(ids) + self.places(torch.arange(ids.shape[1]))))


class LlamaBlock(nn.Module):
    def __init__(self, width: int, hidden: int, head_width: int, cached_heads: int) -> None:
        super().__init__()
        self.head_width = head_width
        self.attention_norm = nn.RMSNorm(width, 1e-6)
        self.q = nn.Linear(width, width, bias=False)
        self.k = nn.Linear(width, cached_heads * head_width, bias=False)
        self.v = nn.Linear(width, cached_heads * head_width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width, 1e-6)
        self.gate = nn.Linear(width, hidden, bias=False)
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x, cos, sin):
        def rotate(heads):
            first, second = heads.chunk(2, -1)
            return heads * cos + torch.cat([-second, first], -1) * sin

        normed = self.attention_norm(x)
        q, k, v = (
            project(normed).unflatten(2, (-1, self.head_width)).transpose(1, 2)
            for project in (self.q, self.k, self.v)
        )
        attended = F.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True, enable_gqa=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    def __init__(self, tokens: int = 256, width: int = 384, head_width: int = 64, layers: int = 2) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, width)
        self.blocks = nn.ModuleList(
            LlamaBlock(width, 1024, head_width, cached_heads=2) for _ in range(layers)
        )
        self.head = nn.Sequential(nn.RMSNorm(width, 1e-6), nn.Linear(width, WORDS, bias=False))
        frequencies = 10000 ** -(torch.arange(0, head_width, 2) / head_width)
        angles = torch.outer(torch.arange(tokens), frequencies).repeat(1, 2)
        self.cos = nn.Buffer(angles.cos())
        self.sin = nn.Buffer(angles.sin())

    def forward(self, ids):
        x = self.words(ids)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        return self.head(x)


def normed_convolution(inputs: int, outputs: int, window: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = normed_convolution(inputs, outputs, 3, stride)
        self.second = normed_convolution(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else normed_convolution(inputs, outputs, 1, stride)

    def forward(self, x):
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


def resnet() -> nn.Module:
    return nn.Sequential(
        normed_convolution(3, 32, 7, 2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        ResidualBlock(32, 32, 1),
        ResidualBlock(32, 64, 2),
        ResidualBlock(64, 128, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(128, CLASSES),
    )


class MixerBlock(nn.Module):
    def __init__(self, patches: int, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        # Every later norm would cancel a last bias, and leave a gradient of pure rounding error.
        self.across_patches = mlp(patches, width // 2, last_bias=False)
        self.across_channels = nn.Sequential(nn.LayerNorm(width), mlp(width, 4 * width))

    def forward(self, x):
        x = x + self.across_patches(self.norm(x).mT).mT
        return x + self.across_channels(x)


class Mixer(nn.Module):
    def __init__(self, patches: int = 196, width: int = 192, layers: int = 2) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, 8, 8)
        self.blocks = nn.Sequential(*(MixerBlock(patches, width) for _ in range(layers)), nn.LayerNorm(width))
        self.head = nn.Linear(width, CLASSES)

    def forward(self, images):
        return self.head(self.blocks(self.patches(images).flatten(2).mT).mean(1))


class Network(NamedTuple):
    size: str
    build: Callable[[], nn.Module]
    batch: Callable[[], tuple[torch.Tensor, ...]]
    """The inputs and their labels."""
    has_kinks: bool = False


def _text(sequences: int) -> Callable[[], tuple[torch.Tensor, ...]]:
    return lambda: (torch.randint(WORDS, (sequences, 256)), torch.randint(WORDS, (sequences, 256)))


def _images(count: int, side: int) -> Callable[[], tuple[torch.Tensor, ...]]:
    return lambda: (torch.randn(count, 3, side, side), torch.randint(CLASSES, (count,)))


NETWORKS = {
    "gpt": Network("2 layers of 256, 2 x 256 tokens", Gpt, _text(2)),
    "llama": Network("2 layers of 384, 2 x 256 tokens", Llama, _text(2)),
    "resnet": Network("3 blocks, 12 x 128 x 128", resnet, _images(12, 128), has_kinks=True),
    "mixer": Network("2 layers of 192, 8 x 196 patches", Mixer, _images(8, 112)),
}
