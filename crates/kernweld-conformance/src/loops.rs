//! Loops of nodes: counts, counters and `until`.

use crate::case::{Case, cases};
use crate::value::{tabulate, words};

cases![
    nested,
    counters_as_counts,
    until,
    until_at_any_pass,
    nested_until,
    ping_pong,
    very_long,
    until_around_barriers,
    formulas_past_32_bits
];

/// `note` folds a value into a hash, so the order of all passes shows. `raise` sets a flag on every `period`th call.
const KERNELS: &str = "
    var<storage, read_write> hash: u32;
    var<uniform> value: vec2u;
    @compute @workgroup_size(1) fn note() { hash = hash * 31u + value.x * 7u + value.y + 1u; }

    var<storage, read_write> calls: u32;
    var<storage, read_write> flag: u32;
    var<uniform> period: u32;
    @compute @workgroup_size(1) fn raise() { calls++; flag = u32(calls % period == 0u) << 31u; }

    var<storage, read_write> visits: array<f32>;
    var<uniform> weight: f32;
    @compute @workgroup_size(2) fn visit(@builtin(global_invocation_id) id: vec3u) { visits[id.x] += weight; }";

fn hash(notes: impl IntoIterator<Item = (u32, u32)>) -> [u32; 1] {
    [notes.into_iter().fold(0_u32, |hash, (x, y)| hash.wrapping_mul(31).wrapping_add(7 * x + y + 1))]
}

fn nested() -> Case {
    let expected = |rows: u32| hash((0..rows).flat_map(|i| (0..3).map(move |j| (i, j)).chain([(rows, i); 2])));
    let case = Case::new(KERNELS).keys("params.rows = 4").output("hash", &expected(4)).nodes(
        r#"{ repeat = "rows", counter = "i", body = [
            { repeat = 3, counter = "j", body = [{ kernel = "k.wgsl:note", threads = [1], args = { value = ["i", "j"] } }] },
            { repeat = 2, body = [{ kernel = "k.wgsl:note", threads = [1], args = { value = ["rows", "i"] } }] },
        ] }"#,
    );
    [0, 1, 150].into_iter().fold(case, |case, rows| case.run_again().set("rows", rows).expect("hash", &expected(rows)))
}

fn counters_as_counts() -> Case {
    let visits = |reach: fn(usize) -> usize, weight: fn(usize) -> usize| {
        tabulate(90, |at| (0..40).filter(|&t| at < reach(t)).map(weight).sum::<usize>() as f32)
    };
    Case::new(KERNELS)
        .output("by_threads", &visits(|t| t.next_multiple_of(2), |t| t))
        .output("by_groups", &visits(|t| 2 * t, |_| 1))
        .output("hash", &hash((0..40).flat_map(|t| (0..t).map(move |j| (t, j)))))
        .nodes(
            r#"{ repeat = 40, counter = "t", body = [
                { kernel = "k.wgsl:visit", threads = ["t"], args = { visits = "by_threads", weight = "t" } },
                { kernel = "k.wgsl:visit", groups = ["t"], args = { visits = "by_groups", weight = 1 } },
                { repeat = "t", counter = "j", body = [{ kernel = "k.wgsl:note", threads = [1], args = { value = ["t", "j"] } }] },
            ] }"#,
        )
}

