//! Workgroup memory and barriers.

use crate::case::{Case, cases};
use crate::value::{tabulate, words};

cases![memory_starts_as_zero, barriers, barrier_after_return, barrier_in_divergent_loop, more_memory_than_apple_has];

/// Each workgroup leaves its memory dirty for the next, and for the next launch.
fn memory_starts_as_zero() -> Case {
    let launch = r#"{ kernel = "k.wgsl:main", groups = [300] }"#;
    Case::new(
        "struct Mixed { flag: bool, at: vec3f, count: atomic<u32> }
        var<workgroup> tile: array<u32, 1000>;
        var<workgroup> half_written: array<u32, 48>;
        var<workgroup> mixed: array<Mixed, 3>;
        var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(48) fn main(@builtin(local_invocation_index) i: u32, @builtin(global_invocation_id) id: vec3u) {
            if i < 24u { half_written[i] = 2u; }
            atomicAdd(&mixed[i % 3u].count, 1u);
            workgroupBarrier();
            var sum = half_written[47u - i] + u32(mixed[i % 3u].flag) + u32(mixed[i % 3u].at.z) + atomicLoad(&mixed[i % 3u].count);
            for (var at = i; at < 1000u; at += 48u) { sum += tile[999u - at]; }
            workgroupBarrier();
            for (var at = i; at < 1000u; at += 48u) { tile[at] = 1000u; }
            half_written[i] = 1000u;
            if i < 3u { mixed[i].flag = true; mixed[i].at = vec3(1000.0); }
            workgroupBarrier();
            out[id.x] += sum + tile[i + 1u] + half_written[47u - i] + u32(mixed[i % 3u].at.z) + u32(mixed[i % 3u].flag);
        }",
    )
    .output("out", &tabulate(300 * 48, |at| 2 * (3017 + if at % 48 >= 24 { 2_u32 } else { 0 })))
    .nodes(&[launch; 2].join(","))
}

fn barriers() -> Case {
    let source = words(3 * 120);
    let sums: Vec<u32> = source.chunks(120).map(|group| group.iter().fold(0_u32, |a, b| a.wrapping_add(*b))).collect();
    let rotated = tabulate(source.len(), |at| {
        let (group, passes) = (at / 120, source[at / 120 * 120] as usize % 4 + 1);
        source[120 * group + (119 - at % 120 + 7 * passes) % 120]
    });
    Case::new(
        "var<storage> source: array<u32>;
        var<storage, read_write> sums: array<u32>;
        var<storage, read_write> through: array<u32>;
        var<storage, read_write> rotated: array<u32>;
        var<workgroup> tile: array<u32, 120>;
        var<workgroup> passes: u32;
        fn total(i: u32, value: u32) -> u32 {
            tile[i] = value;
            for (var stride = 64u; stride > 0u; stride >>= 1u) {
                workgroupBarrier();
                if i < stride { tile[i] += tile[i + stride]; }
            }
            return workgroupUniformLoad(&tile[0]);
        }
        @compute @workgroup_size(6, 5, 4) fn main(@builtin(local_invocation_index) i: u32, @builtin(workgroup_id) group: vec3u) {
            let base = 120u * group.y;
            var value = source[base + i];
            let sum = total(i, value);
            if i == 77u { sums[group.y] = sum; }
            if i == 0u { passes = value % 4u + 1u; }
            for (var left = workgroupUniformLoad(&passes); left > 0u; left--) {
                tile[i] = value;
                workgroupBarrier();
                value = tile[(i + 7u) % 120u];
                workgroupBarrier();
            }
            through[base + i] = value;
            storageBarrier();
            rotated[base + i] = through[base + 119u - i];
        }",
    )
    .input("source", &source)
    .temp::<u32>("through", source.len())
    .output("sums", &sums)
    .output("rotated", &rotated)
    .nodes(r#"{ kernel = "k.wgsl:main", groups = [1, 3] }"#)
}

fn barrier_after_return() -> Case {
    let source = words(150);
    let neighbour = |at: usize| source.get(at / 128 * 128 + (at + 40) % 128).copied().unwrap_or(0);
    Case::new(
        "var<storage> source: array<u32>;
        var<storage, read_write> out: array<u32>;
        var<workgroup> tile: array<u32, 128>;
        @compute @workgroup_size(128) fn main(@builtin(local_invocation_index) i: u32, @builtin(global_invocation_id) id: vec3u) {
            if id.x >= arrayLength(&source) { return; }
            tile[i] = source[id.x];
            workgroupBarrier();
            let seen = tile[(i + 40u) % 128u];
            if i % 3u == 0u { return; }
            workgroupBarrier();
            out[id.x] = seen + 1u;
        }",
    )
    .input("source", &source)
    .output("out", &tabulate(256, |at| if at >= 150 || at % 128 % 3 == 0 { 0 } else { neighbour(at).wrapping_add(1) }))
    .threads(256)
    .warns("barrier")
}

/// Threads leave the loop at different passes, and the others go on exchanging values.
fn barrier_in_divergent_loop() -> Case {
    let mut tile = tabulate(96, |i| i as u32);
    for pass in 0..7 {
        tile = tabulate(96, |i| if pass < i % 7 { tile[i] + tile[(i + 33) % 96] } else { tile[i] });
    }
    Case::new(
        "var<storage, read_write> out: array<u32>;
        var<workgroup> tile: array<u32, 96>;
        @compute @workgroup_size(96) fn main(@builtin(local_invocation_index) i: u32, @builtin(global_invocation_id) id: vec3u) {
            tile[i] = i;
            for (var round = 0u; ; round++) {
                if round == i % 7u { out[id.x] = tile[i]; return; }
                workgroupBarrier();
                let other = tile[(i + 33u) % 96u];
                workgroupBarrier();
                tile[i] += other;
            }
        }",
    )
    .output("out", &tile.repeat(2))
    .threads(192)
    .warns("barrier")
}

fn more_memory_than_apple_has() -> Case {
    Case::new(
        "var<storage, read_write> out: array<u32>;
        var<workgroup> tile: array<u32, 10240>;
        @compute @workgroup_size(1024) fn main(@builtin(local_invocation_index) i: u32) {
            for (var at = i; at < 10240u; at += 1024u) { tile[at] = at; }
            workgroupBarrier();
            out[i] = tile[10239u - 10u * i];
        }",
    )
    .output("out", &tabulate(1024, |i| 10239 - 10 * i as u32))
    .threads(1024)
    .needs("workgroup memory", |limits| limits.max_workgroup_memory_bytes >= 40960)
}
