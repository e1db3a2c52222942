"""Random kernels, against Python running the same functions. `KERNWELD_TEST_SEEDS=100:600` runs other seeds."""

import os
import runpy

import numpy as np
import pytest
from random_kernels import ROWS, SLOTS, Writer, arguments

import kernweld as kw

SEEDS = range(*map(int, os.environ.get("KERNWELD_TEST_SEEDS", "40").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_kernel_means_what_python_means(seed, device, tmp_path):
    path = tmp_path / "generated.py"
    path.write_text(Writer(seed).module())
    module, given = runpy.run_path(str(path)), arguments(seed)
    whole, real = np.zeros((2, ROWS, SLOTS), np.int64), np.zeros((2, ROWS, SLOTS))
    with np.errstate(all="ignore"):
        for i in range(ROWS):
            module["row"](i, whole[0], real[0], *given)
    kw.kernel(module["kernel"], device=device)[ROWS](whole[1], real[1], *given)
    np.testing.assert_array_equal(whole[1], whole[0], err_msg=str(path))
    np.testing.assert_allclose(real[1], real[0], rtol=2e-6, atol=1e-5, err_msg=str(path))
