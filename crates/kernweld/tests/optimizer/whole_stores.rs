//! Conditional stores on a GPU. The random graphs check their results.

use kernweld::{Backend, Language, Plan};

use crate::{Case, Spelling};

/// Whether a GPU's kernel that keeps the greater of two values, and then does `extra`, stores that value always.
fn stores_always(extra: &str) -> bool {
    let body = format!("let i = id.x; if i < n {{ if src[i] > dst[i] {{ dst[i] = 2 * src[i]; }} {extra} }}");
    let case = Case::sized(64, 64).buffer("most", "f32", "n", "state");
    let case = case.launch(Spelling("64", "threads = ['n']", &body), "src = 'input', dst = 'most'");
    let plan = Plan::new(&case.graph(), &Backend::Cuda.typical(), &case.options).unwrap();
    plan.emit(Language::Ir).unwrap().contains("select")
}

#[test]
fn a_cell_that_was_loaded_is_stored_back_unless_another_thread_may_store_to_it() {
    assert!(stores_always(""));
    assert!(!stores_always("if src[i] > 9 { dst[(i + 1) % n] = 7; }"));
}
