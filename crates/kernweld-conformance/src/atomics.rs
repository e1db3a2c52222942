//! Atomics of every kind, with many threads on few cells.

use crate::case::{Case, cases};
use crate::value::{Value, tabulate, words};

cases![on_u32, on_i32, on_u64, on_i64, min_and_max_on_u64, on_f32, old_values, bins_of_u32, bins_of_u64, bins_of_f32];

const THREADS: usize = 640;

/// Every update, to storage directly and by way of workgroup memory.
macro_rules! updates {
    ($ty:ident) => {{
        let source: Vec<$ty> = bytemuck::pod_collect_to_vec(&words(THREADS * size_of::<$ty>() / 4));
        let fold = |start, combine: fn($ty, $ty) -> $ty| source.iter().copied().fold(start, combine);
        let before = [5, 5, $ty::MAX, $ty::MIN, !0, 0, 5, 1, 1];
        let after = [
            fold(5, $ty::wrapping_add),
            fold(5, $ty::wrapping_sub),
            fold($ty::MAX, $ty::min),
            fold($ty::MIN, $ty::max),
            fold(!0, |all, x| all & (x | 0x0ff0)),
            fold(0, |any, x| any | (x & 0x0ff0)),
            fold(5, |all, x| all ^ x),
            77,
            fold(1, |product, x| product.wrapping_mul(x | 1)),
        ];
        let staged = source.chunks(64).flat_map(|group| {
            let fold = |combine: fn($ty, $ty) -> $ty| group.iter().copied().fold(0, combine);
            [fold($ty::wrapping_add), fold($ty::min), fold($ty::max), fold(|all, x| all ^ x)]
        });
        Case::new(format!("alias T = {};{UPDATES}", stringify!($ty)))
            .input("source", &source)
            .state("cells", &before, &after)
            .output("staged", &staged.collect::<Vec<_>>())
            .threads(THREADS)
    }};
}

const UPDATES: &str = "
    var<storage> source: array<T>;
    var<storage, read_write> cells: array<atomic<T>>;
    var<storage, read_write> staged: array<T>;
    var<workgroup> local: array<atomic<T>, 4>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) i: u32) {
        let x = source[id.x];
        atomicAdd(&cells[0], x);
        atomicSub(&cells[1], x);
        atomicMin(&cells[2], x);
        atomicMax(&cells[3], x);
        atomicAnd(&cells[4], x | T(0x0ff0));
        atomicOr(&cells[5], x & T(0x0ff0));
        atomicXor(&cells[6], x);
        atomicStore(&cells[7], T(77));
        var seen = atomicLoad(&cells[8]);
        loop {
            let attempt = atomicCompareExchangeWeak(&cells[8], seen, seen * (x | T(1)));
            if attempt.exchanged { break; }
            seen = attempt.old_value;
        }
        atomicAdd(&local[0], x);
        atomicMin(&local[1], x);
        atomicMax(&local[2], x);
        atomicXor(&local[3], x);
        workgroupBarrier();
        if i < 4u { staged[id.x / 64u * 4u + i] = atomicLoad(&local[i]); }
    }";

fn on_u32() -> Case {
    updates!(u32)
}

fn on_i32() -> Case {
    updates!(i32)
}

fn on_u64() -> Case {
    updates!(u64).needs("u64", |limits| limits.int64_atomics)
}

fn on_i64() -> Case {
    updates!(i64).needs("i64", |limits| limits.int64_atomics)
}

/// The only 64-bit atomics that Apple's GPUs have.
fn min_and_max_on_u64() -> Case {
    let key = |i: usize| ((i as u64 * 37 % 101) << 32) | i as u64;
    let keys = || (0..THREADS).map(key);
    Case::new(
        "var<storage, read_write> ends: array<atomic<u64>, 2>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            let key = (u64(id.x * 37u % 101u) << 32u) | u64(id.x);
            atomicMin(&ends[0], key + 9lu);
            atomicMax(&ends[1], key);
        }",
    )
    .state("ends", &[u64::MAX, 0], &[keys().min().unwrap() + 9, keys().max().unwrap()])
    .threads(THREADS)
    .needs("u64", |limits| limits.int64_atomic_min_max)
}

