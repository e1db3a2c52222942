use kernweld_compiler::compile::Pass;

use crate::reader::{cross, with_edges};
use crate::{Case, ELEMENTWISE, Spelling, assert_says};

const FUSIONS: [Pass; 6] =
    [Pass::SameThread, Pass::Visitor, Pass::Reader, Pass::SameWorkgroup, Pass::Tile, Pass::SideBySide];

#[test]
fn adjacent_ranges_merge() {
    let case = Case::new().without(&FUSIONS);
    let pieces = case
        .clone()
        .copy("input[10..50]", "output[10..50]")
        .copy("input[50..len]", "output[50..len]")
        .copy("input[0..10]", "output[0..10]");
    assert_says(&pieces.takes(1), &["merged", "adjacent"]);
    let fill = |case: Case, range: &str, value| case.node(&format!("{{ fill = 'output[{range}]', value = {value} }}"));
    fill(fill(case.clone(), "0..7", 2), "7..len", 2).takes(1);
    fill(fill(case.clone(), "0..7", 2), "7..len", 3).takes(2);
    case.copy("input[7..14]", "output[0..7]").copy("input[7..len]", "output[7..len]").takes(2);
}

#[test]
fn a_copy_that_reads_what_the_last_one_wrote_does_not_merge() {
    let case = Case::new().without(&FUSIONS).buffer("field", "f32", "len", "state");
    case.copy("field[0..10]", "field[10..20]").copy("field[10..20]", "field[20..30]").takes(2);
}

#[test]
fn what_nothing_observes_goes() {
    let case =
        Case::new().temps("a b").node("{ fill = 'output', value = 7 }").copy("input", "a").copy("input", "output");
    let feeds_itself =
        |case: Case| case.map("src[i + 1u] + 1.0", "src = 'a', dst = 'b'").map("src[i + 1u]", "src = 'b', dst = 'a'");
    case.repeat("repeat = 9", feeds_itself).without(&FUSIONS).takes_no_temporary(1);
}

#[test]
fn a_copy_is_forwarded_into_its_reader_or_its_writer() {
    Case::new().temps("t").copy("input", "t").map("src[n - 1u - i]", "src = 't', dst = 'output'").takes_no_temporary(1);
    let scatter = |case: Case| case.spelled(ELEMENTWISE[0], "dst[i * 3u % n] = src[i];", "src = 'input', dst = 't'");
    // The zeroing is forwarded with it.
    scatter(Case::new().temps("t")).copy("t", "output").takes_no_temporary(2);
    scatter(Case::new().temps("t")).node("{ swap = ['t', 'output'] }").takes_no_temporary(2);
}

#[test]
fn a_copy_over_what_its_writer_reads_stays() {
    let case = Case::new().temps("t").buffer("field", "f32", "len", "state");
    case.map("src[i + 1u]", "src = 'field', dst = 't'").copy("t", "field").takes(2);
}

fn field() -> Case {
    with_edges(Case::new().temps("next").buffer("field", "f32", "len", "state"), 2).without(&[Pass::Tile])
}

#[test]
fn a_copy_back_or_a_swap_becomes_buffers_that_take_turns() {
    for back in ["{ copy = 'next', to = 'field' }", "{ swap = ['next', 'field'] }"] {
        let step = |case| cross(case, "field", "next").node(back);
        assert_says(&field().repeat("repeat = 6", step).takes(1), &["take turns"]);
        // The odd pass runs first, with its copy.
        field().repeat("repeat = 7", step).takes(3);
        for steps in 0..4 {
            let mut case = field().repeat("repeat = 'steps'", step).without(&[Pass::Tile]);
            case.params = format!("steps = {steps}");
            case.takes(3);
        }
    }
}

#[test]
fn three_buffers_rotate() {
    let step = |case: Case| {
        case.map("src[i + 1u] + src[i - 1u] - other[i]", "src = 'field', other = 'last', dst = 'next'")
            .copy("field", "last")
            .copy("next", "field")
    };
    field().buffer("last", "f32", "len", "state").repeat("repeat = 9", step).takes(1);
}

#[test]
fn a_border_that_no_pass_writes_is_copied_once() {
    let step = |work: &'static str| {
        move |case: Case| case.spelled(ELEMENTWISE[0], work, "src = 'field', dst = 'next'").copy("next", "field")
    };
    // A pass, its copy, and the loop.
    let report = field()
        .repeat("repeat = 7", step("if (i > 0u && i < n - 1u) { dst[i] = src[i - 1u] + src[i + 1u]; }"))
        .takes(3);
    assert_says(&report, &["take turns"]);
    // Here the data decide which cells are written, so an old value may show through.
    field()
        .repeat("repeat = 7", step("if (fract(src[i]) < 0.6) { dst[i] = src[i - 1u] - src[i + 1u] + 0.3; }"))
        .takes(3);
}

#[test]
fn a_loop_with_a_test_takes_turns_and_ends_after_any_pass() {
    for (count, last) in [(9, 3), (9, 4), (5, 20), (4, 20), (9, 0)] {
        let test = format!("count[0] = u32(pass_ >= {last}u);");
        let step =
            |case| cross(case, "field", "next").copy("next", "field").launch(Spelling("1", "threads = [1]", &test), "");
        let case = with_edges(Case::sized(1400, 1000), 2).temps("next").buffer("field", "f32", "len", "state");
        let case = case.declare("@group(0) @binding(7) var<uniform> pass_: u32;").buffer("count", "u32", "1", "temp");
        let case = case.repeat(&format!("repeat = {count}, until = 'count', counter = 'pass_'"), step);
        assert_says(&case.report(kernweld::Backend::Cuda), &["take turns"]);
        let mut small = case.without(&[Pass::CostModel]);
        small.sizes = Case::new().sizes;
        assert_says(&small.agrees(), &["take turns"]);
    }
}

#[test]
fn a_source_that_is_read_again_is_still_copied() {
    let step = |case| cross(case, "field", "output").copy("output", "field");
    // By the last pass, and here by the odd one before the loop.
    field().repeat("repeat = 6", step).takes(5);
}

#[test]
fn work_that_a_loop_does_not_change_moves_out() {
    let step = |case: Case| {
        case.map("exp(src[i])", "src = 'input', dst = 'next'")
            .map("dst[i] * src[i + 1u]", "src = 'next', dst = 'field'")
    };
    assert_says(&field().repeat("repeat = 5", step).takes(2), &["moved k0 out of its loop"]);
    // With no pass at all, it must not run.
    let mut case = field()
        .repeat("repeat = 'steps'", |case| case.map("1.0", "dst = 'output'").map("dst[i] * 2.0", "dst = 'field'"));
    case.params = "steps = 0".into();
    assert_says(&case.agrees(), &["moved k0 out of its loop"]);
}

#[test]
fn work_whose_old_result_is_read_first_stays_in() {
    let step = |case: Case| {
        case.map("dst[i] + src[i + 1u]", "src = 'output', dst = 'field'")
            .map("exp(src[i])", "src = 'input', dst = 'output'")
    };
    assert!(!format!("{:#}", field().repeat("repeat = 5", step).agrees()).contains("moved"));
}
