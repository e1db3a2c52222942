//! Stores that the next iteration of a loop overwrites.

use kernweld::{Backend, OptimizationReport, Plan};
use kernweld_compiler::compile::Pass;

use crate::{Case, Spelling, assert_says};

/// Each iteration advances `field`, and then runs `draw`, which stores to the output.
fn drawn(case: Case, keys: &str, draw: &str) -> Case {
    let case = case.declare("@group(0) @binding(7) var<uniform> t: u32;").buffer("field", "f32", "len", "state");
    let draw = format!("let i = id.x; if (i < n) {{ {draw} }}");
    case.repeat(&format!("{keys}, counter = 't'"), |case| {
        case.map("0.5 * dst[i] + f32(t)", "dst = 'field'")
            .launch(Spelling("64", "threads = ['n']", &draw), "src = 'field', dst = 'output'")
    })
}

const DRAW: &str = "dst[i] = src[n - 1u - i] + f32(t);";

fn is_peeled(report: &OptimizationReport) -> bool {
    report.optimization_steps.iter().any(|step| step.starts_with("peeled the last pass"))
}

#[test]
fn only_the_last_iteration_draws() {
    let case = drawn(Case::new(), "repeat = 30", DRAW);
    assert!(is_peeled(&case.agrees()));
    let plan = Plan::new(&case.graph(), &Backend::Cuda.typical(), &case.options).unwrap();
    assert!(is_peeled(plan.report()));
    // The drawing is launched once, after the loop, whose body has two iterations.
    assert_eq!(
        plan.to_string().lines().filter(|line| line.contains("runs") && line.contains("k1")).count(),
        1,
        "{plan}"
    );
}

#[test]
fn any_count_keeps_its_results() {
    for count in 0..4 {
        let mut case = Case::new().without(&[Pass::CostModel]);
        assert_eq!(is_peeled(&drawn(case.clone(), &format!("repeat = {}", count + 1), DRAW).agrees()), count > 0);
        case.params = format!("steps = {count}");
        assert!(is_peeled(&drawn(case, "repeat = 'steps'", DRAW).agrees()));
    }
}

#[test]
fn a_store_that_may_be_seen_stays_in_the_loop() {
    let case = Case::new().without(&[Pass::CostModel]).buffer("done", "u32", "1", "state");
    for draw in ["dst[i] += src[i];", "if (t == i % 4u) { dst[i] = src[i]; }", "if (i + t < n) { dst[i] = src[i]; }"] {
        assert!(!is_peeled(&drawn(case.clone(), "repeat = 5", draw).agrees()), "{draw}");
    }
    assert!(!is_peeled(&drawn(case, "repeat = 5, until = 'done'", DRAW).agrees()));
}

#[test]
fn a_small_gain_is_refused() {
    let case = Case::new().buffer("field", "f32", "len", "state").repeat("repeat = 4", |case| {
        let step = Spelling("64", "threads = ['n']", "if (id.x < n) { dst[id.x] += 1.0; other[id.x] = dst[id.x]; }");
        case.launch(step, "dst = 'field', other = 'output'")
    });
    assert_says(&case.agrees(), &["did not peel", "by the cost model"]);
    assert!(is_peeled(&case.without(&[Pass::CostModel]).agrees()));
}
