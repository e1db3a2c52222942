//! The first levels of reductions, inside the tiles that compute their inputs.

use kernweld::Backend;
use kernweld_compiler::compile::Pass;

use crate::{Case, Spelling, assert_says, literal, results_on};

/// A step of diffusion in place, whose rate follows `total`. It also stores its change to `other`, less a margin.
fn diffusing([w, h]: [u32; 2], margin: u32, around: impl Fn(Case, &dyn Fn(Case) -> Case) -> Case) -> Case {
    let mut case = Case::sized(w, h).buffer("total", "f32", "1", "state").temps("next");
    case.buffers += "field = { type = 'f32', shape = ['h', 'w'], role = 'state' }\n";
    case.buffers += &format!("change = {{ type = 'f32', shape = ['h - {0}', 'w - {0}'] }}\n", 2 * margin);
    let case = case.declare(&format!("const M = {margin}u; @group(1) @binding(0) var<storage> total: f32;"));
    let flux = "let i = id.y * w + id.x; if id.x < w && id.y < h { dst[i] = src[id.y * w + (id.x + 1) % w] - src[i]; }";
    let update = "let i = id.y * w + id.x; if id.x < w && id.y < h {
        let step = (src[i] - src[(id.y + h - 1) % h * w + id.x]) / (4 + abs(total)); dst[i] += step;
        if id.x >= M && id.y >= M && id.x < w - M && id.y < h - M { other[(id.y - M) * (w - 2 * M) + id.x - M] = step; } }";
    let step = |case: Case| {
        case.launch(Spelling("8, 8", "threads = ['w', 'h']", flux), "src = 'field', dst = 'next'")
            .launch(Spelling("8, 8", "threads = ['w', 'h']", update), "src = 'next', dst = 'field', other = 'change'")
    };
    case.repeat("repeat = 4", |case| around(case, &step))
}

/// `total` becomes a weighted sum of an array that is so wide and high, by chunks of `len`.
fn reduced(case: Case, array: &str, [w, h]: [u32; 2], len: u32) -> Case {
    let across = w.div_ceil(len);
    let first = format!(
        "if id.x < {across} && id.y < {h} {{ var sum = 0.0; for (var k = 0u; k < {len}; k++) {{
            if {len} * id.x + k < {w} {{ sum += f32(k + 1) * src[id.y * {w} + {len} * id.x + k]; }} }}
            dst[id.y * {across} + id.x] = sum; }}"
    );
    let second =
        "var sum = 0.0; for (var i = 0u; i < arrayLength(&src); i++) { sum = 0.99 * sum + src[i]; } dst[0] = sum;";
    case.buffer("sums", "f32", &(across * h).to_string(), "temp")
        .launch(
            Spelling("8, 8", &format!("threads = [{across}, {h}]"), &first),
            &format!("src = '{array}', dst = 'sums'"),
        )
        .launch(Spelling("1", "threads = [1]", second), "src = 'sums', dst = 'total'")
}

#[test]
fn a_tile_takes_the_chunks_of_what_it_stores() {
    for (size @ [w, h], margin, len) in
        [([72, 40], 0, 8), ([70, 37], 0, 4), ([135, 19], 1, 8), ([90, 20], 5, 4), ([68, 12], 2, 16)]
    {
        let inner = [w - 2 * margin, h - 2 * margin];
        let case = diffusing(size, margin, |case, step| reduced(step(case), "change", inner, len));
        let report = case.only(Pass::Tile).without(&[Pass::CostModel]).agrees();
        assert_says(&report, &["k0 + k1 + k2", "takes a tile"]);
        assert_says(&report, &["allocated nothing", "change"]);
    }
}

#[test]
fn a_reduction_that_opens_a_pass_joins_the_pass_before() {
    let case = diffusing([72, 40], 0, |case, step| step(reduced(case, "field", [72, 40], 8)));
    let mut case = case.only(Pass::Tile).without(&[Pass::CostModel]);
    assert_says(&case.agrees(), &["moved k0 to the end of the pass before"]);
    // The extra one at the end would show.
    case.buffers = case.buffers.replace("['360'], role = 'temp'", "['360'], role = 'output'");
    assert!(!case.agrees().optimization_steps.iter().any(|step| step.contains("moved k0")));
}

#[test]
fn a_gpu_takes_a_library_reduction_as_its_tile_stores() {
    let with = |op: &str, size| {
        let node = format!("{{ name = 'residual', op = '{op}', args = {{ input = 'change', output = 'total' }} }}");
        diffusing(size, 0, |case, step| step(case).node(&node))
    };
    for op in ["sum", "max"] {
        let report = with(op, [4096, 4096]).report(Backend::Cuda);
        assert_says(&report, &["residual: chunks", "takes a tile"]);
        assert_says(&report, &["allocated nothing", "change"]);
    }
    if kernweld::Device::open("vulkan").is_ok() {
        let case = with("max", [644, 420]).only(Pass::Tile).without(&[Pass::CostModel]);
        assert!(results_on("vulkan", &case.graph(), &case.options) == results_on("vulkan", &case.graph(), &literal()));
    }
}

#[test]
fn a_grid_with_ghost_cells_is_not_reduced_by_chunks() {
    let node = "{ name = 'residual', op = 'max', args = { input = 'change', output = 'total' } }";
    let report = diffusing([4098, 4098], 1, |case, step| step(case).node(node)).report(Backend::Cuda);
    assert!(!format!("{report:#}").contains("chunks"), "{report:#}");
}
