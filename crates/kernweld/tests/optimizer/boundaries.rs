//! `explain` gives a reason for each launch that stays apart from what it depends on.

use kernweld::{Backend, CompileOptions, Graph, Plan, expr};
use kernweld_compiler::compile::Pass;

use crate::{Case, Spelling, assert_says};

#[test]
fn zeroing_hides_no_boundary() {
    let scatter = Spelling("64", "threads = ['n']", "dst[u32(src[id.x]) % n] = 1.0;");
    let case = Case::sized(2048, 2048).buffer("marks", "f32", "len", "state");
    let case = case.launch(scatter, "src = 'input', dst = 'marks'").launch(scatter, "src = 'marks', dst = 'output'");
    let report = case.report(Backend::Cpu);
    assert_says(&report, &["kept k1 apart from k0", "`marks` is written at", "possibly by another thread"]);
    assert_says(&report, &["kept k1 apart from zero output", "starts as zero"]);
}

#[test]
fn barriers_loops_and_passes_that_are_off_are_reasons() {
    let first = || Case::new().temps("a").map("src[i] + 1.0", "src = 'input', dst = 'a'");
    let second = |case: Case| case.map("dst[i] + src[i]", "src = 'a', dst = 'output'");
    assert_says(
        &second(first().node("{ barrier = true }")).report(Backend::Cpu),
        &["k1 apart from", "across a barrier"],
    );
    assert_says(&first().repeat("repeat = 30", second).report(Backend::Cpu), &["kept the loop of k1 apart from", "k0"]);
    let unfused = second(first()).only(Pass::Tile);
    assert_says(&unfused.report(Backend::Cpu), &["kept k1 apart from k0", "the pass `same-thread` is off"]);
}

#[test]
fn set_up_is_no_loop_and_a_product_fuses_with_nothing() {
    let mut graph = Graph::new("set-up");
    let (a, b, y) =
        (graph.state::<f32>("a", [64, 64]), graph.temp::<f32>([64, 64]), graph.output::<f32>("y", [64, 64]));
    graph.setup(|graph| _ = graph.fill(a, 1.0));
    graph.matmul(a, a, b);
    graph.map(b, y, expr!(|b| b + 1.0));
    let plan = Plan::new(&graph, &Backend::Cpu.typical(), &CompileOptions::default()).unwrap();
    assert_says(plan.report(), &["apart from the set-up"]);
    assert_says(plan.report(), &["matrix product"]);
    assert!(plan.report().optimization_steps.iter().all(|step| !step.contains("loop")), "{:#}", plan.report());
}
