//! Work that would leave most of the CPU's lanes idle: rows of different lengths, filters and tree sums.

use kernweld::{Backend, Language, Plan};

use crate::{Case, Spelling};

/// Checks the bits on the CPU, and gives the C of the kernels, without the prelude.
#[track_caller]
fn checked_c(case: &Case) -> String {
    case.agrees_on_cpu();
    let code = Plan::new(&case.graph(), &Backend::Cpu.typical(), &case.options).unwrap().emit(Language::C).unwrap();
    code[code.find("struct kernel0_frame").unwrap()..].to_owned()
}

/// Each thread has a row from `first` up to `end`. Most are short or empty, and the last ones run past the buffer.
fn over_rows(before: &str, row: &str) -> Case {
    let body = format!(
        "{before} let i = id.x; if i < n {{
            let first = i + u32(abs(src[i]) * 200); let end = first + u32(pow2(pow2(pow2(src[n - 1 - i]))) * 900);
            var sum = src[i]; {row} dst[i] = sum; }}"
    );
    let case = Case::sized(37, 9).buffer("marks", "f32", "400 * n", "output");
    let case = case.declare("fn pow2(x: f32) -> f32 { return x * x; } var<workgroup> table: array<f32, 64>;");
    let other = if row.contains("other") { ", other = 'marks'" } else { "" };
    case.launch(Spelling("64", "threads = ['n']", &body), &format!("src = 'input', dst = 'output'{other}"))
}

#[test]
fn long_rows_finish_one_thread_at_a_time() {
    let staged = "table[ids.local.x] = src[id.x]; workgroupBarrier();";
    for (before, row) in [
        ("", "for (var k = first; k < end; k++) { sum += src[k] * src[u32(abs(src[k + 1]) * 500)]; }"),
        // The counter is the same in all lanes, and is needed after the loop.
        ("", "var k = 0u; for (; k < end - first; k++) { sum -= src[(k * i) % n]; } sum += f32(k);"),
        ("", "let odd = i % 2 == 1; for (var k = end; k > first; k--) { sum += select(src[k], -src[k / 2], odd); }"),
        ("", "for (var k = first; k < end; k++) { if src[k] > 0 { other[400 * i + k - first] = sum; sum *= 0.5; } }"),
        (staged, "for (var k = first; k < end; k++) { sum += src[k] * table[k % 64] + table[ids.local.x]; }"),
    ] {
        assert!(checked_c(&over_rows(before, row)).contains("FOR_BITS"), "{row}");
    }
}

#[test]
fn a_gather_along_a_row_is_prefetched() {
    let body = "let i = id.x; if i < n { var sum = 0.0;
        for (var k = count[i]; k < count[i + 1]; k++) { sum += src[2 * count[k]]; }
        dst[i] = sum; }";
    let starts = Spelling("64", "threads = ['n']", "count[id.x] = id.x * id.x / 300;");
    let case = Case::sized(37, 9).buffer("starts", "u32", "n", "output").launch(starts, "count = 'starts'");
    let case = case.node("{ barrier = true }");
    let case = case.launch(Spelling("64", "threads = ['n']", body), "src = 'input', count = 'starts', dst = 'output'");
    assert!(checked_c(&case).contains("FETCH_ANYWHERE"));
}

#[test]
fn a_search_and_a_dense_loop_stay_in_vectors() {
    for row in [
        "var low = first; var high = end;
        while low < high { let at = (low + high) / 2; if src[at] < sum { low = at + 1; } else { high = at; } }
        sum = f32(low);",
        "for (var k = 0u; k < end - first; k++) { sum += src[k + i]; }",
    ] {
        assert!(!checked_c(&over_rows("", row)).contains("FOR_BITS"), "{row}");
    }
}

