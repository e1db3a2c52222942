//! Less common ways to write what the other files test, and their near misses.

use kernweld_compiler::compile::Pass;

use crate::reader::{cross, with_edges};
use crate::reductions::{case as summing, sum, update};
use crate::{Case, ELEMENTWISE, Spelling, assert_says};

/// An update in place between two plain maps, which only same-thread fusion can join.
fn between_maps(spelling: Spelling<'_>) -> Case {
    let case = Case::new().only(Pass::SameThread).temps("t").map("src[i] + 1.0", "src = 'input', dst = 't'");
    case.spelled(spelling, "dst[i] *= src[i];", "src = 'input', dst = 't'").map("src[i]", "src = 't', dst = 'output'")
}

#[test]
fn threads_may_be_numbered_through_workgroups_of_any_shape() {
    let body = "let group = ids.group.y * ids.groups.x + ids.group.x;
        let i = group * 64u + ids.local.y * 8u + ids.local.x; if (i < n) { @ }";
    for grid in ["groups = ['(n + 63) / 64']", "groups = [5, '(n + 319) / 320']"] {
        between_maps(Spelling("8, 8", grid, body)).takes_no_temporary(1);
    }
    let shuffled = "let i = ids.group.x * 64u + ids.local.y * 8u + (ids.local.x ^ 1u); if (i < n) { @ }";
    between_maps(Spelling("8, 8", "groups = ['(n + 63) / 64']", shuffled)).takes(3);
}

#[test]
fn a_grid_stride_loop_may_be_signed_or_include_its_end() {
    for body in
        ["for (var i = i32(id.x); i < i32(n); i += 192) { @ }", "for (var i = id.x; i <= n - 1u; i += 192u) { @ }"]
    {
        between_maps(Spelling("64", "groups = [3]", body)).takes_no_temporary(1);
    }
    between_maps(Spelling("64", "groups = [3]", "for (var i = i32(id.x); i < -i32(n); i += 192) { @ }")).agrees();
}

#[test]
fn vectors_fuse_under_a_param_length_with_no_guard() {
    let case = Case::new().with_param_length().buffer("field", "f32", "4 * len", "state");
    let case = case.declare("@group(1) @binding(0) var<storage, read_write> field: array<vec4f>;");
    case.spelled(ELEMENTWISE[2], "field[i] += 1.0;", "").spelled(ELEMENTWISE[2], "field[i] *= 3.0;", "").takes(1);
}

#[test]
fn an_output_needs_no_zeroing_where_the_last_thread_has_fewer_cells() {
    let write = |cells: u32| {
        let body = format!("for (var k = 0u; k < {cells}u; k++) {{ let i = id.x * 4u + k; if (i < n) {{ @ }} }}");
        let case = Case::sized(71, 37).only(Pass::Reader);
        case.spelled(
            Spelling("64", "threads = ['(n + 3) / 4']", &body),
            "dst[i] = src[i];",
            "src = 'input', dst = 'output'",
        )
    };
    write(4).takes(1);
    write(3).takes(2);
}

#[test]
fn a_thread_may_leave_its_run_of_elements_early() {
    for exit in ["break", "return"] {
        let body = format!("for (var k = 0u; k < 4u; k++) {{ let i = id.x * 4u + k; if (i >= n) {{ {exit}; }} @ }}");
        let runs = Spelling("64", "threads = ['(n + 3) / 4']", &body);
        let case = Case::new().temps("t").spelled(runs, "dst[i] = src[i] + 1.0;", "src = 'input', dst = 't'");
        case.map("src[i] * 2.0", "src = 't', dst = 'output'").takes_no_temporary(1);
    }
    let visit = "for (var k = 0u; k < 16u; k++) { let i = ids.group.x * 1024u + k * 64u + ids.local.x; if (i >= n) { break; } sum += src[i]; }";
    let case = update(summing().only(Pass::Visitor).without(&[Pass::CostModel]), ELEMENTWISE[0]);
    sum(case, ("3", visit), "field", "partials").takes(1);
}

#[test]
fn a_window_may_be_a_loop_over_coordinates() {
    let window = |case: Case, args| {
        let work = "var sum = 0.0; for (var j = i32(i) - 1; j <= i32(i) + 1; j++) { sum += src[j]; } dst[i] = sum;";
        case.spelled(ELEMENTWISE[0], work, args)
    };
    let case = window(window(Case::sized(700, 37).temps("t"), "src = 'input', dst = 't'"), "src = 't', dst = 'output'");
    case.takes_no_temporary(1);
}

