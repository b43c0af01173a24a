"""The back end stays out of the way of `import triton`, and of a GPU."""

from types import SimpleNamespace

import pytest

import tilewright

triton = pytest.importorskip("triton")


@pytest.fixture
def is_active():
    return triton.backends.backends["cpu"].driver.is_active


@pytest.fixture
def gpu(monkeypatch):
    driver = SimpleNamespace(is_active=lambda: True)
    monkeypatch.setitem(triton.backends.backends, "nvidia", SimpleNamespace(driver=driver))


def test_importing_triton_imports_nothing_heavy(python):
    [modules] = python("import triton; print(*sys.modules)")
    assert "tilewright.triton_backend.driver" in modules
    heavy = {"xdsl", "llvmlite", "ml_dtypes", "typer", "tilewright.runtime.arguments"}
    assert not heavy & set(modules.split())


def test_active_without_a_gpu(is_active):
    assert is_active()
    assert triton.runtime.driver.active.get_current_target().backend == "cpu"


def test_not_active_beside_a_gpu(is_active, gpu):
    assert not is_active()


def test_active_beside_a_gpu_when_asked_for(is_active, gpu, monkeypatch):
    monkeypatch.setenv("TRITON_DEFAULT_BACKEND", "cpu")
    monkeypatch.setattr(triton, "__version__", "3.7.0")
    assert is_active()
    # This release would fail on finding two active drivers.
    monkeypatch.setattr(triton, "__version__", "3.6.0")
    with pytest.warns(UserWarning, match="set_active"):
        assert not is_active()


@pytest.mark.parametrize("version", ["3.5.1", "3.10.0+git1234", "4.0.0"])
def test_an_unsupported_release_is_refused_at_the_launch(monkeypatch, version):
    @triton.jit
    def kernel():
        pass

    monkeypatch.setattr(triton, "__version__", version)
    with pytest.raises(tilewright.Error, match=r"supports Triton 3\.6 to 3\.9, not [34]"):
        kernel[(1,)]()
