//! Kernels with workgroups, fused when lengths are params.

use kernweld::Backend;
use kernweld_compiler::compile::Pass;

use crate::reductions::TREE;
use crate::{Case, ELEMENTWISE, Spelling, assert_says, literal, results, results_on};

/// `w`, `h` and `n`: a full buffer, less, nothing, `n` on either side of `w * h`, and past the end.
const LENGTHS: [[u32; 3]; 9] = [
    [70, 37, 2590],
    [33, 20, 660],
    [0, 0, 0],
    [0, 5, 30],
    [70, 0, 200],
    [70, 37, 0],
    [200, 3, 901],
    [1, 30, 17],
    [80, 40, 3200],
];

/// Those of `w`, `h` and `n` that are named are params, and the others keep the full size.
fn cases(params: &str) -> impl Iterator<Item = Case> {
    LENGTHS.into_iter().map(move |lengths| {
        let mut case = Case { sizes: "len = 2590\n".into(), ..Case::default() };
        for ((name, length), full) in ['w', 'h', 'n'].into_iter().zip(lengths).zip(LENGTHS[0]) {
            let (table, value) =
                if params.contains(name) { (&mut case.params, length) } else { (&mut case.sizes, full) };
            *table += &format!("{name} = {value}\n");
        }
        let case = case.declare(TREE).buffer("input", "f32", "len", "input");
        case.buffer("field", "f32", "len", "state").buffer("second", "f32", "len", "state")
    })
}

fn row_sums(case: Case, from: &str, role: &str) -> Case {
    let body = "var sum = f32(ids.groups.x);
                for (var x = ids.local.x; x < w; x += 64u) { sum += src[ids.group.x * w + x]; }
                let all = total(ids.local.x, sum); if (ids.local.x == 0u) { dst[ids.group.x] = all; }";
    case.buffer("rows", "f32", "37", role)
        .launch(Spelling("64", "groups = ['h']", body), &format!("src = '{from}', dst = 'rows'"))
}

const BY_NUMBER: Spelling<'static> = Spelling("64", "threads = ['n']", "let i = id.x; let y = i / w; if (i < n) { @ }");
const BY_ROW: Spelling<'static> =
    Spelling("8, 8", "threads = ['w', 'h']", "if (id.x < w && id.y < h) { let y = id.y; let i = y * w + id.x; @ }");

#[test]
fn a_row_reduction_and_what_follows_it_share_their_workgroups() {
    for (params, spelling) in
        [("n", BY_NUMBER), ("hn", BY_NUMBER), ("whn", BY_NUMBER), ("w", BY_ROW), ("h", BY_ROW), ("wh", BY_ROW)]
    {
        for case in cases(params) {
            for from in ["input", "field"] {
                let args = format!("src = '{from}', other = 'rows', dst = 'field'");
                let case =
                    row_sums(case.clone(), from, "state").spelled(spelling, "dst[i] = src[i] - other[y];", &args);
                // Nothing keeps `w * h` from wrapping, and then two workgroups would have the same cells.
                if from == "field" && params.ends_with("hn") {
                    case.takes(2);
                } else {
                    assert_says(&case.takes(1), &["each workgroup uses only its own results"]);
                }
            }
        }
    }
}

#[test]
fn the_zeroing_of_the_sums_joins_them_and_the_cpu_agrees() {
    for case in cases("whn") {
        let args = "src = 'input', other = 'rows', dst = 'field'";
        let case = row_sums(case, "input", "temp").spelled(BY_NUMBER, "dst[i] = src[i] - other[y];", args);
        case.takes(1);
        assert!(results_on("cpu", &case.graph(), &case.options) == results(&case.graph(), &case.options));
    }
}

#[test]
fn a_free_kernel_may_come_first() {
    for case in cases("n").chain(cases("wh")) {
        let spelling = if case.params.contains('n') { ELEMENTWISE[0] } else { BY_ROW };
        let case = case.spelled(spelling, "dst[i] = 0.5 * dst[i] + src[i];", "src = 'input', dst = 'field'");
        row_sums(case, "field", "state").takes(1);
    }
}

#[test]
fn a_sum_for_each_block_and_what_follows_it_share_their_workgroups() {
    let blocks = "let all = total(ids.local.x, src[id.x]); if (ids.local.x == 0u) { dst[ids.group.x] = all; }";
    for case in cases("n") {
        case.launch(Spelling("64", "threads = ['n']", blocks), "src = 'field', dst = 'second'")
            .map("dst[i] - other[i / 64u]", "other = 'second', dst = 'field'")
            .takes(1);
    }
}

