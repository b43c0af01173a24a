import pytest
from support.corpus import FULL


@pytest.fixture(params=[512, 256, 128] if FULL else [512], ids="{}-bit".format)
def vector_bits(request, monkeypatch):
    """The widest vectors that the native engine may use. With 128 bits, x86 has no FMA and no `f16`."""
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", str(request.param))
