use kernweld::Backend;
use kernweld_compiler::compile::Pass;

use crate::{Case, ELEMENTWISE, Spelling, assert_says, results_on};

pub const TREE: &str = "
var<workgroup> scratch: array<f32, 64>;
fn total(lane: u32, value: f32) -> f32 {
    scratch[lane] = value;
    workgroupBarrier();
    for (var stride = 32u; stride > 0u; stride /= 2u) {
        if (lane < stride) { scratch[lane] += scratch[lane + stride]; }
        workgroupBarrier();
    }
    return scratch[0];
}";

/// The ways that the first stage of a sum shares out its `n` elements: a grid, and the code that adds to `sum`.
const VISITS: [(&str, &str); 7] = [
    ("4", "for (var i = id.x; i < n; i += ids.groups.x * 64u) { sum += src[i]; }"),
    ("4", "var i = ids.group.x * 64u + ids.local.x; while (i < arrayLength(&src)) { sum += src[i]; i += 256u; }"),
    ("1", "for (var i = ids.local.x; i < n; i += 64u) { sum = max(sum, src[i] * src[i]); }"),
    (
        "'(n + 127) / 128'",
        "let i = ids.group.x * 128u + ids.local.x; if (i < n) { sum = src[i]; } if (i + 64u < n) { sum += src[i + 64u]; }",
    ),
    ("'(n + 255) / 256'", "for (var k = 0u; k < 4u; k++) { let i = id.x * 4u + k; if (i < n) { sum += src[i]; } }"),
    (
        "'(n + 2559) / 2560'",
        "for (var k = 0u; k < 40u; k++) { let i = ids.group.x * 2560u + k * 64u + ids.local.x; if (i < n) { sum += src[i]; } }",
    ),
    ("'(n + 63) / 64'", "sum = src[id.x];"),
];

pub fn case() -> Case {
    Case::new().declare(TREE).buffer("partials", "f32", "64", "output").buffer("field", "f32", "len", "state")
}

pub fn sum(case: Case, (groups, visit): (&str, &str), from: &str, to: &str) -> Case {
    let body = format!(
        "var sum = 0.0; {visit} let all = total(ids.local.x, sum); if (ids.local.x == 0u) {{ dst[ids.group.x] = all; }}"
    );
    case.launch(Spelling("64", &format!("groups = [{groups}]"), &body), &format!("src = '{from}', dst = '{to}'"))
}

/// An update in place, which no reader could compute for itself.
pub fn update(case: Case, spelling: Spelling<'_>) -> Case {
    case.spelled(spelling, "dst[i] = 0.5 * dst[i] + src[i];", "src = 'input', dst = 'field'")
}

#[test]
fn an_update_moves_into_a_sum_however_that_visits_its_elements() {
    for visit in VISITS {
        assert_says(
            &sum(update(case().only(Pass::Visitor), ELEMENTWISE[0]), visit, "field", "partials")
                .without(&[Pass::CostModel])
                .takes(1),
            &["visits each element exactly once"],
        );
    }
}

#[test]
fn an_update_moves_in_from_every_spelling() {
    for spelling in ELEMENTWISE {
        sum(update(case().only(Pass::Visitor), spelling), VISITS[0], "field", "partials").takes(1);
    }
}

#[test]
fn it_moves_in_with_a_param_length_and_inside_a_loop() {
    let step = |case| sum(update(case, ELEMENTWISE[0]), VISITS[0], "field", "partials");
    step(case().with_param_length().only(Pass::Visitor)).takes(1);
    // Without the barrier, only the last iteration would sum.
    case().repeat("repeat = 3", |case| step(case).node("{ barrier = true }")).takes(1);
}

/// The CPU takes the passes of a long grid-stride loop in another order than a short one's.
#[test]
fn a_long_grid_stride_sum_keeps_its_bits_on_the_cpu() {
    let leaves_early = "for (var i = id.x; i < n; i += 1280u) { sum += src[i]; if (sum > 9.0) { break; } }";
    for base in [Case::sized(523, 503), Case::new().with_param_length()] {
        for visit in [VISITS[0].1, leaves_early] {
            let case = base
                .clone()
                .declare(TREE)
                .buffer("partials", "f32", "64", "output")
                .buffer("field", "f32", "len", "state");
            let case = sum(update(case, ELEMENTWISE[0]), ("20", visit), "field", "partials");
            let [compiled, interpreted] =
                ["cpu", "reference"].map(|device| results_on(device, &case.graph(), &case.options));
            assert!(compiled == interpreted, "{visit}");
        }
    }
}

#[test]
fn a_sum_that_skips_or_repeats_an_element_is_refused() {
    let wrong = [
        ("4", "for (var i = id.x; i < n; i += 128u) { sum += src[i]; }"),
        ("4", "for (var i = id.x; i < n; i += 512u) { sum += src[i]; }"),
        ("4", "for (var i = id.x; i < n - 1u; i += 256u) { sum += src[i]; }"),
        ("4", "for (var i = id.x + 1u; i < n; i += 256u) { sum += src[i]; }"),
        ("4", "for (var i = ids.local.x; i < n; i += 64u) { sum += src[i]; }"),
        ("4", "for (var i = id.x; i < n; i += 256u) { sum += src[i] * src[i + 1u]; }"),
        ("4", "for (var i = id.x; i < n; i += 256u) { if (sum < 1.0) { sum += src[i]; } }"),
        ("4", "for (var i = id.x; i < n; i += 256u) { sum += src[i]; if (sum > 1.0) { break; } }"),
        ("4", "sum = src[id.x];"),
    ];
    for visit in wrong {
        sum(update(case().only(Pass::Visitor).without(&[Pass::CostModel]), ELEMENTWISE[0]), visit, "field", "partials")
            .takes(2);
    }
}