/// A GPU queues passes ahead, in rounds. The loop may end anywhere in one, by its flag or by its count.
fn until_at_any_pass() -> Case {
    let body = r#"until = "flag", body = [
        { kernel = "k.wgsl:visit", threads = [4], args = { weight = 1 } },
        { kernel = "k.wgsl:raise", threads = [1] },
        { kernel = "k.wgsl:apart", threads = [4] },
        { kernel = "k.wgsl:note", threads = [1], args = { value = [1, 2] } },
    ]"#;
    let case = Case::new(format!("{KERNELS} @compute @workgroup_size(4) fn apart(@builtin(local_invocation_index) t: u32) {{ copies[t] = visits[3 - t] + f32(calls); }} var<storage, read_write> copies: array<f32>;")).buffer::<f32>("copies", "output", 4).keys("params = { period = 1, most = 0 }");
    let case = case.buffer::<u32>("flag", "state", 1).buffer::<f32>("visits", "output", 4);
    let case = case.buffer::<u32>("calls", "output", 1).buffer::<u32>("hash", "output", 1);
    let case =
        case.nodes(&format!(r#"{{ repeat = 2, body = [{{ repeat = 37, {body} }}, {{ repeat = "most", {body} }}] }}"#));
    [(1, 0), (2, 50), (5, 16), (6, 3), (16, 32), (17, 35), (21, 19), (37, 1), (45, 70), (1000, 33)].into_iter().fold(
        case,
        |case, (period, most)| {
            let passes = [37, most, 37, most]
                .into_iter()
                .fold(0, |calls: u32, count: u32| calls + count.min(period - calls % period));
            let case = case.run_again().set("period", period).set("most", most).expect("calls", &[passes]);
            case.expect("copies", &[2.0 * passes as f32; 4]).expect("hash", &hash((0..passes).map(|_| (1, 2))))
        },
    )
}

/// The pass that raises the flag still ends, and a flag that is already raised allows one pass.
fn until() -> Case {
    let after = |case: Case, passes: u32| {
        let raised = passes > 0 && passes < 200;
        case.expect("calls", &[passes])
            .expect("hash", &hash((0..passes).map(|t| (t, 0)).chain((0..if raised { 1 } else { 5 }).map(|t| (t, 1)))))
    };
    let case = Case::new(KERNELS)
        .keys("params.period = 5\nparams.most = 200")
        .buffer::<u32>("hash", "output", 1)
        .buffer::<u32>("calls", "output", 1)
        .temp::<u32>("flags", 3)
        .nodes(
            r#"{ fill = "flags[0..1]", value = 1 },
            { repeat = "most", until = "flags[1..3]", counter = "t", body = [
                { kernel = "k.wgsl:raise", threads = [1], args = { flag = "flags[1..2]" } },
                { kernel = "k.wgsl:note", threads = [1], args = { value = ["t", 0] } },
            ] },
            { repeat = 5, until = "flags[1..2]", counter = "u", body = [
                { kernel = "k.wgsl:note", threads = [1], args = { value = ["u", 1] } },
            ] }"#,
        );
    let periods = [1, 32, 33, 130, 1000].into_iter();
    let case =
        periods.fold(after(case, 5), |case, period| after(case.run_again().set("period", period), period.min(200)));
    after(case.run_again().set("most", 0), 0)
}

fn nested_until() -> Case {
    let notes = (0..3).flat_map(|i| (0..37).map(move |j| (i, j)).chain([(i, 99)]));
    Case::new(KERNELS)
        .temp::<u32>("inner", 1)
        .temp::<u32>("outer", 1)
        .output("inner_calls", &[3 * 37_u32])
        .output("outer_calls", &[3_u32])
        .output("hash", &hash(notes))
        .state("a", &[1_u32], &[2])
        .state("b", &[2_u32], &[1])
        .nodes(
            r#"{ repeat = 4000000000, until = "outer", counter = "i", body = [
                { kernel = "k.wgsl:raise", threads = [1], args = { flag = "outer", calls = "outer_calls", period = 3 } },
                { repeat = 100, until = "inner", counter = "j", body = [
                    { kernel = "k.wgsl:raise", threads = [1], args = { flag = "inner", calls = "inner_calls", period = 37 } },
                    { kernel = "k.wgsl:note", threads = [1], args = { value = ["i", "j"] } },
                    { swap = ["a", "b"] },
                ] },
                { kernel = "k.wgsl:note", threads = [1], args = { value = ["i", 99] } },
            ] }"#,
        )
}

