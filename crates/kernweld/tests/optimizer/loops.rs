//! Kernels whose threads loop: loads that go ahead, rows that stay in registers, and loops that are jammed.

use kernweld::{Backend, Language, Plan};
use kernweld_compiler::compile::Pass;

use super::{Case, Spelling, assert_says, literal, results_on};

const BATCHES: &str = "loads a batch at a time";

/// A thread for each of `lines`, which runs `work` on the cell `i` for each `k` that `head` counts.
fn recurrence(lines: &str, index: &str, head: &str, work: &str) -> Case {
    let body = format!("if (id.x >= {lines}) {{ return; }} var x = 0.5; {head} {{ let i = {index}; {work} }}");
    let grid = format!("threads = ['{lines}']");
    Case::sized(128, 70).launch(Spelling("32", &grid, &body), "src = 'input', dst = 'output'")
}

fn along_rows(head: &str, work: &str) -> Case {
    recurrence("h", "id.x * w + u32(k)", head, work)
}

fn cuda_source(case: &Case) -> String {
    let plan = Plan::new(&case.graph(), &Backend::Cuda.typical(), &case.options).unwrap();
    plan.emit(Language::Cuda).unwrap()
}

#[test]
fn a_recurrence_loads_ahead_in_either_direction() {
    let heads =
        ["for (var k = 0u; k < w; k++)", "for (var k = i32(w) - 1; k >= 0; k--)", "for (var k = 3u; k <= w - 2u; k++)"];
    for head in heads {
        let case = along_rows(head, "x = src[i] - 0.25 * x; dst[i] = x;");
        assert_says(&case.takes(if head.contains("3u") { 2 } else { 1 }), &[BATCHES]);
        assert_says(&case.report(Backend::Cuda), &[BATCHES]);
    }
}

#[test]
fn rows_are_read_wide_on_a_gpu_and_transposed_on_the_cpu() {
    let case = along_rows("for (var k = 0u; k < w; k++)", "x = src[i] - 0.25 * x; dst[i] = x;");
    assert!(cuda_source(&case).contains("make_uint4"));
    let plan = Plan::new(&case.graph(), &Backend::Cpu.typical(), &case.options).unwrap();
    assert!(plan.emit(Language::C).unwrap().contains("store_records((u32 *)m"));
    assert!(results_on("cpu", &case.graph(), &case.options) == results_on("reference", &case.graph(), &literal()));
}

#[test]
fn a_load_stays_behind_a_store_that_it_may_see() {
    for behind in [1, 7, 40] {
        let work = format!("dst[i] = src[i] + dst[i] + 0.5 * dst[i - {behind}u];");
        assert_says(&along_rows(&format!("for (var k = {behind}u; k < w; k++)"), &work).agrees(), &[BATCHES]);
    }
}

#[test]
fn a_counter_that_wraps_goes_on() {
    // It steps over the end once, and stops there in its second lap.
    let head = "for (var k = 0u; k < 0xfe000000u; k += 0x6000000u)";
    recurrence("h", "id.x * w + (k >> 25u)", head, "x = src[i] - 0.25 * x; dst[id.x] = x;").agrees();
}

#[test]
fn sweeps_down_and_up_the_same_columns_fuse() {
    let sweep = |head: &str, work: &str| {
        format!("if (id.x >= w) {{ return; }} var x = 0.5; {head} {{ let i = u32(k) * w + id.x; {work} }}")
    };
    let down = sweep("for (var k = 0u; k < h; k++)", "x = src[i] - 0.25 * x; dst[i] = x;");
    let up = |cell: &str| sweep("for (var k = i32(h) - 1; k >= 0; k--)", &format!("x = src[{cell}] - x; dst[i] = x;"));
    let case = Case::new().temps("a").launch(Spelling("32", "threads = ['w']", &down), "src = 'input', dst = 'a'");
    let then = |cell| case.clone().launch(Spelling("32", "threads = ['w']", &up(cell)), "src = 'a', dst = 'output'");
    then("i").without(&[Pass::Replicate]).takes(1);
    // The next column is another thread's.
    then("min(i + 1u, n - 1u)").without(&[Pass::Replicate]).takes(2);
}

#[test]
fn a_row_is_loaded_once_for_all_that_it_is_compared_with() {
    for length in [8, 40] {
        let body = format!(
            "if (id.x >= 60u) {{ return; }} var least = 1e9;
            for (var c = 0u; c < 35u; c++) {{
                var sum = 0.0;
                for (var j = 0u; j < {length}u; j++) {{ sum += abs(src[id.x * {length}u + j] - src[c * 41u + j]); }}
                least = min(least, sum + f32(c));
            }}
            dst[id.x] = least;"
        );
        let case = Case::new().launch(Spelling("64", "threads = [60]", &body), "src = 'input', dst = 'output'");
        assert_says(&case.agrees(), &["loads what its loops do not change before them"]);
    }
}

#[test]
fn the_elements_of_a_plain_product_go_round_its_loop_together() {
    let body = "if (id.x >= w || id.y >= h) { return; } var sum = 0.0;
        for (var k = 0u; k < w; k++) { sum += src[id.y * w + k] * src[k * w + id.x]; }
        dst[id.y * w + id.x] = sum;";
    let product = |side| {
        Case::sized(side, side).launch(Spelling("8, 8", "threads = ['w', 'h']", body), "src = 'input', dst = 'output'")
    };
    assert_says(&product(50).agrees(), &["round its loops together"]);
    assert_says(&product(2048).report(Backend::Cuda), &["round its loops together"]);
}
