//! Loads whose values a mask drops, on a GPU. The random graphs check their results.

use kernweld::Backend;

use crate::Case;

fn skips_loads(expression: &str) -> bool {
    let report = Case::sized(64, 64).map(expression, "src = 'input', dst = 'output'").report(Backend::Cuda);
    report.optimization_steps.iter().any(|step| step.contains("that its mask drops"))
}

#[test]
fn a_load_is_skipped_only_if_the_ids_alone_say_that_it_has_no_use() {
    assert!(skips_loads("select(-9.0, 2 * src[i], i % w <= i / w)"));
    assert!(skips_loads("select(exp(src[i]), 1.0, i % w + 2 < i / w || i % w > i / w + 2)"));
    assert!(!skips_loads("select(-src[i], 2 * src[i], i % w <= i / w)"));
    assert!(!skips_loads("select(0.0, src[i], src[i] < f32(i))"));
    assert!(!skips_loads("select(0.0, src[i], i % w != 0)"));
}
