"""Inductor's Triton kernels on the cpu back end."""

import copy

import pytest

import tilewright
from tilewright.runtime.cases import find_cases

pytest.importorskip("triton")
torch = pytest.importorskip("torch")

# Without these, Inductor compiles and times several block sizes for each kernel, in processes of its own.
OPTIONS = {"cpu_backend": "triton", "triton.autotune_pointwise": False, "compile_threads": 1}


class Transformer(torch.nn.Module):
    def __init__(self, words=50, length=12, width=24, heads=2):
        super().__init__()
        self.heads = heads
        self.words = torch.nn.Embedding(words, width)
        self.places = torch.nn.Parameter(torch.randn(length, width))
        self.norms = torch.nn.ModuleList(torch.nn.LayerNorm(width) for _ in range(2))
        self.qkv, self.mix = torch.nn.Linear(width, 3 * width), torch.nn.Linear(width, width)
        self.up, self.down = torch.nn.Linear(width, 4 * width), torch.nn.Linear(4 * width, width)
        self.logits = torch.nn.Linear(width, words)

    def forward(self, tokens, labels):
        x = self.words(tokens) + self.places
        q, k, v = self.qkv(self.norms[0](x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        scores = q @ k.mT / q.shape[-1] ** 0.5
        weights = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf).softmax(
            -1
        )
        x = x + self.mix((weights @ v).transpose(1, 2).flatten(2))
        x = x + self.down(torch.nn.functional.gelu(self.up(self.norms[1](x))))
        return torch.nn.functional.cross_entropy(self.logits(x).flatten(0, 1), labels.flatten())


def loss_and_gradients(model, batch):
    model.zero_grad()
    loss = model(*batch)
    loss.backward()
    return [loss, *(parameter.grad for parameter in model.parameters())]


@pytest.mark.slow
def test_a_transformer_trains_as_in_eager(tmp_path):
    torch.manual_seed(0)
    eager, batch = Transformer(), torch.randint(50, (2, 3, 12)).unbind()
    compiled = torch.compile(copy.deepcopy(eager), fullgraph=True, options=OPTIONS)
    torch.testing.assert_close(loss_and_gradients(compiled, batch), loss_and_gradients(eager, batch))

    # The recording shows that it was Triton kernels that did the work.
    with tilewright.record(tmp_path):
        loss_and_gradients(compiled, batch)
    assert len(find_cases([tmp_path])) > 15


@pytest.mark.slow
def test_an_index_out_of_range_raises():
    lookup = torch.compile(lambda table, index: table[index] + 1, options=OPTIONS)
    table = torch.arange(5.0)
    assert lookup(table, torch.tensor([4, -5])).tolist() == [5, 1]
    with pytest.raises(tilewright.KernelError, match="index out of bounds"):
        lookup(table, torch.tensor([4, 5]))
