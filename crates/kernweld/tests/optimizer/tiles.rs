//! A chain of stencils, or several passes of a loop of them, in one launch.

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

/// Each takes a position to one in the box.
const FOLDS: [&str; 3] =
    ["(p + SIZE) % SIZE", "clamp(p, vec3(0), SIZE - 1)", "min(abs(p), max(2 * SIZE - 2 - p, vec3(0)))"];

/// A graph on a box, whose kernels have `at` and `other_at` with one rule for the edges.
fn in_box([w, h, d]: [u32; 3], fold: &str, states: &str) -> Case {
    let mut case = Case::sized(w, h * d).declare(&format!(
        "const SIZE = vec3i({w}, {h}, {d});
            fn index(p: vec3i) -> i32 {{ let q = {fold}; return (q.z * SIZE.y + q.y) * SIZE.x + q.x; }}
            fn at(p: vec3i) -> f32 {{ return src[index(p)]; }}
            fn other_at(p: vec3i) -> f32 {{ return other[index(p)]; }}"
    ));
    case.sizes += &format!("\nrows = {h}\nplanes = {d}");
    states.split(' ').fold(case, |case, name| case.buffer(name, "f32", "len", "state"))
}

/// Launches `work`, which has `p`, `i` and `inside`.
fn on_box(case: Case, work: &str, args: &str) -> Case {
    let body = format!(
        "let p = vec3i(id); let i = (p.z * SIZE.y + p.y) * SIZE.x + p.x;
        let inside = all(((p > vec3(0)) & (p < SIZE - 1)) | (SIZE == vec3(1))); if all(p < SIZE) {{ {work} }}"
    );
    case.launch(Spelling("8, 4, 2", "threads = ['w', 'rows', 'planes']", &body), args)
}

/// A weighted sum of some neighbours, each read by `reader`.
fn neighbours(random: &mut fastrand::Rng, reader: &str, size: [u32; 3]) -> String {
    let taps = (0..random.usize(2..5)).map(|_| {
        let [x, y, z] = size.map(|extent| if extent > 1 { random.i32(-1..=1) } else { 0 });
        format!(" + {:.2} * {reader}(p + vec3({x}, {y}, {z}))", 0.1 + 0.2 * random.f32())
    });
    format!("(0.1 * {reader}(p + vec3(1, 0, 0)){})", taps.collect::<String>())
}

/// The ways that solvers step their fields.
fn solver(kind: usize, size: [u32; 3], random: &mut fastrand::Rng) -> Case {
    let case = in_box(size, FOLDS[random.usize(..FOLDS.len())], "a b").temps("c");
    let ([near, more], keys) =
        ([(); 2].map(|()| neighbours(random, "at", size)), format!("repeat = {}", random.u32(8..20)));
    let mix = format!("dst[i] = {near} - 0.3 * other[i];");
    case.repeat(&keys, |case| match kind % 8 {
        0 => on_box(case, &mix, "src = 'a', other = 'input', dst = 'c'").copy("c", "a"),
        // The edges keep what each buffer had, or what one had, or what the data says.
        1 => on_box(case, &format!("if inside {{ dst[i] = {near}; }}"), "src = 'a', dst = 'b'").node("{ swap = ['a', 'b'] }"),
        2 => on_box(case, &format!("if inside {{ dst[i] = {near}; }}"), "src = 'a', dst = 'c'").copy("c", "a"),
        3 => on_box(case, &format!("if at(p) > 0.1 {{ dst[i] = {near}; }}"), "src = 'a', dst = 'b'").node("{ swap = ['a', 'b'] }"),
        // Three levels in time.
        4 => on_box(case, &mix, "src = 'a', other = 'b', dst = 'c'").copy("a", "b").copy("c", "a"),
        // Two fields that update each other in place.
        5 => {
            let case = on_box(case, &format!("dst[i] += 0.2 * {near};"), "src = 'a', dst = 'b'");
            on_box(case, &format!("if inside {{ dst[i] -= 0.2 * {more}; }}"), "src = 'b', dst = 'a'")
        }
        // Red and black.
        6 => (0..2).fold(case, |case, colour| {
            let work = format!("if inside && (p.x + p.y + p.z) % 2 == {colour} {{ src[i] = 0.4 * (src[i - 1] + src[i + 1]) + other[i]; }}");
            on_box(case, &work, "src = 'a', other = 'input'")
        }),
        // An output that some passes write and none reads.
        _ => {
            let work = format!("let v = {near}; dst[i] = v; if v > 0.2 {{ other[i] = v; }}");
            on_box(case, &work, "src = 'a', dst = 'c', other = 'output'").copy("c", "a")
        }
    })
}

fn rounds(usual: usize) -> std::ops::Range<usize> {
    0..std::env::var("KERNWELD_RANDOM_STENCILS").map_or(usual, |count| count.parse().unwrap())
}

