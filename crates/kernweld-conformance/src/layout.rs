//! How a kernel's types lie over a buffer's bytes.

use half::f16;

use crate::case::{Case, cases};
use crate::value::{Value, tabulate, words};

cases![structs_and_padding, matrices, narrow_members, wide_members, uniforms, one_buffer_many_types];

fn put<T: Value>(bytes: &mut [u8], offset: usize, values: &[T]) {
    bytes[offset..offset + size_of_val(values)].copy_from_slice(bytemuck::cast_slice(values));
}

fn structs_and_padding() -> Case {
    // The header takes 16 bytes and an item 96. The last 20 bytes are no whole item.
    let before = vec![0xab_u8; 16 + 5 * 96 + 20];
    let (mut after, mut copied) = (before.clone(), vec![0xcd_u8; 5 * 96]);
    put(&mut after, 0, &[5_u32]);
    for i in 0..5 {
        let x = i as f32;
        for item in [&mut after[16 + 96 * i..], &mut copied[96 * i..]] {
            put(item, 0, &[-(i as i32)]);
            put(item, 16, &[x, x + 0.5, 2.0]);
            put(item, 28, &[7 + i as u32]);
            put(item, 32, &[1_u32]);
            put(item, 40, &[x, 3.0]);
            put(item, 48, &[2_u32]);
            put(item, 56, &[4.0, x]);
            put(item, 64, &[9.0_f32]);
            put(item, 88, &[11_u32]);
        }
    }
    Case::new(
        "struct Inner { tag: u32, at: vec2f }
        struct Item { id: i32, position: vec3f, flags: u32, inner: array<Inner, 2>, @size(20) mass: f32, @align(8) last: u32 }
        struct List { count: u32, items: array<Item> }
        var<storage, read_write> list: List;
        var<storage, read_write> copied: array<Item>;
        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {
            if i == 0u { list.count = arrayLength(&list.items); }
            let x = f32(i);
            list.items[i] = Item(-i32(i), vec3(x, 0.0, 2.0), 7u, array(Inner(1u, vec2(x, 3.0)), Inner()), 9.0, 11u);
            list.items[i].position.y = x + 0.5;
            list.items[i].flags += i;
            let inner = &list.items[i].inner[list.items[i].inner[0].tag];
            *inner = Inner(2u, vec2(4.0, x));
            copied[i] = list.items[i];
        }",
    )
    .state("list", &before, &after)
    .state("copied", &[0xcd_u8; 5 * 96], &copied)
    .threads(8)
}

fn matrices() -> Case {
    let source = tabulate(4 * 12, |at| at as f32);
    let (mut transposed, mut points) = (vec![-1.0_f32; 4 * 12], vec![-1.0_f32; 4 * 4]);
    let mut picked = Vec::new();
    for i in 0..4 {
        let cell = |column: usize, row: usize| source[12 * i + 4 * column + row];
        for row in 0..3 {
            (0..3).for_each(|column| transposed[12 * i + 4 * column + row] = cell(row, column));
            points[4 * i + row] = cell(0, row) + 2.0 * cell(1, row) + 3.0 * cell(2, row);
        }
        // Column 3 and row 3 are outside the matrix, though row 3 is inside the buffer.
        let inside = |value| if i < 3 { value } else { 0.0 };
        picked.extend([inside(cell(i % 3, 1)), inside(cell(1, i % 3)), inside(50.0), cell(2, 2), 3.0, 4.0]);
    }
    Case::new(
        "var<storage> source: array<mat3x3f>;
        var<storage, read_write> transposed: array<mat3x3f>;
        var<storage, read_write> points: array<vec3f>;
        var<storage, read_write> picked: array<mat3x2f>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {
            transposed[i] = transpose(source[i]);
            points[i] = source[i] * vec3(1.0, 2.0, 3.0);
            var m = source[i];
            m[i][0] = 50.0;
            picked[i] = mat3x2(source[i][i].y, source[i][1][i], m[i].x, m[2][2], 3.0, 4.0);
        }",
    )
    .input("source", &source)
    .state("transposed", &[-1.0; 48], &transposed)
    .state("points", &[-1.0; 16], &points)
    .output("picked", &picked)
    .threads(4)
}

/// Neighbouring threads store to the two halves of one word.
fn narrow_members() -> Case {
    let (count, half) = (67, |x: usize| f16::from_f32(x as f32));
    let (mut records, mut triples) = (vec![0xee_u8; 24 * count], vec![f16::NEG_ONE; 4 * count]);
    for (i, record) in records.chunks_mut(24).enumerate() {
        put(record, 0, &[half(i)]);
        put(record, 4, &[i as u32]);
        put(record, 8, &[half(1), half(i), half(3)]);
        put(record, 14, &[-(i as i16)]);
        put(record, 16, &[(1000 * i) as u16]);
        triples[4 * i..][..3].copy_from_slice(&[half(6), half(2 * i), half(2)]);
    }
    Case::new(
        "enable f16; enable wgpu_int16;
        struct Record { a: f16, b: u32, c: vec3h, d: i16, e: u16 }
        var<storage, read_write> records: array<Record>;
        var<storage, read_write> triples: array<vec3h>;
        var<storage, read_write> halves: array<f16>;
        var<workgroup> tile: array<f16, 128>;
        @compute @workgroup_size(128) fn main(@builtin(local_invocation_index) i: u32) {
            records[i] = Record(f16(i), i, vec3(1h, f16(i), 3h), -i16(i), u16(1000u * i));
            triples[i] = records[i].c.zyx * 2h;
            var own = array(1h, 2h, 3h);
            own[i % 3u] = f16(i);
            tile[i] = own[i % 3u];
            workgroupBarrier();
            halves[i] = tile[127u - i] + f16(records[i].d);
        }",
    )
    .state("records", &vec![0xee; 24 * count], &records)
    .state("triples", &vec![f16::NEG_ONE; 4 * count], &triples)
    .output("halves", &tabulate(count, |i| f16::from_f32(127.0 - 2.0 * i as f32)))
    .threads(128)
}

