//! Kernels that store the border of an array themselves on the CPU, and the copies that stay.

use kernweld::{Backend, Plan};
use kernweld_compiler::compile::Pass;

use crate::{Case, assert_says};

/// Checks the bits on a small grid, and gives the CPU's plan for a large one, without fusion.
#[track_caller]
fn planned(program: impl Fn(Case) -> Case) -> Plan {
    let small = program(Case::sized(23, 17)).only(Pass::SameThread).without(&[Pass::CostModel]);
    small.agrees();
    small.agrees_on_cpu();
    let large = program(Case::sized(512, 512)).only(Pass::SameThread);
    Plan::new(&large.graph(), &Backend::Cpu.typical(), &large.options).unwrap()
}

fn runs(plan: &Plan, node: &str) -> bool {
    plan.to_string().lines().any(|line| line.trim_start().starts_with("runs") && line.contains(node))
}

#[test]
fn a_border_of_zeros_needs_no_zeroing() {
    let plan = planned(|case| {
        case.arrays(&["u state h w", "r temp h w"]).repeat("repeat = 3", |case| case.jacobi("u", "r").jacobi("r", "u"))
    });
    assert_says(plan.report(), &["store the border of `r` too: it is zero"]);
    assert!(!runs(&plan, "zero r"), "{plan}");
}

#[test]
fn a_border_that_anything_else_may_hold_stays() {
    let others: [fn(Case) -> Case; 3] = [
        |case| case.over("1", "if id.x == 0 { dst[3] += 2; }", "dst = 'r'"),
        |case| case.node("{ swap = ['u', 'r'] }"),
        |case| case.node("{ fill = 'r', value = 1 }"),
    ];
    for other in others {
        let plan = planned(|case| {
            let case = case.arrays(&["u state h w", "r temp h w"]);
            case.repeat("repeat = 3", |case| other(case.jacobi("u", "r").jacobi("r", "u")))
        });
        assert!(plan.report().optimization_steps.iter().all(|step| !step.contains("it is zero")), "{plan}");
    }
}

#[test]
fn a_copy_before_an_update_of_the_interior_leaves_its_loop() {
    let program = |case: Case, update: &str| {
        case.arrays(&["p state h w", "old temp h w"]).repeat("repeat = 4", |case| {
            let work = format!("if inside(id) {{ let i = id.y * w + id.x; {update} }}");
            case.copy("p", "old").over("'w', 'h'", &work, "src = 'old', dst = 'p'")
        })
    };
    let plan = planned(|case| program(case, "dst[i] = around(i);"));
    assert_says(plan.report(), &["store the border of `p` too: it is that of `old`"]);
    assert!(!runs(&plan, "copy p"), "{plan}");

    let plan = planned(|case| program(case, "if src[i] > 0 { dst[i] = around(i); }"));
    assert_says(plan.report(), &["left copy p to old in the plan", "what `p` holds may be read afterwards"]);
}

#[test]
fn each_copy_that_stays_has_its_reason() {
    let says = |program: fn(Case) -> Case, reason| {
        let case = program(Case::sized(512, 512).arrays(&["u state h w", "v state h w", "t temp h w"]));
        assert_says(&case.only(Pass::SideBySide).report(Backend::Cpu), &["in the plan", reason]);
    };
    says(|case| case.copy("input", "output"), "`input` is an input");
    says(|case| case.copy("u[0]", "v[1]"), "only part of a buffer");
    says(|case| case.node("{ swap = ['u', 'v'] }"), "cannot exchange `u` and `v`");
    says(
        |case| case.repeat("repeat = 5", |case| case.jacobi("u", "v").node("{ swap = ['u', 'v'] }")),
        "before or after the buffers take turns",
    );
}
