//! Division by a constant on CUDA. The compiler's own tests check its bits.

use kernweld::{Backend, Language, Plan};

use crate::Case;

#[test]
fn a_whole_constant_needs_no_division_unless_denormals_are_flushed() {
    let divides = |divisor: &str, flush_denormals: bool| {
        let mut case = Case::new().map(&format!("src[i] / {divisor}"), "src = 'input', dst = 'output'");
        case.options.flush_denormals = flush_denormals;
        let plan = Plan::new(&case.graph(), &Backend::Cuda.typical(), &case.options).unwrap();
        plan.emit(Language::Ir).unwrap().contains("f32 = div")
    };
    assert!(!divides("17.0", false));
    assert!(divides("17.0", true));
    assert!(!divides("6.0", false));
    assert!(divides("1.5", false));
}