#[test]
fn solvers_keep_their_bits_in_one_two_and_three_dimensions() {
    let mut random = fastrand::Rng::with_seed(3);
    for round in rounds(24) {
        let size = match round / 8 % 3 {
            0 => [random.u32(20..90), random.u32(12..50), 1],
            1 => [random.u32(16..30), random.u32(8..16), random.u32(8..20)],
            _ => [random.u32(20..1500), 1, 1],
        };
        let case = solver(round, size, &mut random);
        assert!(is_tiled(&case), "{round}: {}", case.wgsl);
    }
}

#[test]
fn a_chain_of_stencils_keeps_its_bits_and_no_temporary() {
    let mut random = fastrand::Rng::with_seed(5);
    for round in rounds(6) {
        let size = [random.u32(16..70), random.u32(10..30), if round % 2 == 0 { 1 } else { random.u32(8..14) }];
        let mut case = in_box(size, FOLDS[round % FOLDS.len()], "kept").temps("a b").without(&[Pass::Reader]);
        for (src, other, dst) in
            [("input", "input", "a"), ("a", "input", "kept"), ("kept", "a", "b"), ("b", "a", "output")]
        {
            let [near, more] = ["at", "other_at"].map(|reader| neighbours(&mut random, reader, size));
            case = on_box(
                case,
                &format!("dst[i] = {near} * {more} + 0.5;"),
                &format!("src = '{src}', other = '{other}', dst = '{dst}'"),
            );
        }
        assert!(is_tiled(&case), "{}", case.wgsl);
    }
}

#[test]
fn a_chain_that_stores_what_its_other_tiles_load_gets_a_second_buffer() {
    let case = in_box([40, 30, 1], FOLDS[1], "a").temps("b");
    let case = on_box(case, "dst[i] = at(p + vec3(1, 1, 0));", "src = 'a', dst = 'b'");
    assert!(is_tiled(&on_box(case, "dst[i] += at(p - vec3(2, 0, 0));", "src = 'b', dst = 'a'")));
}

/// Tiles with an interior, and sweeps in several parts.
#[test]
fn solvers_keep_their_bits_on_grids_of_many_tiles() {
    let mut random = fastrand::Rng::with_seed(9);
    let device = ["cuda", "cpu"].into_iter().find(|device| Device::open(device).is_ok()).unwrap_or("reference");
    for round in rounds(if device == "cuda" { 32 } else { 2 }) {
        let size = if round % 2 == 1 {
            [random.u32(190..260), random.u32(100..130), random.u32(40..70)]
        } else {
            [random.u32(600..1100), random.u32(500..700), 1]
        };
        let case = solver(round / 2 + 1, size, &mut random).without(&[Pass::CostModel]);
        assert!(
            results_on(device, &case.graph(), &case.options) == results_on(device, &case.graph(), &literal()),
            "{}",
            case.wgsl
        );
    }
}

#[test]
fn random_stencils_keep_their_bits_with_each_edge_rule() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in rounds(18) {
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
        "dst[i] = at(x + i32(8 * other[i]), y);",
        "dst[i] = at(x + 1, y) + src[0];",
        "if x == 20 && y == 10 { dst[i] = at(3, 3); } else { dst[i] = at(x + 1, y); }",
        "if x == 1 && y == 10 { dst[i] = at(30, 3); } else { dst[i] = at(x + 1, y); }",
        "dst[W * H - 1 - i] = at(x + 1, y);",
    ] {
        let steps = stepped([40, 24], EDGES[0], "12", work).without(&[Pass::CostModel]).agrees().optimization_steps;
        assert!(!steps.iter().any(|step| step.contains("passes of") && step.contains("takes a tile")), "{work}");
    }
}

#[test]
fn inputs_that_alternate_with_the_passes_are_only_read() {
    let case = Case::sized(512, 512).buffer("field", "f32", "len", "state").buffer("odd", "f32", "len", "input");
    let case = case
        .temps("next")
        .declare(&format!("const W = 512i; const H = 512i; fn at(x: i32, y: i32) -> f32 {{ {} }}", EDGES[0]));
    let body = format!("let x = i32(id.x); let y = i32(id.y); let i = y * W + x; {CROSS} dst[i] *= other[i];");
    let case = case.repeat("repeat = 8", |mut case| {
        let there = case
            .kernel(Spelling("8, 8", "threads = ['w', 'h']", &body), "src = 'field', dst = 'next', other = 'input'");
        let back =
            there.replace("src = 'field', dst = 'next', other = 'input'", "src = 'next', dst = 'field', other = 'odd'");
        case.node(&there).node(&back)
    });
    for backend in [Backend::Cuda, Backend::Vulkan] {
        let plan = kernweld::Plan::new(&case.graph(), &backend.typical(), &case.options).unwrap().to_string();
        let mut stores = plan.lines().filter(|line| line.trim_start().starts_with("writes"));
        assert!(stores.all(|line| !line.contains("input") && !line.contains("odd")), "{plan}");
        assert_says(&case.report(backend), &["takes a tile"]);
    }
}