#[test]
fn another_row_s_sum_or_cells_are_refused() {
    let works = ["dst[i] = other[y + 1u];", "dst[i] = other[i % w];", "dst[i] = other[0];", "dst[i + 1u] = other[y];"];
    for work in works {
        for case in cases("whn") {
            let case = row_sums(case, "field", "state").spelled(BY_NUMBER, work, "other = 'rows', dst = 'field'");
            case.without(&[Pass::CostModel]).takes(2);
        }
    }
    let overlapping =
        "var sum = 0.0; for (var x = ids.local.x; x < w + 1u; x += 64u) { sum += src[ids.group.x * w + x]; }
                       let all = total(ids.local.x, sum); if (ids.local.x == 0u) { dst[ids.group.x] = all; }";
    for case in cases("whn").chain(cases("hn")) {
        case.launch(Spelling("64", "groups = ['h']", overlapping), "src = 'field', dst = 'second'")
            .spelled(BY_NUMBER, "dst[i] -= other[y];", "other = 'second', dst = 'field'")
            .without(&[Pass::CostModel])
            .takes(2);
    }
}

#[test]
fn the_cost_model_does_not_hand_a_large_buffer_to_one_workgroup() {
    let whole = "let all = total(ids.local.x, src[id.x]); if (ids.local.x == 0u) { dst[0] = all; }";
    let case = Case::sized(2048, 2048).with_param_length().declare(TREE).buffer("whole", "f32", "1", "temp");
    let case = case
        .buffer("field", "f32", "len", "state")
        .launch(Spelling("64", "groups = [1]", whole), "src = 'input', dst = 'whole'")
        .map("src[i] / other[0]", "src = 'input', other = 'whole', dst = 'field'");
    for backend in [Backend::Cpu, Backend::Cuda] {
        assert_says(&case.report(backend), &["did not fuse k0 with k1", "cost model"]);
    }
}

const REVERSE: &str = "scratch[ids.local.x] = dst[(id.y * ids.groups.x) * 64u + id.x]; workgroupBarrier();
    dst[(id.y * ids.groups.x) * 64u + id.x] = scratch[63u - ids.local.x] + f32(ids.groups.x + ids.group.x + ids.group.y);";

#[test]
fn kernels_with_workgroups_go_side_by_side() {
    for case in cases("whn") {
        let case = case
            .buffer("third", "f32", "300", "state")
            .launch(Spelling("64", "threads = ['n']", REVERSE), "dst = 'field'")
            .launch(Spelling("64", "threads = ['w']", REVERSE), "dst = 'second'")
            .launch(Spelling("64", "groups = [3]", REVERSE), "dst = 'third'");
        assert_says(&case.takes(1), &["side by side"]);
        assert!(results_on("cpu", &case.graph(), &case.options) == results(&case.graph(), &case.options));
    }
}

#[test]
fn no_length_is_too_large_to_go_side_by_side() {
    let updates = |n: u32, spelling: Spelling<'_>| {
        let case = Case { sizes: "len = 2560".into(), params: format!("n = {n}"), ..Case::default() }.declare(TREE);
        ["a", "b", "c", "d"].iter().fold(case, |case, name| {
            case.buffer(name, "f32", "len", "state").spelled(spelling, "dst[i] += 1.0;", &format!("dst = '{name}'"))
        })
    };
    let grouped = Spelling("64", "threads = ['n']", "dst[id.x] = total(ids.local.x, dst[id.x]);");
    for spelling in [ELEMENTWISE[0], grouped] {
        let [huge, full] = [1_100_000_000, 2560].map(|n| updates(n, spelling));
        assert_eq!(huge.report(Backend::Reference).final_node_count, 1);
        assert!(results(&huge.graph(), &huge.options) == results(&full.graph(), &literal()));
    }
    // Any of a scatter's threads may store, and nothing bounds the workgroups of a plane.
    let scatter = Spelling("64", "threads = ['n']", "let i = id.x * 7u % 2560u; if (id.x < n) { @ }");
    updates(100, scatter).only(Pass::SideBySide).takes(4);
    updates(3, Spelling("64", "groups = ['n', 'n']", REVERSE)).takes(4);
}

/// A param that is 0 lets the others be huge with nothing to run.
#[test]
fn a_fusion_that_is_only_tried_limits_no_param() {
    let mut case = cases("whn").next().unwrap();
    case.params = "w = 70000\nh = 70000\nn = 0".into();
    let case = case.spelled(BY_NUMBER, "dst[i] += 1.0;", "dst = 'field'");
    let case = case.repeat("repeat = 'n'", |case| {
        case.launch(Spelling("64", "groups = ['w', 'h']", REVERSE), "dst = 'second'").map("1.0", "dst = 'second'")
    });
    case.agrees();
}

#[test]
fn dependent_or_large_ones_do_not() {
    let pair = |case: Case, [first, second]: [&str; 2]| {
        case.launch(Spelling("64", "threads = ['n']", REVERSE), &format!("dst = '{first}'"))
            .launch(Spelling("64", "threads = ['w']", REVERSE), &format!("dst = '{second}'"))
    };
    for case in cases("wn") {
        pair(case.clone(), ["field", "field"]).takes(2);
        let large = case.buffer("a", "f32", "50000000", "state").buffer("b", "f32", "50000000", "state");
        for backend in [Backend::Cpu, Backend::Cuda] {
            assert_eq!(pair(large.clone(), ["a", "b"]).report(backend).final_node_count, 2);
        }
    }
}
