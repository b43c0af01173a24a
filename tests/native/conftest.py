import pytest


@pytest.fixture(params=["512", "256"])
def each_width(request, monkeypatch):
    """The widest vectors that this CPU has, and none wider than AVX2's."""
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", request.param)
