import pytest


def pytest_generate_tests(metafunc):
    if "vector_bits" in metafunc.fixturenames:
        widths = [512, 256, 128] if metafunc.config.getoption("--full") else [512]
        metafunc.parametrize("vector_bits", widths, ids="{}-bit".format, indirect=True)


@pytest.fixture
def vector_bits(request, monkeypatch):
    """The widest vectors that the native engine may use. With 128 bits, x86 has no FMA and no `f16`."""
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", str(request.param))
