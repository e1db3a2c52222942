"""The programs that have a `kernels.py` beside their WGSL agree with their references."""

import inspect
import runpy
from pathlib import Path

import numpy as np
import pytest

import kernweld as kw

tomllib = pytest.importorskip("tomllib")
PORTS = sorted(Path(__file__).parents[2].glob("[be]*/*/kernels.py"))


@pytest.mark.parametrize("port", PORTS, ids=lambda port: port.parent.name)
def test_port_agrees_with_its_reference(port, device):
    reference = runpy.run_path(str(port.with_name("reference.py")))
    sizes, run = reference["SIZES"]["small"], runpy.run_path(str(port))["run"]
    inputs = reference["inputs"](sizes, 0)
    wide = {name: array.astype(float) if array.dtype.kind == "f" else array for name, array in inputs.items()}
    arrays = {name: kw.asarray(array, device=device) for name, array in inputs.items()}
    named = arrays | sizes | tomllib.loads(port.with_name("graph.toml").read_text()).get("params", {})

    results = run(**{name: named[name] for name in inspect.signature(run).parameters}) or arrays

    for name, expected in reference["compute"](np, wide, sizes).items():
        assert np.linalg.norm(results[name].numpy() - expected) < reference["TOLERANCE"] * np.linalg.norm(expected)
