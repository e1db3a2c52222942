//! The launch that advances a loop's counter.

use kernweld_compiler::compile::Pass;

use crate::{Case, Spelling, assert_says};

fn counted(case: Case, keys: &str, grid: &str) -> Case {
    let step = Spelling("64", grid, "if (id.x < n) { dst[id.x] = 0.5 * dst[id.x] + f32(pass_); }");
    case.without(&[Pass::Tile])
        .declare("@group(0) @binding(7) var<uniform> pass_: u32;")
        .buffer("field", "f32", "len", "state")
        .repeat(&format!("{keys}, counter = 'pass_'"), |case| case.launch(step, "dst = 'field'"))
}

fn takes_turns(case: &Case) -> bool {
    case.agrees().optimization_steps.iter().any(|step| step.contains("two counters take turns"))
}

#[test]
fn it_joins_a_launch_of_the_pass() {
    assert_says(&counted(Case::new(), "repeat = 6", "threads = ['n']").takes(2), &["two counters take turns"]);
    assert!(takes_turns(&counted(Case::new(), "repeat = 7", "threads = ['n']")));
    for steps in 0..4 {
        let mut case = Case::new().with_param_length();
        case.params += &format!("\nsteps = {steps}");
        assert!(takes_turns(&counted(case, "repeat = 'steps'", "threads = ['n']")));
    }
}

#[test]
fn it_stays_where_the_counter_sets_a_grid_or_the_loop_may_end_early() {
    assert!(!takes_turns(&counted(Case::new(), "repeat = 6", "threads = ['pass_']")));
    let case = Case::new().buffer("done", "u32", "1", "state");
    assert!(!takes_turns(&counted(case, "repeat = 6, until = 'done'", "threads = ['n']")));
}
