//! What a band takes besides plain stencils, and why it refuses the rest.

use kernweld::{Backend, OptimizationReport};
use kernweld_compiler::compile::Pass;

use crate::{Case, Spelling, assert_says};

const PLACE: &str = "let i = id.y * w + id.x; if id.x < w && id.y < h";
const FOLDS: &str = "reuses a few rows of each temporary";

/// Checks the bits of bands at any cost, on a grid that is tall enough to fold. Both that plan and the CPU's for a
/// large grid have to say each of some things. It gives the second.
#[track_caller]
fn banded(program: impl Fn(Case) -> Case, decisions: &[&[&str]]) -> OptimizationReport {
    let small =
        program(Case::sized(41, 401)).without(&[Pass::CostModel, Pass::Reader, Pass::Tile, Pass::SameWorkgroup]);
    small.agrees_on_cpu();
    let reports = [small.agrees(), program(Case::sized(2049, 4097)).report(Backend::Cpu)];
    reports.iter().for_each(|report| decisions.iter().for_each(|words| assert_says(report, words)));
    reports[1].clone()
}

#[test]
fn the_temporary_of_a_loop_is_folded_between_the_seams() {
    let report = banded(
        |case| {
            case.arrays(&["u state h w", "t temp h w"])
                .repeat("repeat = 4", |case| case.jacobi("u", "t").jacobi("t", "u"))
        },
        &[&["fused 4 passes", FOLDS]],
    );
    assert_eq!(report.final_node_count, 1, "{report:#}");
}

#[test]
fn a_temporary_that_the_next_pass_reads_is_not_folded() {
    let case = Case::sized(2049, 4097).arrays(&["u state h w", "t temp h w"]);
    let report = case.repeat("repeat = 64", |case| case.jacobi("t", "u").jacobi("u", "t")).report(Backend::Cpu);
    assert_says(&report, &["passes of k0 + k1", "takes a band"]);
    assert!(report.optimization_steps.iter().all(|step| !step.contains(FOLDS)), "{report:#}");
}

#[test]
fn a_band_goes_on_through_restriction_and_prolongation() {
    let restrict = "if id.x <= w / 2 && id.y <= h / 2 { let column = 2 * id.x;
        dst[id.y * (w / 2 + 1) + id.x] = src[(max(2 * id.y, 1) - 1) * w + column] + src[min(2 * id.y + 1, h - 1) * w + column]; }";
    let prolong = format!(
        "{PLACE} {{ let pitch = w / 2 + 1; dst[i] += src[id.y / 2 * pitch + id.x / 2] + src[(id.y + 1) / 2 * pitch + id.x / 2]; }}"
    );
    let program = |case: Case| {
        let case = case.arrays(&["u state h w", "r temp h w", "coarse temp h/2+1 w/2+1"]).without(&[Pass::Reader]);
        case.repeat("repeat = 2", |case| {
            case.jacobi("u", "r").over("'w / 2 + 1', 'h / 2 + 1'", restrict, "src = 'r', dst = 'coarse'").over(
                "'w', 'h'",
                &prolong,
                "src = 'coarse', dst = 'u'",
            )
        })
    };
    banded(program, &[&["2 passes of k0 + k1 + k2", FOLDS], &["ran k1 at one row in 2", "its grid is coarser"]]);
}

#[test]
fn a_tall_stencil_does_four_rows_at_once() {
    let sum = |tap: &str| {
        format!("{PLACE} {{ var sum = 0.0; for (var k = -8; k <= 8; k++) {{ sum += src[{tap}]; }} dst[i] = sum; }}")
    };
    let across = sum("id.y * w + u32(clamp(i32(id.x) + k, 0, i32(w) - 1))");
    let down = sum("u32(clamp(i32(id.y) + k, 0, i32(h) - 1)) * w + id.x");
    let program = |case: Case| {
        case.temps("t").over("'w', 'h'", &across, "src = 'input', dst = 't'").over(
            "'w', 'h'",
            &down,
            "src = 't', dst = 'output'",
        )
    };
    banded(|case| program(case).without(&[Pass::Reader]), &[&["ran k1 at one row in 4", "rows at once"]]);
}

#[test]
fn sources_and_receivers_follow_the_counter() {
    for count in ["4", "7", "steps"] {
        let program = |mut case: Case| {
            case.params = "steps = 7".into();
            let case = case.arrays(&["u state h w", "v state h w", "record output 8"]);
            case.repeat(&format!("repeat = '{count}', counter = 't'"), |case| {
                case.jacobi("u", "v")
                    .jacobi("v", "u")
                    .over("1", "if id.x == 0 { dst[h / 2 * w + 5] += f32(t); }", "dst = 'u'")
                    .over("1", "if id.x == 0 { dst[t] = src[h / 3 * w + 7]; }", "src = 'u', dst = 'record'")
            })
        };
        banded(program, &[&["passes of k0 + k1 + k2 + k3", "takes a band"]]);
    }
}

