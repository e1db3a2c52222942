//! Threads that loop along a line, whose loads the optimizer takes ahead or in another order.

use crate::case::{Case, cases};
use crate::value::words;

cases![
    along_rows,
    along_ragged_rows,
    along_columns,
    shared_rows,
    shared_ragged_rows,
    exchange_after_a_long_sum,
    loads_among_stores
];

const LINES: usize = 70;

/// A sweep forwards and one backwards, which reads what the first has stored. `steps` lead to the next line and to
/// the next cell.
fn sweeps(len: usize, steps: [usize; 2]) -> Case {
    let source = words(LINES * len);
    let mut swept = source.clone();
    for line in 0..LINES {
        let (cells, mut carried) = ((0..len).map(|k| line * steps[0] + k * steps[1]), 1_u32);
        for at in cells.clone().chain(cells.rev().skip(1)) {
            carried = carried.wrapping_mul(3).wrapping_add(swept[at]);
            swept[at] = carried;
        }
    }
    let [to_line, to_cell] = steps;
    Case::new(format!(
        "var<storage> source: array<u32>;
        var<storage, read_write> swept: array<u32>;
        @compute @workgroup_size(32) fn main(@builtin(global_invocation_id) id: vec3u) {{
            if id.x >= {LINES}u {{ return; }}
            var carried = 1u;
            for (var k = 0u; k < {len}u; k++) {{
                let at = id.x * {to_line}u + k * {to_cell}u;
                carried = 3u * carried + source[at];
                swept[at] = carried;
            }}
            for (var k = {len} - 2; k >= 0; k--) {{
                let at = id.x * {to_line}u + u32(k) * {to_cell}u;
                carried = 3u * carried + swept[at];
                swept[at] = carried;
            }}
        }}"
    ))
    .input("source", &source)
    .output("swept", &swept)
    .threads(LINES)
}

fn along_rows() -> Case {
    sweeps(256, [256, 1])
}

/// No row but the first is aligned, and the last batch is not full.
fn along_ragged_rows() -> Case {
    sweeps(203, [203, 1])
}

fn along_columns() -> Case {
    sweeps(203, [1, LINES])
}

/// Four stores and four loads that each fill 16 bytes. Were both joined, the loads would pass three of the stores.
fn loads_among_stores() -> Case {
    let source = words(4);
    Case::new(
        "var<storage> source: array<u32>;
        var<storage, read_write> cells: array<u32>;
        var<storage, read_write> seen: array<u32>;
        @compute @workgroup_size(1) fn main() {
            cells[3] = source[3]; cells[2] = source[2]; cells[1] = source[1];
            cells[0] += source[0];
            seen[0] = cells[1] ^ (cells[2] + cells[3]);
        }",
    )
    .input("source", &source)
    .output("cells", &source)
    .output("seen", &[source[1] ^ source[2].wrapping_add(source[3])])
    .threads(1)
}

/// A workgroup sums a row, and then subtracts the sum from it in place. Each thread's part depends on its order.
fn centred(len: usize) -> Case {
    const GROUP: usize = 64;
    let rows = words(LINES * len);
    let mut centred = rows.clone();
    for row in centred.chunks_mut(len) {
        let step = |part: u32, cell: &u32| part.wrapping_mul(3).wrapping_add(*cell);
        let sum = (0..GROUP).map(|lane| row[lane..].iter().step_by(GROUP).fold(1, step)).fold(0, u32::wrapping_add);
        row.iter_mut().for_each(|cell| *cell = cell.wrapping_sub(sum));
    }
    Case::new(format!(
        "var<storage, read_write> rows: array<u32>;
        var<workgroup> parts: array<u32, {GROUP}>;
        @compute @workgroup_size({GROUP})
        fn main(@builtin(local_invocation_index) lane: u32, @builtin(workgroup_id) group: vec3u) {{
            var part = 1u;
            for (var k = lane; k < {len}u; k += {GROUP}u) {{ part = 3u * part + rows[group.x * {len}u + k]; }}
            parts[lane] = part;
            workgroupBarrier();
            var sum = 0u;
            for (var other = 0u; other < {GROUP}u; other++) {{ sum += parts[other]; }}
            for (var k = lane; k < {len}u; k += {GROUP}u) {{ rows[group.x * {len}u + k] -= sum; }}
        }}"
    ))
    .state("rows", &rows, &centred)
    .threads(LINES * GROUP)
}

fn shared_rows() -> Case {
    centred(512)
}

fn shared_ragged_rows() -> Case {
    centred(203)
}

/// More loads than go ahead at once stand between a store and the barrier that shows it to another thread.
fn exchange_after_a_long_sum() -> Case {
    let source = words(3 * 4096);
    let sum = |lane: usize| source[lane..].iter().step_by(256).fold(0, |sum: u32, &cell| sum.wrapping_add(cell));
    let sums = Vec::from_iter((0..256).map(|lane| sum(lane).wrapping_add(!source[255 - lane])));
    Case::new(
        "var<storage> source: array<u32>;
        var<storage, read_write> passed: array<u32>;
        var<storage, read_write> sums: array<u32>;
        @compute @workgroup_size(256) fn main(@builtin(local_invocation_index) lane: u32) {
            passed[lane] = ~source[lane];
            var sum = 0u;
            for (var k = lane; k < 4096u; k += 256u) { sum += source[k] + source[k + 4096u] + source[k + 8192u]; }
            storageBarrier();
            sums[lane] = sum + passed[255u - lane];
        }",
    )
    .input("source", &source)
    .temp::<u32>("passed", 256)
    .output("sums", &sums)
    .threads(256)
}