#[test]
fn the_tail_of_a_reduction_is_one_launch() {
    let scalar = |work| Spelling("1", "threads = [1]", work);
    let case = Case::new()
        .declare(TREE)
        .buffer("partials", "f32", "4", "temp")
        .buffer("whole", "f32", "1", "temp")
        .buffer("norm", "f32", "1", "state");
    let case = sum(case.temps("t").map("src[i] * src[i]", "src = 'input', dst = 't'"), VISITS[0], "t", "partials");
    sum(case, ("1", "sum = src[id.x];"), "partials", "whole")
        .launch(scalar("dst[0] = sqrt(dst[0]);"), "dst = 'whole'")
        .launch(scalar("dst[0] = max(dst[0], src[0]);"), "src = 'whole', dst = 'norm'")
        .takes(2);
}

/// Each row's sum, by a workgroup for each row.
fn row_sums(case: Case) -> Case {
    let visit = "for (var x = ids.local.x; x < w; x += 64u) { sum += src[ids.group.x * w + x]; }";
    sum(case.declare(TREE).buffer("rows", "f32", "h", "temp"), ("'h'", visit), "input", "rows")
}

#[test]
fn a_row_reduction_and_what_follows_it_share_their_workgroups() {
    let args = "src = 'input', other = 'rows', dst = 'output'";
    for spelling in ELEMENTWISE {
        row_sums(Case::new()).spelled(spelling, "dst[i] = src[i] / other[u32(i) / w];", args).takes(1);
    }
    let by_rows = "for (var x = ids.local.x; x < w; x += 64u) { dst[ids.group.x * w + x] = subgroupMax(src[x]) - other[ids.group.x]; }";
    let report = row_sums(Case::new())
        .launch(Spelling("64", "groups = ['h']", by_rows), args)
        .only(Pass::SameWorkgroup)
        .takes(1);
    assert_says(&report, &["each workgroup uses only its own results"]);
}

#[test]
fn rows_need_not_divide_the_threads_evenly() {
    for row in ["i / (w + 1u)", "i / (w - 1u)"] {
        row_sums(Case::new())
            .map(&format!("src[i] - other[{row}]"), "src = 'input', other = 'rows', dst = 'output'")
            .takes(1);
    }
}

#[test]
fn another_row_s_sum_is_refused() {
    for row in ["i / w + 1u", "i % h", "0", "(i + 1u) / w"] {
        row_sums(Case::new())
            .map(&format!("src[i] / other[{row}]"), "src = 'input', other = 'rows', dst = 'output'")
            .takes(2);
    }
}

#[test]
fn the_cost_model_does_not_hand_a_large_launch_to_one_workgroup() {
    let case = Case::sized(2048, 2048).declare(TREE).buffer("whole", "f32", "1", "temp");
    let case = sum(case, ("1", "sum = src[id.x];"), "input", "whole")
        .map("src[i] / other[0]", "src = 'input', other = 'whole', dst = 'output'");
    for backend in [Backend::Cpu, Backend::Cuda] {
        assert_says(&case.report(backend), &["did not fuse k0 with k1", "cost model"]);
    }
}

/// The first launch has all the elements, and the sum stops at a param.
#[test]
fn the_elements_past_a_sum_s_param_length_are_still_updated() {
    for (visit, launches) in [(VISITS[0].1, 1), ("if (id.x < n) { sum = src[id.x]; }", 2)] {
        let body = format!(
            "var sum = 0.0; {visit} let all = total(ids.local.x, sum); if (ids.local.x == 0u) {{ dst[ids.group.x] = all; }}"
        );
        for n in [0, 1000, 2590, 3000] {
            let mut case = Case::new().with_param_length().declare(TREE).buffer("sums", "f32", "4", "state");
            case.params = format!("n = {n}");
            case.launch(
                Spelling("64", "threads = ['len']", "dst[id.x] = 1.5 * src[id.x];"),
                "src = 'input', dst = 'output'",
            )
            .launch(Spelling("64", "groups = [4]", &body), "src = 'output', dst = 'sums'")
            .only(Pass::Visitor)
            .without(&[Pass::CostModel])
            .takes(launches);
        }
    }
}

#[test]
fn the_cpu_does_not_copy_a_producer_into_every_access_of_an_unrolled_visitor() {
    let launches = |passes: u32| {
        let sum = format!(
            "var sum = 0.0; for (var k = 0u; k < {passes}u; k++) {{ sum += src[{passes}u * id.x + k]; }} dst[id.x] = sum;"
        );
        let polynomial =
            (1..32).fold("src[i]".to_owned(), |inner, term| format!("({inner}) * src[i] + {term}.0 * f32(i)"));
        let case =
            Case::sized(64, passes).buffer("t", "f32", "len", "output").map(&polynomial, "src = 'input', dst = 't'");
        let case = case.launch(Spelling("64", "threads = [64]", &sum), "src = 't', dst = 'output'");
        let case = case.only(Pass::Visitor).without(&[Pass::CostModel]);
        [Backend::Cpu, Backend::Cuda].map(|backend| case.report(backend).final_node_count)
    };
    assert_eq!((launches(4), launches(30)), ([1, 1], [2, 1]));
}
