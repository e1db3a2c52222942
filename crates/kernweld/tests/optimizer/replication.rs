//! Small launches that each workgroup of their reader runs again.

use kernweld::Backend;
use kernweld_compiler::compile::Pass;

use super::{Case, Spelling, assert_says};

const RAN: &str = "in each workgroup of";

/// Four partial sums, and a launch of one workgroup that makes `total` of them and then does `rest`.
fn summed(rest: &str) -> Case {
    let tree = "part[ids.local.x] = sum; workgroupBarrier();
        for (var s = 32u; s > 0u; s /= 2u) {
            if (ids.local.x < s) { part[ids.local.x] += part[ids.local.x + s]; }
            workgroupBarrier();
        }";
    let partial = format!(
        "var sum = 0.0; for (var i = id.x; i < n; i += 256u) {{ sum += src[i]; }}
        {tree} if (ids.local.x == 0u) {{ dst[ids.group.x] = part[0]; }}"
    );
    let last = format!("var sum = src[id.x]; {tree} if (id.x == 0u) {{ dst[0] = part[0]; {rest} }}");
    let args = if rest.is_empty() {
        "src = 'partials', dst = 'total'"
    } else {
        "src = 'partials', dst = 'total', other = 'kept'"
    };
    Case::sized(300, 200)
        .declare("var<workgroup> part: array<f32, 64>;")
        .buffer("partials", "f32", "4", "temp")
        .buffer("total", "f32", "1", "temp")
        .buffer("kept", "f32", "2", "state")
        .launch(Spelling("64", "groups = [4]", &partial), "src = 'input', dst = 'partials'")
        .launch(Spelling("64", "groups = [1]", &last), args)
}

/// The CPU starts a launch too quickly for the cost model to choose this there.
#[track_caller]
fn assert_replicates(case: &Case) {
    let on_cuda = case.report(Backend::Cuda);
    assert_says(&on_cuda, &["ran", RAN]);
    assert_eq!(on_cuda.final_node_count, 2, "{on_cuda:#}");
    assert_says(&case.clone().only(Pass::Replicate).without(&[Pass::CostModel]).agrees(), &["ran", RAN]);
}

#[test]
fn a_reader_finishes_the_sum_itself() {
    assert_replicates(&summed("").map("src[i] / other[0]", "src = 'input', other = 'total', dst = 'output'"));
}

#[test]
fn replicas_read_a_snapshot_of_what_they_update() {
    let case = summed("other[1] += part[0]; dst[0] *= other[1];");
    for factor in ["total", "kept[1..2]"] {
        let case = case.clone().map("src[i] / other[0]", &format!("src = 'input', other = '{factor}', dst = 'output'"));
        assert_replicates(&case);
    }
}

#[test]
fn a_reader_that_stores_to_the_same_buffer_stays_apart() {
    // Without its test of the data, the reader's store would make the producer's a dead one.
    let body = "if (id.x < n) { dst[id.x] = src[0]; } if (id.x == 99u && src[0] != 0.0) { other[1] = 2.0; }";
    let reader = Spelling("64", "threads = ['n']", body);
    let case = summed("other[1] = part[0];").launch(reader, "src = 'total', other = 'kept', dst = 'output'");
    let report = case.only(Pass::Replicate).without(&[Pass::CostModel]).agrees();
    assert!(!report.optimization_steps.iter().any(|step| step.contains(RAN)), "{report:#}");
}