/// The state ends in its own buffer after any number of swaps, and nothing is cleared between passes.
fn ping_pong() -> Case {
    let advance = |field: &[u32], passes: u32| {
        let (mut field, mut next) = (field.to_vec(), vec![0_u32; field.len()]);
        for _ in 0..passes {
            next = tabulate(300, |i| next[i].wrapping_add(field[(i + 299) % 300] ^ field[(i + 1) % 300] >> 1));
            std::mem::swap(&mut field, &mut next);
        }
        field
    };
    let mut field = advance(&words(300), 3 + 5);
    let body = r#"body = [{ kernel = "k.wgsl:step", threads = [300] }, { swap = ["field", "next"] }]"#;
    let mut case = Case::new(
        "var<storage> field: array<u32>;
        var<storage, read_write> next: array<u32>;
        @compute @workgroup_size(64) fn step(@builtin(global_invocation_id) id: vec3u) {
            next[id.x] += field[(id.x + 299u) % 300u] ^ (field[(id.x + 1u) % 300u] >> 1u);
        }",
    )
    .keys("params.passes = 3")
    .state("field", &words(300), &field)
    .temp::<u32>("next", 300)
    .nodes(&format!(r#"{{ repeat = "passes", {body} }}, {{ repeat = 5, {body} }}"#));
    for passes in [0, 4, 1] {
        field = advance(&field, passes + 5);
        case = case.run_again().set("passes", passes).expect("field", &field);
    }
    case
}

/// More passes than 16 bits count, and a number that no unrolling divides.
fn very_long() -> Case {
    Case::new(KERNELS).output("hash", &hash((0..2053).map(|t| (t, 0)))).output("visits", &[66_001.0_f32; 2]).nodes(
        r#"{ repeat = 66001, body = [{ kernel = "k.wgsl:visit", groups = [1], args = { weight = 1 } }] },
        { repeat = 2053, counter = "t", body = [{ kernel = "k.wgsl:note", threads = [1], args = { value = ["t", 0] } }] }"#,
    )
}

/// The loop's first launch stores to the flag that its barriers stand under, and takes all of WebGPU's workgroup memory.
fn until_around_barriers() -> Case {
    let reverse = "
        var<storage, read_write> cells: array<u32>;
        var<workgroup> tile: array<u32, 4096>;
        @compute @workgroup_size(64) fn reverse(@builtin(local_invocation_index) i: u32) {
            for (var at = i; at < 4096u; at += 64u) { tile[at] = cells[at] + 1u; }
            workgroupBarrier();
            for (var at = i; at < 4096u; at += 64u) { cells[at] = tile[4095u - at]; }
        }";
    Case::new(format!("{KERNELS}{reverse}"))
        .state("cells", &tabulate(4096, |at| at as u32), &tabulate(4096, |at| 4098 - at as u32))
        .state("calls", &[0_u32], &[3])
        .temp::<u32>("flag", 1)
        .nodes(
            r#"{ repeat = 50, until = "flag", body = [
                { kernel = "k.wgsl:reverse", groups = [1] },
                { kernel = "k.wgsl:raise", threads = [1], args = { period = 3 } },
            ] }"#,
        )
}

fn formulas_past_32_bits() -> Case {
    let values = |t: i64| (((t - 20) * 5_000_000_029).div_euclid(70_001).rem_euclid(1_000_003), (t << 33) >> 31);
    Case::new(KERNELS)
        .keys("params.passes = 40\nparams.large = 5000000029")
        .output("hash", &hash((0..40).map(values).map(|(x, y)| (x as u32, y as u32))))
        .nodes(
            r#"{ repeat = "passes", counter = "t", body = [{ kernel = "k.wgsl:note", threads = [1], args = { value = [
                "(t - 20) * large / 70001 % 1000003", "(t << 33) >> 31",
            ] } }] }"#,
        )
}
