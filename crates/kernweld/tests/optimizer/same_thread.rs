use kernweld::Limits;
use kernweld_compiler::compile::Pass;

use crate::{Case, ELEMENTWISE, Spelling, assert_says};

fn case() -> Case {
    Case::new().temps("t").only(Pass::SameThread)
}

#[test]
fn every_spelling_fuses_with_every_other() {
    for (position, &first) in ELEMENTWISE.iter().enumerate() {
        for second in [ELEMENTWISE[0], ELEMENTWISE[(position + 5) % ELEMENTWISE.len()]] {
            case()
                .spelled(first, "dst[i] = src[i] * 1.7;", "src = 'input', dst = 't'")
                .spelled(second, "dst[i] = src[i] + 0.3;", "src = 't', dst = 'output'")
                .takes_no_temporary(1);
        }
    }
}

#[test]
fn a_product_is_rounded_before_the_next_kernel_adds_to_it() {
    let case =
        case().map("src[i] * src[i]", "src = 'input', dst = 't'").map("src[i] - 0.1", "src = 't', dst = 'output'");
    let plan = kernweld::Plan::new(&case.graph(), &kernweld::Backend::Cpu.typical(), &case.options).unwrap();
    assert!(!plan.emit(kernweld::Language::Ir).unwrap().contains("fma"));
    case.takes(1);
}

#[test]
fn a_half_that_vanishes_is_still_rounded() {
    case()
        .buffer("halves", "f16", "len", "temp")
        .declare("@group(0) @binding(7) var<storage, read_write> halves: array<f16>;")
        .spelled(ELEMENTWISE[0], "halves[i] = f16(src[i]);", "src = 'input'")
        .spelled(ELEMENTWISE[0], "dst[i] = f32(halves[i]);", "dst = 'output'")
        .takes_no_temporary(1);
}

#[test]
fn the_length_may_be_a_param_or_a_value_in_storage() {
    case()
        .with_param_length()
        .map("src[i] * 2.0", "src = 'input', dst = 't'")
        .map("src[i] + 1.0", "src = 't', dst = 'output'")
        .takes_no_temporary(1);
    let bounded = Spelling("64", "threads = ['n']", "let i = id.x; if (i >= count[0]) { return; } @");
    case()
        .buffer("count", "u32", "1", "input")
        .spelled(bounded, "dst[i] = src[i] * 2.0;", "src = 'input', dst = 't'")
        .spelled(bounded, "dst[i] = src[i] + 1.0;", "src = 't', dst = 'output'")
        .takes_no_temporary(1);
}

#[test]
fn both_extents_may_be_params() {
    let mut case = case().spelled(ELEMENTWISE[8], "dst[i] = src[i] * f32(id.y);", "src = 'input', dst = 't'");
    (case.sizes, case.params) = ("len = 3000".into(), "w = 50\nh = 41".into());
    case.spelled(ELEMENTWISE[7], "dst[i] = src[i] + 1.0;", "src = 't', dst = 'output'").takes_no_temporary(1);
}

#[test]
fn rows_by_params_fuse_with_a_line_by_another_param() {
    let mut case = case().spelled(ELEMENTWISE[8], "dst[i] = src[i] * f32(id.y);", "src = 'input', dst = 't'");
    (case.sizes, case.params) = ("len = 3000".into(), "w = 50\nh = 41\nn = 2100".into());
    case.map("src[i] + 1.0", "src = 't', dst = 'output'").takes_no_temporary(1);
}

#[test]
fn what_a_partial_write_leaves_is_zero() {
    case()
        .spelled(ELEMENTWISE[0], "if (src[i] > 0.0) { dst[i] = src[i]; }", "src = 'input', dst = 't'")
        .map("src[i] + 1.0", "src = 't', dst = 'output'")
        .takes_no_temporary(1);
}

#[test]
fn single_fields_of_a_struct_stay_in_registers() {
    case()
        .buffer("items", "u8", "32 * len", "temp")
        .declare("struct Item { at: vec3f, tag: u32, mass: f32 } @group(0) @binding(7) var<storage, read_write> items: array<Item>;")
        .spelled(ELEMENTWISE[0], "items[i].at.y = src[i]; items[i].tag = i;", "src = 'input'")
        .spelled(ELEMENTWISE[0], "let item = items[i]; dst[i] = item.at.y + item.mass + f32(item.tag);", "dst = 'output'")
        .takes_no_temporary(1);
}

#[test]
fn updates_in_place_fuse_inside_a_loop() {
    let step = |case: Case| {
        case.map("0.5 * src[i] + other[i]", "src = 'output', other = 'input', dst = 't'").copy("t", "output")
    };
    // The output is zeroed before the loop.
    case().repeat("repeat = 5", step).takes_no_temporary(2);
}

#[test]
fn a_free_kernel_joins_one_that_keeps_its_workgroups() {
    let body = "let value = subgroupAdd(src[id.x]); if (id.x < n) { dst[id.x] = value; }";
    case()
        .launch(Spelling("64", "threads = ['n']", body), "src = 'input', dst = 't'")
        .map("src[i] * 3.0", "src = 't', dst = 'output'")
        .takes_no_temporary(1);
}

#[test]
fn another_thread_s_element_is_refused_with_both_lines() {
    for index in ["i + 1u", "i - 1u", "n - 1u - i", "i / 2u", "u32(src[i] * 100.0)", "0", "(i + 1u) % n"] {
        let report = case()
            .map("src[i] * 2.0", "src = 'input', dst = 't'")
            .map(&format!("src[{index}]"), "src = 't', dst = 'output'")
            .takes(2);
        assert_says(
            &report,
            &["kept k1 apart from k0", "`t` is written at", "k.wgsl:16", "read at", "k.wgsl:19", "another thread"],
        );
    }
}

#[test]
fn a_store_to_what_a_neighbour_has_yet_to_read_is_refused() {
    let case = case().buffer("field", "f32", "len", "state");
    case.map("src[i + 1u]", "src = 'field', dst = 'output'").map("src[i]", "src = 'input', dst = 'field'").takes(2);
}

#[test]
fn a_buffer_that_was_atomic_is_not_read_early() {
    case()
        .buffer("count", "u32", "len", "temp")
        .declare("@group(0) @binding(7) var<storage, read_write> bins: array<atomic<u32>>;")
        .spelled(ELEMENTWISE[0], "atomicAdd(&bins[u32(src[i] * 50.0)], 1u);", "src = 'input', bins = 'count'")
        .map("f32(count[i])", "dst = 'output'")
        .takes(3);
}

#[test]
fn a_stride_loop_whose_passes_depend_on_each_other_stays_a_loop() {
    let work = "dst[i] = src[i] + dst[i - 192u];";
    case().spelled(ELEMENTWISE[12], work, "src = 'input', dst = 'output'").takes(2);
}

#[test]
fn nothing_fuses_across_a_barrier() {
    let case = Case::new().temps("t").map("src[i] * 2.0", "src = 'input', dst = 't'").node("{ barrier = true }");
    case.map("src[i] + 1.0", "src = 't', dst = 'output'").takes(2);
}

#[test]
fn the_device_s_bindings_split_a_chain() {
    let mut case = Case::new().within(Limits::APPLE).copy("input", "output");
    for term in 0..40 {
        let name = format!("term{term}");
        case = case
            .buffer(&name, "f32", "len", "input")
            .map("dst[i] + src[i]", &format!("src = '{name}', dst = 'output'"));
    }
    let report = case.takes(2);
    assert_says(&report, &["more buffers than the device allows"]);
    assert_eq!(report.apple_silicon_optimizations_applied, 1);
}