/// Each workgroup of 96 or 128 threads filters its elements, and runs `rest` over them.
fn reduced(workgroup: &str, rest: &str) -> Case {
    let (width, height) = workgroup.split_once(", ").unwrap();
    let body = format!(
        "const SIZE = {width}u * {height}u; let t = ids.local.y * {width} + ids.local.x; let i = ids.group.x * SIZE + t;
        var kept = 0.0;
        if i < n && src[i] > 0.5 {{ if src[i + 7] < 0.3 && other[i + 200] > -0.1 {{ kept = src[i + 1] * other[i]; }} }}
        sums[t] = kept; workgroupBarrier(); {rest}"
    );
    let case = Case::sized(37, 19).buffer("more", "f32", "n", "input").declare("var<workgroup> sums: array<f32, 128>;");
    case.launch(Spelling(workgroup, "groups = [8]", &body), "src = 'input', other = 'more', dst = 'output'")
}

#[test]
fn a_tree_sum_runs_only_the_gangs_that_have_work() {
    let step = "if t < half && t + half < SIZE { sums[t] += sums[t + half]; } workgroupBarrier();";
    let plain = step.replace(" && t + half < SIZE", "");
    let tree = |first: &str, step: &str| format!("for (var half = {first}; half > 0; half /= 2) {{ {step} }}");
    let [once, at_run_time] = ["64u", "u32(abs(src[0])) + 32"].map(|first| tree(first, &plain));
    let store = "if t == 0 { dst[ids.group.x] = sums[0]; }";
    for (workgroup, rest, end) in [
        ("128, 1", format!("{once} {store}"), "thread < 32;"),
        ("8, 16", format!("{once} {store}"), "thread < 32;"),
        ("128, 1", format!("{at_run_time} {store}"), "thread < min_u32("),
        ("96, 1", format!("{} {store}", tree("64u", step)), "thread < 1;"),
        // The second tree makes the same tests as the first, and every thread needs one of them afterwards.
        (
            "128, 1",
            format!(
                "{once} let total = sums[0]; workgroupBarrier(); sums[t] = kept - total; workgroupBarrier();
                {once} dst[i] = select(sums[0], total, t < 32);"
            ),
            "thread < 32;",
        ),
    ] {
        assert!(checked_c(&reduced(workgroup, &rest)).contains(end), "{workgroup}: {rest}");
    }
}

#[test]
fn a_filter_has_no_branch_for_its_later_tests() {
    let filter = "let i = id.x; if src[i] > 0.5 { var kept = 1.0; if other[i] > 0 { kept = @; } dst[i] = kept; }";
    let branches = |load: &str| {
        let case = Case::sized(32, 9).buffer("more", "f32", "2 * n", "input");
        let body = filter.replace('@', load);
        let case =
            case.launch(Spelling("32", "threads = ['n']", &body), "src = 'input', other = 'more', dst = 'output'");
        checked_c(&case).matches("if (any(").count()
    };
    // A scalar load has no mask, so it needs a lane that wants it.
    assert!(branches("other[i + n]") < branches("other[u32(abs(src[0]) * 9)]"));
}

#[test]
fn a_thread_with_several_rows_of_vectors_stores_whole_records() {
    let case = Case::sized(1024, 256).buffer("image", "f32", "4 * n", "input").buffer("sums", "f32", "4 * n", "output");
    let case = case.declare(
        "@group(0) @binding(20) var<storage> pixels: array<vec4f>;
        @group(0) @binding(21) var<storage, read_write> blurred: array<vec4f>;",
    );
    let body = "if id.x < w && id.y < h { var sum = vec4f();
        for (var k = 0u; k < 7; k++) { sum += pixels[min(id.y + k, h - 1) * w + id.x]; } blurred[id.y * w + id.x] = sum; }";
    let code =
        checked_c(&case.launch(Spelling("8, 8", "threads = ['w', 'h']", body), "pixels = 'image', blurred = 'sums'"));
    assert!(code.matches("store_whole_records").count() > 1);
}

#[test]
fn a_gpu_gathers_a_compressed_row_in_batches() {
    let body = "if id.x < n - 1 { var sum = 0.0;
        for (var k = u32(src[id.x]); k < u32(src[id.x + 1]); k++) { sum += src[u32(src[k])]; } dst[id.x] = sum; }";
    let case = Case::sized(1024, 1024).launch(Spelling("64", "threads = ['n']", body), "src = 'input', dst = 'output'");
    crate::assert_says(&case.report(Backend::Cuda), &["loads a batch at a time"]);
}