fn on_f32() -> Case {
    Case::new(
        "struct Totals { count: atomic<u32>, sum: atomic<f32> }
        var<storage, read_write> sums: array<atomic<f32>>;
        var<storage, read_write> totals: Totals;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            atomicAdd(&sums[id.x % 2u], 0.5);
            atomicSub(&sums[2], 2.0);
            if id.x == 9u { atomicStore(&sums[4], atomicExchange(&sums[3], 8.0) + 1.0); }
            atomicAdd(&totals.count, 1u);
            atomicAdd(&totals.sum, 0.25);
        }",
    )
    .state("sums", &[1.0_f32; 5], &[161.0, 161.0, -1279.0, 8.0, 2.0])
    .output::<u8>("totals", bytemuck::cast_slice(&[640, 160_f32.to_bits()]))
    .threads(THREADS)
}

/// Each thread gets its own old value, and a later launch reads the same cells plainly.
fn old_values() -> Case {
    let multiples: Vec<u32> = (0..THREADS as u32).step_by(3).collect();
    Case::new(
        "var<storage, read_write> cells: array<atomic<u32>, 4>;
        var<storage, read_write> queue: array<u32>;
        var<storage, read_write> passed: array<u32>;
        var<storage> plain: array<u32, 4>;
        var<storage, read_write> counts: vec2u;
        @compute @workgroup_size(64) fn race(@builtin(global_invocation_id) id: vec3u) {
            if id.x % 3u == 0u { queue[atomicAdd(&cells[0], 1u)] = id.x; }
            passed[id.x] = atomicExchange(&cells[1], id.x + 1u);
            if atomicCompareExchangeWeak(&cells[2], 0u, id.x + 1u).exchanged { atomicAdd(&cells[3], 1u); }
        }
        @compute @workgroup_size(1) fn finish() {
            passed[arrayLength(&passed) - 1u] = plain[1];
            counts = vec2(plain[0], plain[3]);
        }",
    )
    .temp::<u32>("cells", 4)
    .output("counts", &[multiples.len() as u32, 1])
    .unordered_output("queue", multiples)
    .unordered_output("passed", tabulate(THREADS + 1, |i| i as u32))
    .nodes(
        r#"{ kernel = "k.wgsl:race", threads = [640] },
        { kernel = "k.wgsl:finish", threads = [1], args = { plain = "cells" } }"#,
    )
}

/// Enough updates for private sums, in tables of one cell, of a few and of many. One workgroup is not full, and the
/// values are small whole numbers, so that a float's sum is exact in any order.
fn bins<T: Value>(of: fn(u32) -> T) -> Case {
    const COUNT: usize = 70_001;
    let keys = words(COUNT);
    let totals = |bins: usize| {
        let mut totals = vec![1; bins];
        keys.iter().for_each(|&key| totals[key as usize % bins] += key >> 29);
        totals.into_iter().map(of).collect::<Vec<_>>()
    };
    let mut case = Case::new(format!(
        "alias T = {};
        var<storage> keys: array<u32>;
        var<storage, read_write> one: array<atomic<T>>;
        var<storage, read_write> few: array<atomic<T>>;
        var<storage, read_write> many: array<atomic<T>>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            if id.x >= arrayLength(&keys) {{ return; }}
            let key = keys[id.x];
            atomicAdd(&one[0], T(key >> 29u));
            atomicAdd(&few[key % 7u], T(key >> 29u));
            if key >> 29u != 0u {{ atomicAdd(&many[key % 200u], T(key >> 29u)); }}
        }}",
        T::NAME
    ));
    for (name, bins) in [("one", 1), ("few", 7), ("many", 200)] {
        case = case.state(name, &vec![of(1); bins], &totals(bins));
    }
    case.input("keys", &keys).threads(COUNT)
}

fn bins_of_u32() -> Case {
    bins(|total| total)
}

fn bins_of_u64() -> Case {
    bins(u64::from).needs("u64", |limits| limits.int64_atomics)
}

fn bins_of_f32() -> Case {
    bins(|total| total as f32)
}
