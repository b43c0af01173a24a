"""The speed benchmarks still run, and give torch's values. Nothing is timed."""

import importlib

import pytest
from support.corpus import FULL, ROOT

pytest.importorskip("triton")
pytest.importorskip("torch")

SAMPLE = ["index_add", "rotary_halves", "decode_4_nk", "quantise_per_token", "conv_nhwc", "chunk_state"]


@pytest.fixture(autouse=True)
def benchmarks_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


def test_a_quarter_of_the_kernels_are_held_out():
    from kernels import BENCHMARKS, held_out

    assert len(BENCHMARKS | held_out.BENCHMARKS) == 4 * len(held_out.BENCHMARKS)


def test_the_kernels_give_torch_s_values_at_every_call():
    from kernels import BENCHMARKS

    for name in BENCHMARKS if FULL else SAMPLE:
        benchmark = BENCHMARKS[name]
        inputs = benchmark.inputs()
        restore = benchmark.restorer(inputs)
        expected = benchmark.expected()
        for _ in range(2):
            benchmark.check(benchmark.with_triton(*inputs), expected)
            restore()


def test_the_summary_caps_each_ratio_to_the_faster_peer():
    from timing import Row, summary

    rows = {"fast": Row(1, 50, 40), "slow": Row(4, 3, 9)}
    assert summary(rows).endswith("geometric mean 1.50x, lowest 0.75x (slow).")


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("name", ["softmax", "swiglu", "layer_norm", "attention_64x64x512"])
def test_ascend_kernels_stay_near_the_hand_written_ones(name, tmp_path):
    """The cycles come from a model, and so are the same in every run."""
    from ascend_cycles import row

    assert float(row(name, tmp_path).split("|")[-2]) <= 1.3


@pytest.mark.parametrize("script", ["speed", "matmul_peak", "models", "compile_time"])
def test_a_script_gives_its_usage(script, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [script, "--help"])
    with pytest.raises(SystemExit, match="0"):
        importlib.import_module(script).main()
    assert "usage:" in capsys.readouterr().out
