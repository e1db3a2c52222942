//! Atomic updates that each workgroup combines first.

use kernweld::Backend;

use super::{Case, Spelling, assert_says};

const COMBINES: &str = "combines its updates of bins first";

/// Runs `work` for each element `i`, whose `key` is below 16.
fn updating(work: &str) -> Case {
    let body = format!("let i = id.x; if (i >= n) {{ return; }} let key = u32((src[i] + 0.3) * 15.9); {work}");
    let mut case = Case::sized(100, 90).buffer("bins", "u32", "5000", "state");
    case.params = "row = 3".into();
    case.declare("@group(0) @binding(7) var<storage, read_write> bins: array<atomic<u32>>;")
        .declare("@group(0) @binding(8) var<uniform> row: u32;")
        .launch(Spelling("64", "threads = ['n']", &body), "src = 'input'")
}

#[track_caller]
fn assert_combines(work: &str, expected: bool) {
    let case = updating(work);
    for report in [case.agrees(), case.report(Backend::Cuda), case.report(Backend::Metal)] {
        assert_eq!(report.optimization_steps.iter().any(|step| step.contains(COMBINES)), expected, "{work}");
    }
}

#[test]
fn each_operation_is_combined() {
    for op in ["Add", "Min", "Max", "And", "Or", "Xor"] {
        assert_combines(&format!("atomic{op}(&bins[key % 16u], i + 900u);"), true);
    }
}

#[test]
fn a_table_may_be_a_row_that_a_param_picks() {
    assert_combines("atomicAdd(&bins[row * 16u + key % 16u], 1u);", true);
}

#[test]
fn neighbouring_cells_may_have_operations_of_their_own() {
    let case = updating("atomicMin(&bins[0], i); atomicMax(&bins[1], i * key); atomicAdd(&bins[2], key);");
    assert_says(&case.agrees(), &[COMBINES]);
}

#[test]
fn cells_that_the_kernel_looks_at_are_left_alone() {
    assert_combines("if (atomicAdd(&bins[0], 1u) == 1u << 30u) { atomicStore(&bins[4999], 1u); }", false);
    assert_combines("atomicAdd(&bins[key % 16u], min(atomicLoad(&bins[3]), 1u));", false);
}

#[test]
fn updates_that_seldom_meet_are_left_alone() {
    assert_combines("atomicAdd(&bins[i / 2u], key);", false);
}

#[test]
fn a_workgroup_may_wait_for_the_one_before_it() {
    let wait = "if (ids.local.x == 0u) {
        while (ids.group.x > 0u && atomicLoad(&bins[99u + ids.group.x]) != 7u) {}
        atomicStore(&bins[100u + ids.group.x], 7u);
    }";
    let case = updating(&format!("atomicAdd(&bins[key % 16u], 1u); {wait}"));
    for backend in [Backend::Cpu, Backend::Cuda] {
        let report = case.report(backend);
        assert!(!report.optimization_steps.iter().any(|step| step.contains(COMBINES)), "{report:#}");
    }
}

#[test]
fn a_threads_own_float_sum_keeps_its_rounding() {
    let body = "if (id.x < 8u) { for (var k = 0u; k < 4096u; k++) { atomicAdd(&sums[id.x], src[k]); } }";
    Case::sized(100, 90)
        .buffer("sums", "f32", "8", "state")
        .declare("@group(0) @binding(7) var<storage, read_write> sums: array<atomic<f32>>;")
        .launch(Spelling("64", "threads = [8]", body), "src = 'input'")
        .agrees();
}
