"""WGSL and graph files, from Python."""

from pathlib import Path

import numpy as np
import pytest

import kernweld as kw

ROOT = Path(__file__).parents[2]
SCALE = """
struct Line { gain: f32, offset: f32 }
override STEP: u32 = 1;
@group(0) @binding(0) var<storage, read> src: array<f32>;
@group(0) @binding(1) var<storage, read_write> dst: array<f32>;
@group(0) @binding(2) var<uniform> line: Line;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arrayLength(&dst) { dst[id.x] = line.gain * src[id.x * STEP] + line.offset; }
}
"""
GRAPH = """
sizes = { n = 2, steps = 1 }
params = { gain = 2.0 }

[buffers]
x = { type = "f32", shape = ["n"], role = "input" }
total = { type = "f32", shape = ["n"], role = "state" }
y = { type = "f32", shape = ["n"], role = "output" }

[[nodes]]
repeat = "steps"
body = [{ kernel = "add.wgsl:main", threads = ["n"] }]

[[nodes]]
copy = "total"
to = "y"
"""
ADD = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> total: array<f32>;
@group(0) @binding(2) var<uniform> gain: f32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arrayLength(&x) { total[id.x] += gain * x[id.x]; }
}
"""


def ramp(count=4):
    return np.arange(1, count + 1, dtype=np.float32)


@pytest.fixture
def graph(tmp_path):
    (tmp_path / "add.wgsl").write_text(ADD)
    (tmp_path / "graph.toml").write_text(GRAPH)
    return tmp_path / "graph.toml"


def test_wgsl_fuses_with_python(device):
    @kw.kernel
    def square(x, y):
        y[kw.index()] = x[kw.index()] ** 2

    @kw.jit(device=device)
    def function(x, gain):
        scaled, y = kw.empty_like(x), kw.empty_like(x)
        kw.wgsl(SCALE).main[x.shape](src=x, dst=scaled, line={"gain": gain, "offset": 1.0})
        square[x.shape](scaled, y)
        return y

    (x := ramp(128)).flags.writeable = False
    np.testing.assert_array_equal(function(x, 2.0), (2 * x + 1) ** 2)
    assert function.explain(x, 2.0).launches == 1


def test_wgsl_takes_views_and_overrides():
    (x := ramp(8)).flags.writeable = False
    y, line = np.zeros(4, "f4"), {"gain": 1.0, "offset": 0.5}
    kw.wgsl(SCALE).main[2](src=x[::-1], dst=y[::2], line=line, STEP=3)
    assert y.tolist() == [8.5, 0, 5.5, 0]
    with pytest.raises(kw.InputError, match="read-only"):
        kw.wgsl(SCALE).main[2](src=y, dst=x[::2], line=line)


def test_wgsl_may_read_what_it_overlaps():
    x = ramp(8)
    kw.wgsl(SCALE).main[7](src=x[:-1], dst=x[1:], line={"gain": 1.0, "offset": 0.0})
    assert x.tolist() == [1, 1, 2, 3, 4, 5, 6, 7]


def test_wgsl_in_a_loop_takes_its_counter_and_a_rebound_array():
    @kw.jit(device="reference")
    def function(x):
        for step in kw.repeat(3):
            y = kw.empty_like(x)
            kw.wgsl(SCALE).main[4](src=x, dst=y, line={"gain": 2.0, "offset": step})
            x = y
        return x

    assert function(ramp()).tolist() == [12, 20, 28, 36]


def test_a_fault_in_wgsl_shows_its_line():
    with pytest.raises(kw.InputError, match=r"faulty\.wgsl:10"):
        kw.wgsl(SCALE.replace("line.gain", "line.grain"), "faulty.wgsl").main[4](src=ramp(), dst=ramp())


def test_a_graph_file_is_a_function(graph, device):
    run, total = kw.load(graph, device=device), np.ones(8, "f4")
    assert run(x=ramp(), total=total[::2], gain=0.5, steps=4)["y"].tolist() == [3, 5, 7, 9]
    assert total.tolist() == [3, 1, 5, 1, 7, 1, 9, 1]
    assert [run(x=ramp(3))["y"].tolist() for _ in range(2)] == [[2, 4, 6], [4, 8, 12]]


def test_a_graph_file_runs_inside_a_function(graph):
    run = kw.load(graph)
    function = kw.jit(lambda x: run(x=x + 1, total=kw.zeros_like(x))["y"].sum(), device="reference")
    assert function(ramp()) == function(ramp()) == 28


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"x": ramp(), "gian": 1.0},
        {"x": ramp(), "total": ramp(3)},
        {"x": ramp(), "total": np.zeros(4)},
        {"x": ramp(), "total": np.zeros(4, "i4")},
    ],
)
def test_wrong_arguments_of_a_graph_file(graph, given):
    with pytest.raises(kw.InputError):
        kw.load(graph, device="reference")(**given)


def test_an_example_runs_on_arrays_of_any_size():
    u, v = np.ones((6, 9), "f4"), np.zeros((6, 9), "f4")
    u[2, 3] = 0
    kw.load(ROOT / "examples/gray-scott/graph.toml", device="reference")(u=u, v=v, steps=1, feed=0.0)
    assert u.sum() == pytest.approx(53) and 0 < u[2, 3] < u[2, 4] < 1


@pytest.mark.parametrize(("speed", "cell"), [("f32", "f4"), ("u32", "u1")])
def test_a_buffer_of_structs_takes_records_or_their_cells(tmp_path, speed, cell):
    (tmp_path / "graph.toml").write_text(
        'sizes = { n = 1 }\nnodes = [{ kernel = "move.wgsl:main", threads = ["n"] }]\n'
        'buffers.bodies = { type = "move.wgsl:Body", shape = ["n"], role = "state" }'
    )
    (tmp_path / "move.wgsl").write_text(
        """
        struct Body { at: f32, speed: f32 }
        @group(0) @binding(0) var<storage, read_write> bodies: array<Body>;
        @compute @workgroup_size(1)
        fn main(@builtin(global_invocation_id) id: vec3<u32>) { bodies[id.x].at += f32(bodies[id.x].speed); }
        """.replace("speed: f32", f"speed: {speed}")
    )
    run = kw.load(tmp_path / "graph.toml", device="reference")
    bodies = np.array([(0, 1), (5, 2)], [("at", "f4"), ("speed", f"{speed[0]}4")])
    run(bodies=bodies)
    run(bodies=bodies.view(cell).reshape(2, -1))
    kw.wgsl((tmp_path / "move.wgsl").read_text()).main[2](bodies=bodies)
    assert bodies["at"].tolist() == [3, 11]
