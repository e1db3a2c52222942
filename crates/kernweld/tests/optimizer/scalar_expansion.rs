//! Launches of one thread that run ahead of their loop.

use kernweld::Backend;

use super::{Case, Spelling, assert_says};

const AHEAD: &str = "ahead for every pass";

fn with_clock(case: Case) -> Case {
    case.buffer("field", "f32", "len", "state").buffer("clock", "f32", "2", "state").temps("next")
}

fn tick(case: Case, step: &str) -> Case {
    let body = format!("dst[1] = 0.5 * dst[0]; dst[0] += {step};");
    let args = if step.contains("src") { "src = 'field', dst = 'clock'" } else { "dst = 'clock'" };
    case.launch(Spelling("1", "threads = [1]", &body), args)
}

/// A stencil and an update, which see the clock before and after it ticks.
fn stepping(case: Case, step: &str) -> Case {
    let case = case.map("src[min(i + 1u, n - 1u)] * other[1]", "src = 'field', other = 'clock', dst = 'next'");
    tick(case, step).map("0.25 * src[i] + other[i % 2u]", "src = 'next', other = 'clock', dst = 'field'")
}

fn runs_ahead(case: &Case) -> bool {
    case.agrees().optimization_steps.iter().any(|step| step.contains(AHEAD))
}

#[test]
fn each_reader_sees_the_value_of_its_own_place_and_pass() {
    assert!(runs_ahead(&with_clock(Case::new()).repeat("repeat = 7", |case| stepping(case, "0.1"))));
}

#[test]
fn a_tile_then_takes_several_passes() {
    let case = with_clock(Case::sized(2048, 2048)).repeat("repeat = 16", |case| {
        let case = case.map("src[min(i + 1u, n - 1u)] * other[1]", "src = 'field', other = 'clock', dst = 'next'");
        tick(case, "0.1").map("0.25 * src[i] + other[0]", "src = 'next', other = 'clock', dst = 'field'")
    });
    assert_says(&case.report(Backend::Cuda), &["passes of", "takes a tile"]);
}

#[test]
fn it_may_use_the_counters_and_be_read_in_an_inner_loop() {
    let case = with_clock(Case::new())
        .declare("@group(0) @binding(7) var<uniform> outer: u32; @group(0) @binding(8) var<uniform> inner: u32;");
    assert!(runs_ahead(&case.repeat("repeat = 3, counter = 'outer'", |case| {
        case.repeat("repeat = 4, counter = 'inner'", |case| {
            tick(case, "f32(5u * outer + inner)")
                .repeat("repeat = 2", |case| case.map("0.5 * dst[i] + other[1]", "other = 'clock', dst = 'field'"))
        })
    })));
}

#[test]
fn it_stays_if_it_follows_the_field_or_loops_or_the_loop_may_end_early() {
    assert!(!runs_ahead(&with_clock(Case::new()).repeat("repeat = 7", |case| stepping(case, "src[3]"))));
    let search = Spelling("1", "threads = [1]", "while (dst[0] < 9.0) { dst[0] += 1.0; } dst[0] -= 3.0;");
    assert!(!runs_ahead(&with_clock(Case::new()).repeat("repeat = 7", |case| {
        case.launch(search, "dst = 'clock'").map("dst[i] + other[0]", "other = 'clock', dst = 'field'")
    })));
    let case = with_clock(Case::new()).buffer("done", "u32", "1", "state");
    assert!(!runs_ahead(&case.repeat("repeat = 7, until = 'done'", |case| stepping(case, "0.1"))));
}
