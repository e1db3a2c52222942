//! What a CUDA launch loads before it waits for the one before it. The random graphs check the results.

use kernweld::{Backend, Language, Plan};
use kernweld_compiler::compile::Pass;

use crate::Case;

/// The loads that the last kernel has before its wait, and those after it.
fn loads_around_the_wait(case: Case) -> [usize; 2] {
    let case = case.only(Pass::Replicate).without(&[Pass::Coarsen, Pass::Replicate]);
    let ir = Plan::new(&case.graph(), &Backend::Cuda.typical(), &case.options).unwrap().emit(Language::Ir).unwrap();
    let (before, after) = ir[ir.rfind("kernel").unwrap()..].split_once("barrier launch").unwrap();
    [before, after].map(|part| part.lines().filter(|line| line.contains(".f32[") && line.starts_with('v')).count())
}

#[test]
fn only_what_the_launch_before_cannot_change_is_loaded_ahead() {
    let first = || Case::sized(64, 4).temps("a").map("2 * src[i]", "src = 'input', dst = 'a'");
    let then = |expression| first().map(expression, "src = 'a', other = 'input', dst = 'output'");
    assert_eq!(loads_around_the_wait(then("src[n - 1 - i] * other[i]")), [1, 1]);
    assert_eq!(loads_around_the_wait(then("other[u32(src[i]) % n]")), [0, 2]);
    assert_eq!(loads_around_the_wait(then("src[n - 1 - i] * other[i]").without(&[Pass::LoadAhead])), [0, 2]);
}
