"""Random kernels, against Python running the same functions. `KERNWELD_TEST_SEEDS=100:600` runs other seeds."""

import os
import runpy

import numpy as np
import pytest
from random_kernels import ROWS, SLOTS, Writer, arguments

import kernweld as kw


def seeds(default):
    return range(*map(int, os.environ.get("KERNWELD_TEST_SEEDS", default).split(":")))


@pytest.mark.parametrize("seed", seeds("40"))
def test_on_the_reference_device(seed, tmp_path):
    compare(seed, "reference", tmp_path / "generated.py")


# A C compiler takes about a second for each.
@pytest.mark.parametrize("seed", seeds("40:45"))
def test_on_a_device(seed, device, tmp_path):
    compare(seed, device, tmp_path / "generated.py")


def compare(seed, device, path):
    path.write_text(Writer(seed).module())
    module, given = runpy.run_path(str(path)), arguments(seed)
    whole, real = np.zeros((2, ROWS, SLOTS), np.int64), np.zeros((2, ROWS, SLOTS))
    with np.errstate(all="ignore"):
        for i in range(ROWS):
            module["row"](i, whole[0], real[0], *given)
    kw.kernel(module["kernel"], device=device)[ROWS](whole[1], real[1], *given)
    np.testing.assert_array_equal(whole[1], whole[0], err_msg=str(path))
    np.testing.assert_allclose(real[1], real[0], rtol=2e-6, atol=1e-5, err_msg=str(path))
