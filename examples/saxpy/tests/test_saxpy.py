from array import array

import pytest
from saxpy import saxpy


@pytest.mark.parametrize("count", [0, 3, 1000])
def test_adds_a_multiple(count):
    x, y = array("f", range(count)), array("f", [1] * count)
    saxpy(2, x, y)
    assert list(y) == [2 * index + 1 for index in range(count)]


def test_refuses_other_lengths():
    with pytest.raises(ValueError, match="same length"):
        saxpy(2, array("f", [1]), array("f", [1, 2]))
