//! Chains of stencils, and several passes of a loop, that take turns row by row on the CPU.

use kernweld::Backend;
use kernweld_compiler::compile::Pass;

use crate::tiles::EDGES;
use crate::{Case, Spelling, assert_says, literal, results, results_on};

const BANDS: &str = "takes a band";
const WINDOWS: &str = "keeps only the last rows";

fn grid([w, h]: [u32; 2], edge: &str) -> Case {
    let case = Case::sized(w, h).buffer("field", "f32", "len", "state").temps("a b c");
    case.declare(&format!("const W = {w}i; const H = {h}i; fn at(x: i32, y: i32) -> f32 {{ {edge} }}"))
}

impl Case {
    /// `work` has `x`, `y`, `i` and `at`.
    fn stencil(self, work: &str, args: &str) -> Case {
        let body = format!("let x = i32(id.x); let y = i32(id.y); let i = y * W + x; if x < W && y < H {{ {work} }}");
        self.launch(Spelling("8, 8", "threads = ['w', 'h']", &body), args)
    }

    fn in_bands_at_any_cost(self) -> Case {
        self.without(&[Pass::CostModel, Pass::Reader, Pass::Tile, Pass::SideBySide])
    }

    #[track_caller]
    fn says(&self, words: &str) -> bool {
        self.agrees().optimization_steps.iter().any(|step| step.contains(words))
    }

    #[track_caller]
    pub fn agrees_on_cpu(&self) {
        let graph = self.graph();
        assert!(results_on("cpu", &graph, &self.options) == results(&graph, &literal()), "{}", self.wgsl);
    }
}

fn random_stencil(random: &mut fastrand::Rng) -> String {
    let taps = (0..random.usize(1..5)).map(|_| {
        format!("{:.2} * at(x + {}, y + {})", 0.1 + 0.2 * random.f32(), random.i32(-2..=1), random.i32(-2..=2))
    });
    let sum = taps.collect::<Vec<_>>().join(" + ");
    match random.u32(..3) {
        0 => format!("if x == 0 || y == H - 1 {{ dst[i] = 1; }} else {{ dst[i] = at(x, y + 1) - ({sum}); }}"),
        1 => format!("var v = at(x + 1, y - 1); if v > 0 {{ v = {sum}; }} dst[i] = v + f32(x - y) / 64;"),
        _ => format!("dst[i] = 0.1 * at(x, y - 1) + {sum};"),
    }
}

fn rounds() -> usize {
    std::env::var("KERNWELD_RANDOM_STENCILS").map_or(12, |count| count.parse().unwrap())
}

#[test]
fn random_chains_keep_their_bits_with_each_edge_rule() {
    let mut random = fastrand::Rng::with_seed(3);
    for round in 0..rounds() {
        let case = grid([random.u32(8..90), random.u32(24..70)], EDGES[round % EDGES.len()]);
        let [first, second, third] = [(); 3].map(|()| random_stencil(&mut random));
        let case = case
            .stencil(&first, "src = 'input', dst = 'a'")
            .stencil(&second, "src = 'a', dst = 'b'")
            .stencil(&format!("{third} dst[i] += other[i];"), "src = 'b', other = 'a', dst = 'output'")
            .in_bands_at_any_cost();
        assert!(case.says(WINDOWS), "{}", case.wgsl);
        if round % 5 == 0 {
            case.agrees_on_cpu();
        }
    }
}

#[test]
fn random_loops_keep_their_bits_with_each_edge_rule() {
    let mut random = fastrand::Rng::with_seed(4);
    for round in 0..rounds() {
        let case = grid([random.u32(8..90), random.u32(24..120)], EDGES[round % EDGES.len()]);
        let ([first, second], is_staged) = ([(); 2].map(|()| random_stencil(&mut random)), random.bool());
        let case = case.repeat(&format!("repeat = {}", random.u32(2..14)), |case| {
            let case = case.stencil(&first, "src = 'field', dst = 'a'");
            if is_staged { case.stencil(&second, "src = 'a', dst = 'field'") } else { case.copy("a", "field") }
        });
        let case = case.in_bands_at_any_cost();
        assert!(case.says(BANDS), "{}", case.wgsl);
        if round % 5 == 0 {
            case.agrees_on_cpu();
        }
    }
}

#[test]
fn fields_may_be_updated_in_place_and_in_part() {
    let interior =
        |work: &str| format!("if id.x < w - 2 && id.y < h - 2 {{ let i = (id.y + 1) * w + id.x + 1; {work} }}");
    let [electric, magnetic] = [
        interior("dst[i] += 0.25 * (src[i] - src[i - w] - src[i - 1]);"),
        interior("dst[i] -= 0.25 * (src[i + w] + src[i + 1] - src[i]);"),
    ];
    let mut case = grid([37, 61], EDGES[0]).repeat("repeat = 'steps'", |case| {
        case.launch(Spelling("8, 8", "threads = ['w - 2', 'h - 2']", &electric), "src = 'field', dst = 'output'")
            .launch(Spelling("8, 8", "threads = ['w - 2', 'h - 2']", &magnetic), "src = 'output', dst = 'field'")
    });
    // The param's default chooses the passes, unless it is too small to say anything.
    for (steps, passes) in [(0, 4), (1, 4), (4, 4), (11, 11), (19, 16)] {
        case.params = format!("steps = {steps}");
        assert!(case.clone().in_bands_at_any_cost().says(&format!("fused {passes} passes")), "{steps}");
    }
}