#[test]
fn a_sum_may_take_a_run_for_each_workgroup_or_thread() {
    let launches = |groups: &str, first: &str, end: &str, step: u32, expected| {
        let visit = format!("for (var i = {first}; i < min({end}, n); i += {step}u) {{ sum += src[i]; }}");
        let case = update(summing().only(Pass::Visitor).without(&[Pass::CostModel]), ELEMENTWISE[0]);
        sum(case, (groups, &visit), "field", "partials").takes(expected);
    };
    launches("6", "ids.group.x * 512u + ids.local.x", "(ids.group.x + 1u) * 512u", 64, 1);
    launches("6", "ids.group.x * 432u + ids.local.x", "(ids.group.x + 1u) * 432u", 64, 1);
    launches("3", "id.x * 16u", "id.x * 16u + 16u", 1, 1);
    // These skip or repeat elements.
    launches("5", "ids.group.x * 432u + ids.local.x", "(ids.group.x + 1u) * 432u", 64, 2);
    launches("6", "ids.group.x * 432u + ids.local.x", "ids.group.x * 432u + 433u", 64, 2);
    launches("6", "ids.group.x * 432u + ids.local.x", "(ids.group.x + 1u) * 432u", 63, 2);
    launches("3", "id.x * 16u", "id.x * 16u + 15u", 1, 2);
}

#[test]
fn the_cost_model_counts_only_the_passes_of_one_run() {
    let visit = "for (var i = ids.group.x * 2048u + ids.local.x; i < min(ids.group.x * 2048u + 2048u, n); i += 64u) { sum += src[i]; }";
    let mut case = summing();
    case.sizes = Case::sized(250, 131).sizes;
    sum(update(case, ELEMENTWISE[0]), ("16", visit), "field", "partials").only(Pass::Visitor).takes(1);
}

#[test]
fn a_sum_over_a_whole_buffer_visits_every_element_below_a_param_length() {
    let launches = |visit, expected| {
        let case = summing().with_param_length().only(Pass::Visitor).without(&[Pass::CostModel]);
        sum(update(case, ELEMENTWISE[0]), visit, "field", "partials").takes(expected);
    };
    launches(("4", "for (var i = id.x; i < arrayLength(&src); i += 256u) { sum += src[i]; }"), 1);
    launches(("'(len + 63) / 64'", "if (id.x < n) { sum = src[id.x]; }"), 1);
    launches(("'len / 64'", "if (id.x < n) { sum = src[id.x]; }"), 2);
}

fn field(next: &str) -> Case {
    with_edges(Case::new().buffer("next", "f32", "len", next).buffer("field", "f32", "len", "state"), 2)
}

#[test]
fn a_kernel_that_only_copies_back_becomes_buffers_that_take_turns() {
    let steps = |spelling, work| {
        let step = |case| cross(case, "field", "next").spelled(spelling, work, "src = 'next', dst = 'field'");
        field("temp").repeat("repeat = 6", step)
    };
    for spelling in ELEMENTWISE {
        assert_says(&steps(spelling, "dst[i] = src[i];").without(&[Pass::Tile]).takes(1), &["take turns"]);
    }
    for work in ["dst[i] = -src[i];", "dst[i] = src[n - 1u - i];", "if (i > 0u) { dst[i] = src[i]; }"] {
        let report = steps(ELEMENTWISE[0], work).agrees();
        assert!(!report.optimization_steps.iter().any(|step| step.contains("take turns")), "{report:#}");
    }
}

#[test]
fn buffers_take_turns_until_the_last_pass_if_both_are_visible() {
    let step = |case| cross(case, "field", "next").copy("next", "field");
    assert_says(&field("state").without(&[Pass::Tile]).repeat("repeat = 7", step).takes(3), &["take turns"]);
    for steps in 0..5 {
        let mut case = field("state").repeat("repeat = 'steps'", step);
        case.params = format!("steps = {steps}");
        assert_says(&case.agrees(), &["take turns"]);
    }
}

#[test]
fn nested_loops_that_each_swap_do_not_multiply_the_plan() {
    fn nest(case: Case, levels: u32) -> Case {
        let Some(below) = levels.checked_sub(1) else { return cross(case, "field", "next") };
        case.repeat("repeat = 'steps'", |case| nest(case, below).node("{ swap = ['next', 'field'] }"))
    }
    let launches = |levels| {
        let mut case = nest(field("state"), levels);
        case.params = "steps = 1".into();
        case.agrees().final_node_count
    };
    assert!(launches(7) <= launches(4) + 3);
}
