//! Several passes of a loop in one launch.

use kernweld::{Backend, CompileOptions, Device};
use kernweld_compiler::compile::Pass;

use crate::{Case, Spelling, assert_says, literal, results, results_on};

/// The ways that kernels read the element at `x` and `y`, which may be past an edge.
pub const EDGES: [&str; 6] = [
    "return src[(y + H) % H * W + (x + W) % W];",
    "return src[clamp(y, 0, H - 1) * W + clamp(x, 0, W - 1)];",
    "if x < 0 || y < 0 || x >= W || y >= H { return 0.25; } return src[y * W + x];",
    "return src[min(abs(y), max(2 * H - 2 - y, 0)) * W + min(abs(x), 2 * W - 2 - x)];",
    "return src[y * W + x];",
    "var i = x; if i < 0 { i += W; } if i >= W { i -= W; } return src[clamp(y, 0, H - 1) * W + i];",
];

/// `steps` passes of `work`, which has `x`, `y`, `i` and `at`, from `field` to `next` and back by a copy.
fn stepped([w, h]: [u32; 2], edge: &str, steps: &str, work: &str) -> Case {
    let case = Case::sized(w, h).buffer("field", "f32", "len", "state").temps("next");
    let case = case.declare(&format!("const W = {w}i; const H = {h}i; fn at(x: i32, y: i32) -> f32 {{ {edge} }}"));
    let body = format!("let x = i32(id.x); let y = i32(id.y); let i = y * W + x; if x < W && y < H {{ {work} }}");
    case.repeat(&format!("repeat = '{steps}'"), |case| {
        case.launch(Spelling("8, 8", "threads = ['w', 'h']", &body), "src = 'field', dst = 'next', other = 'input'")
            .copy("next", "field")
    })
}

const CROSS: &str = "dst[i] = 0.5 * at(x, y) + 0.125 * (at(x - 1, y) + at(x + 1, y) + at(x, y - 1) + at(x, y + 1));";

fn is_tiled(case: &Case) -> bool {
    case.clone()
        .without(&[Pass::CostModel])
        .agrees()
        .optimization_steps
        .iter()
        .any(|step| step.contains("takes a tile"))
}

#[test]
fn random_stencils_keep_their_bits_with_each_edge_rule() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..std::env::var("KERNWELD_RANDOM_STENCILS").map_or(18, |count| count.parse().unwrap()) {
        let size = [random.u32(16..90), if round % 7 == 6 { 1 } else { random.u32(16..60) }];
        let taps = (0..random.usize(2..6)).map(|_| {
            let (x, y) = (random.i32(-2..=1), if size[1] == 1 { 0 } else { random.i32(-1..=1) });
            format!("{:.2} * at(x + {x}, y + {y})", 0.1 + 0.3 * random.f32())
        });
        let sum = taps.collect::<Vec<_>>().join(" + ");
        let work = match random.u32(..4) {
            0 => format!("dst[i] = at(x + 1, y) - ({sum}) * other[i] + f32(x - y) / 64;"),
            1 => format!(
                "if x == 0 || (H > 1 && y == H - 1) {{ dst[i] = 1; }} else {{ dst[i] = at(x + 1, y) - ({sum}); }}"
            ),
            2 => format!("var v = at(x + 1, y); if other[i] > 0 {{ v = {sum}; }} dst[i] = v;"),
            _ => format!("dst[i] = 0.1 * at(x + 1, y) + {sum};"),
        };
        let case = stepped(size, EDGES[round % EDGES.len()], &random.u32(4..24).to_string(), &work);
        assert!(is_tiled(&case), "{}", case.wgsl);
    }
}

#[test]
fn a_gpu_takes_large_tiles_through_a_whole_loop() {
    for edge in EDGES {
        let case = stepped([2048, 1000], edge, "40", CROSS);
        let report = case.report(Backend::Cuda);
        assert_says(&report, &["tile of 64 x 64"]);
        assert_eq!(report.final_node_count, 1);
    }
}

/// Whole numbers leave a driver no liberties.
#[test]
fn each_gpu_agrees_on_tiles_with_an_interior() {
    let work = "dst[i] = f32((i32(8 * at(x - 1, y)) - i32(at(x + 1, y + 1)) + i32(at(x, y - 1))) & 63);";
    for device in ["vulkan", "cuda", "metal", "dx12"].into_iter().filter(|device| Device::open(device).is_ok()) {
        for (edge, width) in [(0, 1024), (1, 1024), (2, 1021)] {
            let case = stepped([width, 700], EDGES[edge], "9", work);
            assert_says(&case.report(Device::open(device).unwrap().info().backend), &["takes a tile"]);
            assert!(
                results_on(device, &case.graph(), &CompileOptions::default())
                    == results_on("cpu", &case.graph(), &literal()),
                "{}",
                case.wgsl
            );
        }
    }
}

#[test]
fn fields_may_have_channels_and_the_count_may_be_a_param() {
    let mut case =
        Case::sized(40, 21).buffer("field", "f32", "2 * len", "state").buffer("next", "f32", "2 * len", "state");
    case.params = "steps = 23".into();
    let body = "if id.x < w && id.y < h { let i = id.y * w + id.x; let j = id.y * w + (id.x + 1) % w; let k = max(id.y, 1) * w - w + id.x;
        dst[2 * i] = 0.5 * (src[2 * j] + src[2 * k + 1]); dst[2 * i + 1] = src[2 * i] - src[2 * j + 1]; }";
    let case = case.repeat("repeat = 'steps'", |case| {
        case.launch(Spelling("8, 8", "threads = ['w', 'h']", body), "src = 'field', dst = 'next'")
            .node("{ swap = ['field', 'next'] }")
    });
    assert!(is_tiled(&case));
    for steps in [0, 1, 2, 3, 17, 18] {
        let case = Case { params: format!("steps = {steps}"), ..case.clone() }.without(&[Pass::CostModel]);
        assert!(results(&case.graph(), &case.options) == results(&case.graph(), &literal()), "{steps}");
    }
}

#[test]
fn what_is_no_stencil_goes_pass_by_pass() {
    for work in [
        "dst[i] = at(x + 9, y) + at(x, y);",
        "dst[i] = at(W - 1 - x, y);",
        "dst[i] = at(x + i32(other[i] > 0), y);",
        "dst[i] = at(x + 1, y) + src[0];",
        "if x == 20 && y == 10 { dst[i] = at(3, 3); } else { dst[i] = at(x + 1, y); }",
        "if x == 1 && y == 10 { dst[i] = at(30, 3); } else { dst[i] = at(x + 1, y); }",
        "if x > 0 { dst[i] = at(x + 1, y); }",
    ] {
        assert!(!is_tiled(&stepped([40, 24], EDGES[0], "12", work)), "{work}");
    }
}