#[test]
fn fluxes_on_staggered_grids_share_their_loads() {
    let across = "if id.x < w - 1 && id.y < h { let i = id.y * w + id.x; dst[i - id.y] = src[i + 1] - src[i]; }";
    let down =
        "if id.x < w - 2 && id.y < h - 1 { let i = id.y * w + id.x; dst[i - 2 * id.y] = src[i + w + 1] - src[i + 1]; }";
    let update = "if inside(id) { let i = id.y * w + id.x;
        dst[i] += 0.1 * (src[i - id.y] - src[i - id.y - 1] + other[i - 2 * id.y - 1] - other[i - 2 * id.y - w + 1]); }";
    let program = |case: Case| {
        case.arrays(&["u state h w", "f temp h w-1", "g temp h-1 w-2"]).repeat("repeat = 2", |case| {
            case.over("'w - 1', 'h'", across, "src = 'u', dst = 'f'")
                .over("'w - 2', 'h - 1'", down, "src = 'u', dst = 'g'")
                .over("'w', 'h'", update, "src = 'f', other = 'g', dst = 'u'")
        })
    };
    banded(program, &[&["fused k0 + k1: they read the same rows"], &["passes of k0 + k1 + k2", FOLDS]]);
}

#[test]
fn planes_may_have_lines_of_unequal_lengths() {
    let step = |[from, to]: [u32; 2]| {
        format!(
            "if id.x < 40 && id.y < 3 && id.z > 0 && id.z < h {{ let i = (id.z * 3 + id.y) * {from} + id.x;
            dst[(id.z * 3 + id.y) * {to} + id.x] += 0.5 * (src[i] - src[i - 3 * {from}]); }}"
        )
    };
    let case = Case::sized(8, 70).arrays(&["e state h 3 41", "b state h 3 40"]).repeat("repeat = 3", |case| {
        case.launch(Spelling("8", "threads = [40, 3, 'h']", &step([41, 40])), "src = 'e', dst = 'b'")
            .launch(Spelling("8", "threads = [40, 3, 'h']", &step([40, 41])), "src = 'b', dst = 'e'")
    });
    let case = case.only(Pass::Bands).without(&[Pass::CostModel]);
    assert_says(&case.agrees(), &["fused 3 passes", "takes a band"]);
    case.agrees_on_cpu();
}

#[test]
fn the_cpu_upsamples_and_sweeps_red_and_black_with_the_same_bits() {
    for work in [
        "dst[i] = src[id.y * w + id.x / 2] - src[id.y * w + (id.x + 1) / 2] + src[id.y + (id.x + 3) / 4];",
        "dst[i] = src[i32(id.y * w) + 20 + (i32(id.x) - 37) / 2] + src[id.x / 3] + src[min(id.x / 2 + 1, w / 2)];",
        "if id.x > 0 && (id.x + id.y) % 2 == 0 { other[i] += other[i - 1]; }",
    ] {
        let case = Case::sized(1500, 3).buffer("u", "f32", "len", "state");
        let work = format!("{PLACE} {{ dst[i] = src[i] + other[i]; {work} }}");
        case.over("'w', 'h'", &work, "src = 'input', dst = 'output', other = 'u'").agrees_on_cpu();
    }
}

#[test]
fn each_refusal_has_its_reason() {
    let says = |size: u32, keys: &str, second: &str, reason: &str| {
        let case = Case::sized(size, size).arrays(&["u state h w", "v state h w"]).buffer("done", "u32", "1", "state");
        let case = case.declare("@group(0) @binding(8) var<storage, read_write> total: atomic<u32>;");
        let args =
            if second.contains("total") { "src = 'v', dst = 'u', total = 'done'" } else { "src = 'v', dst = 'u'" };
        let case =
            case.repeat(keys, |case| case.jacobi("u", "v").over("'w', 'h'", &format!("{PLACE} {{ {second} }}"), args));
        assert_says(&case.report(Backend::Cpu), &["did not take several passes", reason]);
    };
    let near = "dst[i] = src[max(i, w) - w];";
    says(4096, "repeat = 8", "dst[i] = src[id.x * w + id.y];", "k1 stays within 16 rows of its own in `v`");
    says(4096, "repeat = 8", &format!("{near} atomicAdd(&total, 1);"), "k1 uses an atomic");
    says(4096, "repeat = 8, until = 'done'", near, "its `until` is tested after each pass");
    says(300, "repeat = 8", near, "stay in the cache anyway");

    let case = Case::sized(4096, 4096).arrays(&["u state h w", "v state h w"]).jacobi("u", "v");
    let case = case.over("'w', 'h'", &format!("{PLACE} {{ dst[i] = src[id.x * w + id.y]; }}"), "src = 'v', dst = 'u'");
    assert_says(&case.report(Backend::Cpu), &["kept k1 apart from k0", "no band takes both", "within 16 rows"]);
}
