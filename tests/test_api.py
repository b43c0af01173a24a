"""`tilewright.load`, `compile` and `parse`, and the checks on a launch's arguments."""

import numpy as np
import pytest
from support.engines import each_engine
from support.recorded import EXAMPLE
from support.sketch import Sketch

import tilewright

KERNEL = EXAMPLE / "kernel.ttir"


def ones(dtype=np.float32, writeable=True):
    array = np.ones(4, dtype)
    array.flags.writeable = writeable
    return array


def test_a_path_text_and_a_module_are_the_same_source():
    module = tilewright.parse(KERNEL)
    printed = str(module)
    assert tilewright.compile(KERNEL) == tilewright.compile(KERNEL.read_text()) == tilewright.compile(module)
    assert str(module) == printed


def test_numpy_integers_are_integers():
    assert tilewright.compile(KERNEL, "tts", blockify=np.int64(2)) == tilewright.compile(
        KERNEL, "tts", blockify=2
    )


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: tilewright.compile(KERNEL, to="ptx"), "one of tts, linalg, cpu, llvm, pto, cpp"),
        (lambda: tilewright.compile(KERNEL, arch="a9"), "one of a3, a5"),
        (lambda: tilewright.load(KERNEL, engine="gpu"), "one of native, reference, ascend"),
        (lambda: tilewright.load(KERNEL, blockify="2"), "positive integer"),
        (lambda: tilewright.load(KERNEL, blockify=2, sanitize=True), "does not combine"),
        (lambda: tilewright.load("kernel.ttir"), r"pass pathlib.Path\('kernel.ttir'\)"),
        (lambda: tilewright.load(str(EXAMPLE)), "pass pathlib.Path"),
        (lambda: tilewright.load(tilewright.compile(KERNEL)), "lowered already"),
        (lambda: tilewright.load(KERNEL, "reference")(ones(), ones(), ones(), 4), "needs a grid"),
        (lambda: tilewright.load(KERNEL, "reference")[1](ones(), ones(), ones(), n=4), "but got n="),
        (lambda: tilewright.check_passes(["cse"], EXAMPLE), "list of ModulePass instances"),
        (lambda: tilewright.load(None), "not NoneType"),
        (lambda: tilewright.load("tt.func private @f() { tt.return }"), "no public tt.func"),
        (lambda: tilewright.load("tt.func @f() { tt.return } tt.func @g() { tt.return }"), "keep just one"),
        (lambda: tilewright.load("tt.func @f(%t: tensor<4xf32>) { tt.return }"), "a launch cannot pass"),
    ],
)
def test_bad_request(call, reason):
    with pytest.raises(tilewright.Error, match=reason):
        call()


@each_engine
def test_bad_launch_is_refused_before_anything_runs(engine):
    kernel, out = tilewright.load(KERNEL, engine), ones()
    for grid, arguments, reason in [
        (1, [ones(), ones(), out], "takes 4 arguments"),
        (1, [ones(), ones(np.float64), out, 4], r"argument 1 \(y\) of add points to f32, but .* float64"),
        (1, [ones(), [1.0], out, 4], "must be a NumPy array or a torch tensor"),
        (1, [ones(), ones(), out, 4.0], "must be an integer"),
        (1, [ones(), ones(), ones(writeable=False), 4], "read-only"),
        ((), [ones(), ones(), out, 4], "one to three integers"),
        ((1, -1), [ones(), ones(), out, 4], "each size of the grid"),
    ]:
        with pytest.raises(tilewright.LaunchError, match=reason):
            kernel[grid](*arguments)
    kernel[0](ones(), ones(), out, 4)
    assert out.tolist() == [1, 1, 1, 1]
    kernel[1, 1](ones(writeable=False), ones(), out, np.int64(3))
    assert out.tolist() == [2, 2, 2, 1]


@each_engine
def test_torch_tensors(engine):
    torch = pytest.importorskip("torch")
    x = torch.arange(8.0)
    tilewright.load(KERNEL, engine)[1](x, x[4:], x[4:], 4)
    assert x.tolist() == [0, 1, 2, 3, 4, 6, 8, 10]


def through_a_loop(k):
    _, second = k.loop(k.n, [k.c, k.a], lambda _, first, second: [first, second + k.load(first)])
    k.store(second, 1)


def swapped_in_a_while(k):
    first, _ = k.repeat([k.a, k.b], lambda *_: k.n < 0, lambda first, second: [second, first])
    k.store(first, k.load(k.c))


def chosen_by_a_branch(k):
    (chosen,) = k.branch(k.load(k.a) < 0, lambda: [k.b], lambda: [k.c])
    k.atomic("add", chosen, 1)


def by_way_of_an_integer(k):
    k.store((k.b.cast("tt.ptr_to_int", "i64") + 4).cast("tt.int_to_ptr", "*i32"), k.load(k.a))


@pytest.mark.parametrize(
    ("build", "written"),
    [
        (through_a_loop, "a"),
        (swapped_in_a_while, "ab"),
        (chosen_by_a_branch, "bc"),
        (by_way_of_an_integer, "b"),
    ],
)
def test_which_arguments_are_written(build, written):
    k = Sketch(a="*i32", b="*i32", c="*i32", n="i32")
    build(k)
    parameters = tilewright.load(k.text(), "reference").signature.parameters
    assert "".join(parameter.name for parameter in parameters if parameter.written) == written


def test_writes_are_followed_through_calls_and_jumps():
    source = """
    tt.func public @kernel(%a: !tt.ptr<i32>, %b: !tt.ptr<i32>, %early: i1) {
      cf.cond_br %early, ^done(%b : !tt.ptr<i32>), ^copy(%a, %b : !tt.ptr<i32>, !tt.ptr<i32>)
    ^copy(%from: !tt.ptr<i32>, %to: !tt.ptr<i32>):
      tt.call @copy(%from, %to) : (!tt.ptr<i32>, !tt.ptr<i32>) -> ()
      cf.br ^done(%to : !tt.ptr<i32>)
    ^done(%unused: !tt.ptr<i32>):
      tt.return
    }
    tt.func private @copy(%from: !tt.ptr<i32>, %to: !tt.ptr<i32>) {
      %value = tt.load %from : !tt.ptr<i32>
      tt.store %to, %value : !tt.ptr<i32>
      tt.return
    }
    """
    parameters = tilewright.load(source, "reference").signature.parameters
    assert [parameter.written for parameter in parameters] == [False, True, False]