#[test]
fn a_row_may_be_a_plane_or_part_of_a_line_and_have_channels() {
    let planes = "if id.x < 8 && id.y < 5 && id.z < h { let i = (id.z * 5 + id.y) * 8 + id.x;
        dst[i] = 0.3 * (src[i - min(id.x, 1)] + src[(id.z * 5 + (id.y + 1) % 5) * 8 + id.x] + src[i % 40 + (id.z + h - 1) % h * 40]); }";
    let line = "if id.x < n { let x = id.x % w; let y = id.x / w; dst[id.x] = src[(y + 1) % h * w + x] - 0.5 * src[max(y, 1) * w - w + x]; }";
    let channels =
        "if id.x < w / 2 && id.y < h { let i = id.y * w + 2 * id.x; let j = min(id.y + 1, h - 1) * w + 2 * id.x;
        dst[i] = src[j + 1] - src[i]; dst[i + 1] = 0.5 * src[j]; }";
    for spelling in [
        Spelling("4, 4, 4", "threads = [8, 5, 'h']", planes),
        Spelling("64", "threads = ['n']", line),
        Spelling("8, 8", "threads = ['w / 2', 'h']", channels),
    ] {
        let case = grid([40, 43], EDGES[0]).in_bands_at_any_cost();
        let chain =
            case.clone().launch(spelling, "src = 'input', dst = 'a'").launch(spelling, "src = 'a', dst = 'output'");
        assert!(chain.says(WINDOWS), "{}", chain.wgsl);
        let passes =
            case.repeat("repeat = 6", |case| case.launch(spelling, "src = 'field', dst = 'a'").copy("a", "field"));
        assert!(passes.says("fused 6 passes"), "{}", passes.wgsl);
    }
}

#[test]
fn a_buffer_that_is_needed_whole_gets_no_window() {
    const BLUR: &str = "dst[i] = at(x, y - 1) + 0.5 * at(x + 1, y + 1);";
    let case = grid([20, 40], EDGES[1]).only(Pass::Bands).in_bands_at_any_cost();
    let then_blur = |work: &str, between: &str| {
        let case = case.clone().stencil(work, &format!("src = 'input', dst = '{between}'"));
        case.stencil(BLUR, &format!("src = '{between}', dst = 'output'"))
    };
    for case in [then_blur(BLUR, "field"), then_blur("if y != 7 { dst[i] = at(x, y + 1); }", "a")] {
        assert!(case.says(BANDS) && !case.says(WINDOWS), "{}", case.wgsl);
    }
}

#[test]
fn what_reaches_far_goes_launch_by_launch() {
    for work in [
        "dst[i] = at(x, H - 1 - y);",
        "dst[i] = at(x, y + 30);",
        "dst[i] = at(x, y + 1) + src[0];",
        "dst[i] = at(x, y + i32(40 * at(x, y)));",
        "if y == 1 { dst[i] = at(x, 40); } else { dst[i] = at(x, y + 1); }",
        "if y == 30 { dst[i] = at(x, 3); } else { dst[i] = at(x, y + 1); }",
    ] {
        let case = grid([20, 80], EDGES[1])
            .repeat("repeat = 6", |case| case.stencil(work, "src = 'field', dst = 'a'").copy("a", "field"));
        assert!(!case.in_bands_at_any_cost().says(BANDS), "{work}");
    }
}

#[test]
fn only_a_loop_that_misses_the_cache_is_taken_in_bands() {
    let report = |size| {
        let work = "dst[i] = at(x, y - 1) + at(x, y + 1) + at(x - 1, y);";
        let case = grid(size, EDGES[0]);
        case.repeat("repeat = 16", |case| case.stencil(work, "src = 'field', dst = 'a'").copy("a", "field"))
            .report(Backend::Cpu)
    };
    assert_says(&report([4000, 3000]), &["fused 16 passes", BANDS]);
    assert!(report([300, 300]).optimization_steps.iter().all(|step| !step.contains(BANDS)));
}

#[test]
fn the_cpu_keeps_each_thread_s_own_values_through_loops_that_a_workgroup_shares_out() {
    let stencil = "var v = src[i]; if i % w > 0 { v -= src[i - 1]; } if i / w + 1 < h { v += src[i + w]; }";
    let passes = |work: &str| format!("for (var i = id.x; i < n; i += ids.groups.x * 64) {{ {stencil} {work} }}");
    for work in [
        passes("sum = 0.5 * sum + v; most = max(most, i); dst[i] = v;"),
        passes("sum += v * f32(ids.local.x); dst[i] = sum;"),
        "for (var i = ids.local.x; i < w; i += 64) { row[i] = src[ids.group.x * w + min(i + 1, w - 1)]; }
        workgroupBarrier(); sum = row[w - 1 - ids.local.x];"
            .into(),
    ] {
        let body = format!(
            "var sum = f32(id.x); var most = 0u; {work} workgroupBarrier();
            row[ids.local.x] = sum + f32(most); workgroupBarrier(); other[id.x] = row[63 - ids.local.x];"
        );
        let case = grid([101, 37], EDGES[0]).declare("var<workgroup> row: array<f32, 101>;");
        case.launch(Spelling("64", "groups = [5]", &body), "src = 'input', dst = 'output', other = 'field'")
            .agrees_on_cpu();
    }
}
