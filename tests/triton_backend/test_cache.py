"""The disk cache, and launches from several processes and threads."""

import json

import numpy as np
import pytest

from tilewright import pointer

triton = pytest.importorskip("triton")

LAUNCH = """
import numpy as np
from tilewright import pointer
from vector_add import add

def launch(block=64):
    x = pointer(np.arange(100_000, dtype=np.float32))
    out = np.zeros_like(x)
    kernel = add[(len(x) // block + 1,)](x, x, out, len(x), BLOCK=block)
    assert (out == 2 * x).all()
    return kernel
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def launch_afresh(n=100, **options):
    """As a new process would: Triton has nothing of the kernel in memory."""
    from vector_add import add

    x = pointer(np.arange(n, dtype=np.float32))
    out = np.zeros_like(x)
    triton.jit(add.fn)[(triton.cdiv(n, 64),)](x, x, out, n, BLOCK=64, **options)
    np.testing.assert_array_equal(out, 2 * x)


def test_processes_fill_the_cache_at_once_and_a_hit_imports_no_xdsl(python, cache):
    script = LAUNCH + "assert 'linalg' in list(launch().asm); print('xdsl' in sys.modules)"
    script += "; assert 'ml_dtypes' not in sys.modules"
    assert "True" in python(script, processes=3)
    assert python(script) == ["False"]


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [flip_a_bit, lambda data: data[: len(data) // 2], lambda data: b"\xff[]", lambda data: b"[]", None],
)
def test_a_damaged_or_missing_file_is_a_miss(cache, damage):
    launch_afresh()
    files = {path: path.read_bytes() for path in cache.rglob("*") if path.is_file()}
    assert {".native", ".json", ".ttir"} <= {path.suffix for path in files}
    for victim in files:
        for path, data in files.items():
            path.write_bytes(data)
        if damage:
            victim.write_bytes(damage(files[victim]))
        else:
            victim.unlink()
        launch_afresh()


def test_an_entry_of_another_target_needs_no_digest(cache):
    from triton.runtime.cache import FileCacheManager, get_cache_manager

    launch_afresh()
    checked = get_cache_manager("00")
    stock = FileCacheManager(checked.key)
    group = {"k.cubin": stock.put(b"code", "k.cubin"), "k.json": stock.put(json.dumps({}), "k.json")}
    stock.put_group("k.json", group)
    assert checked.get_group("k.json") == group


def test_gpu_options_share_machine_code_and_blockify_does_not(cache):
    launch_afresh(num_warps=2)
    launch_afresh(num_warps=8, num_stages=2)
    assert len(list(cache.rglob("*.native"))) == 1
    launch_afresh(auto_blockify_size=2)
    assert len(list(cache.rglob("*.native"))) == 2


@pytest.mark.parametrize(("name", "value"), [("VERSION", "0.0.0"), ("host_key", lambda: "another CPU")])
def test_the_key_covers_the_version_and_the_cpu(cache, monkeypatch, name, value):
    launch_afresh()
    monkeypatch.setattr(f"tilewright.triton_backend.cache.{name}", value)
    launch_afresh()
    assert len(list(cache.rglob("*.native"))) == 2


@pytest.mark.slow
def test_threads_compile_and_launch_at_once(python, cache):
    # In a process of its own: before Python 3.11.8, Triton's `ast.parse` fails if it collects an
    # earlier test's garbage and a finalizer lets another thread parse.
    script = LAUNCH + (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "print(len(list(ThreadPoolExecutor(4).map(launch, [64, 64, 128, 256] * 10))))\n"
    )
    assert python(script, TILEWRIGHT_NUM_THREADS="2") == ["40"]


def test_a_forked_child_launches_and_compiles(python, cache):
    script = LAUNCH + (
        "import os\n"
        "launch()\n"
        "if (child := os.fork()) == 0:\n"
        "    launch(), launch(128), os._exit(0)\n"
        "launch()\n"
        "print(os.waitpid(child, 0)[1])\n"
    )
    assert python(script, TILEWRIGHT_NUM_THREADS="2") == ["0"]


def test_a_fork_waits_for_the_front_end_in_another_thread(python, cache):
    script = LAUNCH + (
        "import os, signal, threading, time, triton\n"
        "inside = threading.Event()\n"
        "def hold_a_lock(**_):\n"
        "    if not inside.is_set():\n"
        "        with add._hash_lock:\n"
        "            inside.set(), time.sleep(0.3)\n"
        "triton.knobs.runtime.jit_cache_hook = hold_a_lock\n"
        "threading.Thread(target=launch).start()\n"
        "inside.wait()\n"
        "if (child := os.fork()) == 0:\n"
        "    signal.alarm(50), launch(128), os._exit(0)\n"
        "print(os.waitpid(child, 0)[1])\n"
    )
    assert python(script) == ["0"]