fn wide_members() -> Case {
    let (mut before, mut after) = (vec![0x11_u8; 4 + 3 * 32], vec![0x11_u8; 4 + 3 * 32]);
    for i in 0..3 {
        put(&mut before, 4 + 32 * i + 8, &[u64::from(u32::MAX) + i as u64]);
        put(&mut after, 4 + 32 * i, &[1 + i as u32 / 2]);
        put(&mut after, 4 + 32 * i + 8, &[(1 << 32) + i as u64]);
        put(&mut after, 4 + 32 * i + 16, &[-5_000_000_000_i64, i as i64]);
    }
    Case::new(
        "struct Wide { small: u32, big: u64, pair: vec2<i64> }
        var<storage, read_write> items: array<Wide>;
        var<uniform> offset: i64;
        var<workgroup> staged: array<u64, 4>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {
            staged[3u - i] = items[i].big + 1lu;
            workgroupBarrier();
            let big = staged[u64(3u - i)] + staged[0x100000000lu + u64(i)];
            items[i] = Wide(u32(big >> 32u) + i / 2u, big, vec2(offset, i64(i)));
        }",
    )
    .keys("params.offset = -5000000000")
    .state("bytes", &before, &after)
    .nodes(r#"{ kernel = "k.wgsl:main", threads = [4], args = { items = "bytes[4..100]" } }"#)
}

fn uniforms() -> Case {
    let expected =
        |rate: f32, count: f32| [rate, count, 12.0, -2.0, 6.0, 7.0, 2.0, 0.5, rate, 24.0, 1.0, 8.0, 2.5, 16.0];
    Case::new(
        "enable f16;
        requires uniform_buffer_standard_layout, pointer_composite_access;
        struct Inner { weight: f16, scale: f32 }
        struct Settings { rate: f32, count: u32, size: vec3i, inner: Inner }
        var<uniform> settings: Settings;
        var<uniform> rows: array<vec4f, 2>;
        var<uniform> turn: mat2x2f;
        var<uniform> stored: array<f32, 4>;
        override width: u32;
        @id(3) override twice = 2u * width;
        override enabled: bool = false;
        override gain = 2.5;
        override lanes = 1u;
        var<storage, read_write> out: array<f32>;
        var<workgroup> scratch: array<f32, twice>;
        @compute @workgroup_size(lanes) fn main(@builtin(local_invocation_index) i: u32) {
            scratch[i + 8u] = f32(i + 1u);
            workgroupBarrier();
            let all = array(settings.rate, f32(settings.count), f32(settings.size.x), f32(settings.size.z),
                rows[i / 4u].y, stored[3], turn[0].y, f32(settings.inner.weight), settings.inner.scale, f32(twice),
                f32(enabled), rows[1][i % 4u], gain, scratch[twice - 1u]);
            out[i] = all[i];
        }",
    )
    .keys("sizes.width = 12\nparams.rate = 0.25\nparams.count = 3")
    .input("numbers", &[3.0_f32, 4.0, 5.0, 6.0, 7.0])
    .nodes(
        r#"{ kernel = "k.wgsl:main", groups = [1], args = {
            settings = { size = ["width", 0, "10 - width"], inner = { weight = 0.5, scale = "rate" } },
            rows = [[1, 2, 3, 4], [5, 6, 7, 8]], turn = [[1, 2], [3, 4]], stored = "numbers[1..5]",
            enabled = true, lanes = "width + 4" } }"#,
    )
    .output("out", &expected(0.25, 3.0))
    .run_again()
    .set("rate", -4)
    .set("count", u32::MAX - 255)
    .expect("out", &expected(-4.0, 4294967040.0))
}

/// A thread sees its own stores through bindings of other types.
fn one_buffer_many_types() -> Case {
    let before = words(4 * 40);
    let after = tabulate(before.len(), |at| match (at % 4, (at / 4) as f32) {
        (0, i) => i.to_bits() + 1,
        (1, i) => i.to_bits() & 0xffff | u32::from(f16::from_f32(i).to_bits()) << 16,
        (2, _) => before[at].wrapping_add(before[at + 1]),
        _ => before[at],
    });
    Case::new(
        "enable f16;
        var<storage, read_write> floats: array<vec4f>;
        var<storage, read_write> integers: array<u32>;
        var<storage, read_write> halves: array<f16>;
        var<storage, read_write> counters: array<atomic<i32>>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {
            floats[i].x = f32(i);
            integers[4u * i + 1u] = integers[4u * i];
            halves[8u * i + 3u] = f16(floats[i].y);
            atomicAdd(&counters[4u * i + 2u], i32(integers[4u * i + 3u]));
            integers[4u * i] += 1u;
        }",
    )
    .state::<u8>("b", bytemuck::cast_slice(&before), bytemuck::cast_slice(&after))
    .nodes(
        r#"{ kernel = "k.wgsl:main", threads = [40], args = { floats = "b", integers = "b", halves = "b", counters = "b" } }"#,
    )
}
