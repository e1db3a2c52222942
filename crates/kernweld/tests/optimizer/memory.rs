use kernweld::{Backend, Language, Plan};
use kernweld_compiler::compile::Pass;

use crate::{Case, ELEMENTWISE, Spelling, assert_says};

const BYTES: u64 = 4 * 70 * 37;

fn shift(case: Case, from: &str, to: &str) -> Case {
    case.map("src[i + 1u] + 1.0", &format!("src = '{from}', dst = '{to}'"))
}

#[test]
fn a_chain_needs_two_temporaries() {
    let names = ["input", "a", "b", "c", "d", "e", "output"];
    let case = names
        .windows(2)
        .fold(Case::new().temps("a b c d e").only(Pass::SameThread), |case, pair| shift(case, pair[0], pair[1]));
    let report = case.takes(6);
    assert_eq!((report.original_memory_footprint, report.final_memory_footprint), (7 * BYTES, 4 * BYTES));
    assert_says(&report, &["a, c, e", "one allocation"]);
    assert_eq!(case.without(&[Pass::ShareStorage]).takes(6).final_memory_footprint, 7 * BYTES);
}

#[test]
fn shared_storage_is_zeroed_for_a_temporary_that_is_only_partly_written() {
    let case = shift(shift(Case::new().temps("a b c").only(Pass::SameThread), "input", "a"), "a", "b");
    let case = case.spelled(ELEMENTWISE[0], "if (src[i + 1u] > 2.0) { dst[i] = 1.0; }", "src = 'b', dst = 'c'");
    assert_eq!(shift(case, "c", "output").takes(4).final_memory_footprint, 4 * BYTES);
}

#[test]
fn what_one_pass_leaves_for_the_next_keeps_its_storage() {
    let step = |case| shift(shift(shift(shift(case, "kept", "a"), "a", "b"), "b", "output"), "output", "kept");
    let report = Case::new().temps("a b kept").only(Pass::SameThread).repeat("repeat = 3", step).takes(5);
    assert_eq!(report.final_memory_footprint, 5 * BYTES);
}

fn ir(case: &Case) -> String {
    Plan::new(&case.graph(), &Backend::Cpu.typical(), &case.options).unwrap().emit(Language::Ir).unwrap()
}

#[test]
fn bounds_checks_and_zeroing_go_only_where_they_are_needless() {
    for spelling in ELEMENTWISE {
        let case =
            Case::new().spelled(spelling, "dst[i] = src[min(u32(i) + 1u, n - 1u)];", "src = 'input', dst = 'output'");
        assert!(!ir(&case).contains("if ") && !ir(&case).contains("zero"), "{}", ir(&case));
        case.takes(1);
    }
    let case = Case::new().spelled(
        ELEMENTWISE[0],
        "if (src[i] > 0.0) { dst[i] = src[i - 1u]; }",
        "src = 'input', dst = 'output'",
    );
    assert!(ir(&case).contains("zero output") && ir(&case).contains(" if v"), "{}", ir(&case));
    case.agrees();
}

#[test]
fn workgroup_memory_is_zeroed_only_if_it_may_be_read_first() {
    let barriers = |fill: &str| {
        let body = format!("{fill} workgroupBarrier(); dst[id.x] = tile[63u - ids.local.x] + 1.0;");
        let case = Case::new().declare("var<workgroup> tile: array<f32, 64>;");
        let case = case.launch(Spelling("64", "threads = ['n']", &body), "src = 'input', dst = 'output'");
        case.takes(1);
        ir(&case).matches("barrier").count()
    };
    assert_eq!(barriers("tile[ids.local.x] = src[id.x];"), 1);
    assert_eq!(barriers("if (id.x < n) { tile[ids.local.x] = src[id.x]; } else { tile[ids.local.x] = 2.0; }"), 1);
    assert_eq!(barriers("if (id.x < n) { tile[ids.local.x] = src[id.x]; }"), 2);
    assert_eq!(barriers("if (ids.local.x < 63u) { tile[ids.local.x] = src[id.x]; }"), 2);
}

#[test]
fn loads_are_not_widened_where_that_would_spread_the_stores() {
    let has_wide_loads = |stride: u32| {
        let case = Case::sized(2048, 2048).buffer("spread", "f32", "5 * len", "state");
        let case =
            case.spelled(ELEMENTWISE[0], &format!("dst[{stride}u * i] = src[i];"), "src = 'input', dst = 'spread'");
        let plan = Plan::new(&case.graph(), &Backend::Cuda.typical(), &case.options).unwrap();
        plan.emit(Language::Cuda).unwrap().contains("*(const uint4*)")
    };
    assert!(has_wide_loads(1));
    assert!(!has_wide_loads(5));
}

#[test]
fn what_a_fused_launch_reads_back_shares_storage_in_a_loop() {
    let sweeps = |case: Case, between: &str| {
        let forth = "if id.x < h { var sum = 0.0;
            for (var k = 0u; k < w; k++) { sum = 0.5 * sum + src[id.x * w + k]; dst[id.x * w + k] = sum; } }";
        let back = "if id.x < h { var sum = 0.0;
            for (var k = i32(w) - 1; k >= 0; k--) { sum = 0.5 * sum - src[id.x * w + u32(k)]; dst[id.x * w + u32(k)] = sum; } }";
        let case = case.launch(Spelling("64", "threads = ['h']", forth), &format!("src = 'output', dst = '{between}'"));
        case.launch(Spelling("64", "threads = ['h']", back), &format!("src = '{between}', dst = 'output'"))
    };
    let case = Case::sized(200, 37).temps("a b").copy("input", "output");
    let case = case.repeat("repeat = 3", |case| sweeps(sweeps(case, "a").node("{ barrier = true }"), "b"));
    case.agrees();
    assert_eq!(case.report(Backend::Cpu).final_memory_footprint, 3 * 4 * 200 * 37);
}

#[test]
fn few_threads_load_all_their_cells_before_they_store_any() {
    let body = "if id.x < 37 { var sum = 0.0;
        for (var k = 0u; k < 8; k++) { sum += dst[k * 37 + id.x]; dst[k * 37 + id.x] = sum; } }";
    let case = Case::new()
        .buffer("rows", "f32", "len", "state")
        .launch(Spelling("64", "threads = [37]", body), "dst = 'rows'");
    let code = Plan::new(&case.graph(), &Backend::Cuda.typical(), &case.options).unwrap().emit(Language::Cuda).unwrap();
    assert!(code.rfind("= bits<f32>(*(").unwrap() < code.find(") = bits<u32>(").unwrap(), "{code}");
}
