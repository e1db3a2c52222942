//! Workgroup memory and barriers.

use crate::case::{Case, cases};
use crate::value::{tabulate, words};

cases![
    more_arrays_than_metal_takes,
    bounded_by_a_uniform_load,
    rows_in_trees,
    tree_after_other_warps,
    memory_starts_as_zero,
    barriers,
    barrier_after_return,
    barrier_in_divergent_loop,
    more_memory_than_apple_has
];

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
    .needs("workgroup size", |limits| limits.max_workgroup_threads >= 1024)
}

/// Enough rows that a GPU's threads each work for several. Their last steps are shuffles where there are few.
fn rows_in_trees() -> Case {
    let wgsl = "
        override GROUP: u32; override columns: u32;
        var<storage> x: array<u32>;
        var<storage, read_write> peaks: array<u32>;
        var<storage, read_write> below: array<u32>;
        var<storage, read_write> hashes: array<u32>;
        var<workgroup> partial: array<u32, GROUP>;
        var<workgroup> places: array<u32, GROUP>;
        @compute @workgroup_size(GROUP) fn peak(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) t: u32) {
            for (var i = t; i < columns; i += GROUP) { partial[t] = max(partial[t], x[row.x * columns + i]); }
            for (var half = GROUP / 2; half > 0; half /= 2) {
                workgroupBarrier();
                if t < half { partial[t] = max(partial[t], partial[t + half]); }
            }
            if t == 0 { peaks[row.x] = partial[0]; }
        }
        @compute @workgroup_size(64) fn subtract(@builtin(global_invocation_id) id: vec3u) {
            below[id.x] = peaks[id.x / columns] - x[id.x];
        }
        @compute @workgroup_size(GROUP) fn hash(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) t: u32) {
            var own = 0u;
            for (var i = t; i < columns; i += GROUP) { own = 3 * own + below[row.x * columns + columns - 1 - i]; }
            partial[t] = own;
            places[t] = t;
            workgroupBarrier();
            for (var half = GROUP / 2; half > 0; half /= 2) {
                if t < half { partial[t] = 5 * partial[t] + (partial[t + half] ^ places[t + half]); places[t] += partial[t]; }
                workgroupBarrier();
            }
            if t == 1 { hashes[row.x] = partial[0] + places[1]; }
        }";
    let hash = |row: &[u32], group: usize| {
        let peak = row.iter().max().unwrap();
        let own = |t| {
            row.iter().rev().skip(t).step_by(group).fold(0_u32, |own, x| own.wrapping_mul(3).wrapping_add(peak - x))
        };
        let (mut partial, mut places) = (tabulate(group, own), tabulate(group, |t| t as u32));
        for (half, t) in (0..group.ilog2()).rev().flat_map(|level| (0..1 << level).map(move |t| (1 << level, t))) {
            partial[t] = partial[t].wrapping_mul(5).wrapping_add(partial[t + half] ^ places[t + half]);
            places[t] = places[t].wrapping_add(partial[t]);
        }
        partial[0].wrapping_add(places[1])
    };
    let (mut case, mut nodes) = (Case::new(wgsl), String::new());
    for (number, (rows, columns, group)) in [(2200, 300, 256), (3, 1024, 256), (5, 70, 32)].into_iter().enumerate() {
        let x = words(rows * columns);
        let [input, peaks, below, hashes] = ["x", "peaks", "below", "hashes"].map(|name| format!("{name}{number}"));
        case = case.input(&input, &x).temp::<u32>(&peaks, rows).temp::<u32>(&below, x.len());
        case = case.output(&hashes, &x.chunks(columns).map(|row| hash(row, group)).collect::<Vec<_>>());
        let args = format!(
            "args = {{ GROUP = {group}, columns = {columns}, x = '{input}', peaks = '{peaks}', below = '{below}', hashes = '{hashes}' }}"
        );
        for (entry, grid, count) in
            [("peak", "groups", rows), ("subtract", "threads", x.len()), ("hash", "groups", rows)]
        {
            nodes += &format!("{{ kernel = 'k.wgsl:{entry}', {grid} = [{count}], {args} }},");
        }
    }
    case.nodes(&nodes)
}

/// The first warp has a step of its own while the others are still storing what the tree adds up.
fn tree_after_other_warps() -> Case {
    let x = words(512 * 256);
    let total = |group: &[u32]| group.iter().step_by(32).fold(0_u32, |sum, x| sum.wrapping_add(*x));
    Case::new(
        "var<storage> x: array<u32>; var<storage, read_write> totals: array<u32>; var<workgroup> s: array<u32, 32>;
        @compute @workgroup_size(256) fn main(@builtin(local_invocation_index) t: u32, @builtin(workgroup_id) g: vec3u) {
            if t % 32 == 0 { s[t / 32] = x[g.x * 256 + t]; }
            if t >= 8 && t < 32 { s[t] = 0; }
            workgroupBarrier();
            for (var half = 16u; half > 0; half /= 2) {
                if t < half { s[t] += s[t + half]; }
                workgroupBarrier();
            }
            if t == 0 { totals[g.x] = s[0]; }
        }",
    )
    .input("x", &x)
    .output("totals", &x.chunks(256).map(total).collect::<Vec<_>>())
    .threads(x.len())
}

fn more_arrays_than_metal_takes() -> Case {
    let each = |text: fn(u32) -> String| (0..40).map(text).collect::<String>();
    Case::new(format!(
        "var<storage, read_write> out: array<u32>;
        {}
        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {{
            {}
            workgroupBarrier();
            out[i] = 0u{};
        }}",
        each(|n| format!("var<workgroup> a{n}: array<u32, 8>;")),
        each(|n| format!("a{n}[i] = {n}u * i;")),
        each(|n| format!(" + a{n}[(i + {n}u) % 8u]")),
    ))
    .output("out", &tabulate(8, |i| (0..40).map(|n| n * ((i as u32 + n) % 8)).sum::<u32>()))
    .threads(8)
}

fn bounded_by_a_uniform_load() -> Case {
    Case::new(
        "var<storage> turns: u32;
        var<storage, read_write> out: array<u32>;
        var<workgroup> count: u32;
        var<workgroup> ring: array<u32, 64>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {
            if i == 5u { count = turns; }
            var own = i;
            for (var left = workgroupUniformLoad(&count); left > 0u; left--) {
                ring[i] = own;
                workgroupBarrier();
                own = ring[(i + 1u) % 64u];
                workgroupBarrier();
            }
            out[i] = own;
        }",
    )
    .input("turns", &[7_u32])
    .output("out", &tabulate(64, |i| (i as u32 + 7) % 64))
    .threads(64)
}
