"""Which bytes of a storage belong to a view, against NumPy's own answer."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tilewright.interpreters.triton.memory import View

VIEWS = {
    "whole": lambda x: x,
    "box": lambda x: x[1:3, 2:5, 1:],
    "steps": lambda x: x[::2, ::4, ::3],
    "turned": lambda x: x[:, 1:, :3].transpose(2, 0, 1),
    "reversed": lambda x: x[::-1, 4:1:-2],
    "broadcast": lambda x: np.broadcast_to(x[1, :, 2], (3, 6)),
    "windows": lambda x: sliding_window_view(x[1:, 2, :6], 3, axis=1),
    "diagonal": lambda x: x[0].diagonal(),
    "one element": lambda x: x[1, 1, 1, ...],
    "empty": lambda x: x[:, :0],
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_holds_just_its_elements(name):
    storage = np.arange(4 * 6 * 8, dtype=np.int16)
    array = VIEWS[name](storage.reshape(4, 6, 8))
    view = View(array.ctypes.data, array.shape, array.strides, array.itemsize)
    numbers = np.arange(-9, storage.size + 9)
    assert numbers[view.holds(storage.ctypes.data + 2 * numbers, 2)].tolist() == np.unique(array).tolist()
