//! Integer operators, built-in functions and conversions, at their edges.

use half::f16;

use crate::case::{Case, cases};
use crate::table::{Row, Table, pairs, rows};

cases![of_i32, of_u32, of_i64, of_u64, of_i16, of_u16, to_floats, bit_fields, packing, extremes_of_negations];

/// The rows that read the same for every integer type.
macro_rules! arithmetic {
    ($ty:ident) => {{
        let (min, max, minus_one) = ($ty::MIN, $ty::MAX, !0);
        let top = (1 as $ty).rotate_right(1);
        let values = [0, 1, 2, 3, 7, 31, 32, 33, 64, 1000, max / 3, max - 1, max, top, top + 1, !6, !1, minus_one];
        let first = [[min, minus_one, 1], [7, 0, 3], [max, 1, 0], [!6, 2, max], [top + 5, 67, 9]];
        Table::<$ty>::new(pairs(first, &values))
            .exact::<$ty>(rows!(x y z:
                "x + y" => x.wrapping_add(y),
                "x - y" => x.wrapping_sub(y),
                "x * y + z" => x.wrapping_mul(y).wrapping_add(z),
                "x / y" => x.checked_div(y).unwrap_or(x),
                "x % y" => x.checked_rem(y).unwrap_or(0),
                "x / T(7)" => x / 7,
                "x % T(7)" => x % 7,
                "x / T(8)" => x / 8,
                "x % T(8)" => x % 8,
                "(x * T(4)) / T(4)" => x.wrapping_mul(4) / 4,
                "(vec2(x, y) / z).y" => y.checked_div(z).unwrap_or(y),
                "x << u32(y)" => x.wrapping_shl(y as u32),
                "x >> u32(y)" => x.wrapping_shr(y as u32),
                "(x << 3u) >> 3u" => (x << 3) >> 3,
                "(x & y) ^ (~x | z)" => (x & y) ^ (!x | z),
                "abs(x)" => if x.leading_zeros() == 0 && $ty::MIN != 0 { x.wrapping_neg() } else { x },
                "min(x, y)" => x.min(y),
                "max(x, y)" => x.max(y),
                "clamp(x, y, z)" => x.max(y).min(z),
                "select(x, y, x < z)" => if x < z { y } else { x },
                "dot(vec2(x, y), vec2(z, x))" => x.wrapping_mul(z).wrapping_add(y.wrapping_mul(x)),
                "countOneBits(x)" => x.count_ones() as $ty,
                "countLeadingZeros(x)" => x.leading_zeros() as $ty,
                "countTrailingZeros(x)" => x.trailing_zeros() as $ty,
                "reverseBits(x)" => x.reverse_bits(),
                "firstTrailingBit(x)" => if x == 0 { !0 } else { x.trailing_zeros() as $ty },
                "firstLeadingBit(x)" => {
                    let magnitude = if x.leading_zeros() == 0 && $ty::MIN != 0 { !x } else { x };
                    magnitude.checked_ilog2().map_or(!0, |bit| bit as $ty)
                },
            ))
            .exact::<u32>(rows!(x y z:
                "x" => x as u32,
                "i32(x)" => x as i32 as u32,
                "bool(x)" => (x != 0).into(),
                "x < y" => (x < y).into(),
                "x >= y" => (x >= y).into(),
                "x + T(1) > x" => (x.wrapping_add(1) > x).into(),
                "x - y < x" => (x.wrapping_sub(y) < x).into(),
                "all(vec2(x, y) <= vec2(z))" => (x <= z && y <= z).into(),
                "any(vec2(x, y) == vec2(z))" => (x == z || y == z).into(),
                "x != y && !(y > z) || z == T(0)" => (x != y && y <= z || z == 0).into(),
            ))
            // Graphics drivers may round a larger one either way.
            .exact::<f32>(rows!(x y z: "x % T(1000)" => (x % 1000) as f32))
    }};
}

/// Around the ties of each size, where a conversion that rounds twice goes wrong.
fn to_floats() -> Case {
    let tie = |top: u32, is_odd: u64| 3 << (top - 1) | is_odd << (top - 23) | 1 << (top - 24);
    let ties = (24..64).flat_map(|top| [tie(top, 0), tie(top, 1)]);
    let operands = ties.flat_map(|tie: u64| [tie - 1, tie, tie + 1]).map(|x| [x; 3]).collect();
    let rows: &[Row<u64, f32>] = rows!(x y z:
        "x" => x as f32,
        "-i64(x)" => (x as i64).wrapping_neg() as f32,
        "u32(x)" => x as u32 as f32,
        "i32(x)" => x as i32 as f32,
    );
    Table::new(operands).exact(rows).case()
}

fn of_i32() -> Case {
    let table = arithmetic!(i32).exact::<i32>(rows!(x y z:
        "-x" => x.wrapping_neg(),
        "sign(x)" => x.signum(),
        "x / -1" => x.wrapping_neg(),
        "x % -3" => x % -3,
        "abs(x) < 0" => (x == i32::MIN).into(),
    ));
    table.strict_only().exact::<f32>(rows!(x y z: "x" => x as f32)).case()
}

fn of_u32() -> Case {
    let table = arithmetic!(u32).exact::<u32>(rows!(x y z:
        "x / 0x80000001u" => x / 0x8000_0001,
        "x % 0xffffffffu" => x % u32::MAX,
        "min(x - 1u, 10u)" => x.wrapping_sub(1).min(10),
        "(x + 5u) % 5u" => x.wrapping_add(5) % 5,
        "x / 3u * 3u + x % 3u" => x,
    ));
    let table = table.exact::<f16>(rows!(x y z: "x & 0x7ffu" => f16::from_f32((x & 0x7ff) as f32)));
    table.strict_only().exact::<f32>(rows!(x y z: "x" => x as f32)).case()
}

fn of_i64() -> Case {
    let table = arithmetic!(i64).exact::<i64>(rows!(x y z:
        "-x" => x.wrapping_neg(),
        "sign(x)" => x.signum(),
        "i32(x)" => (x as i32).into(),
        "u32(x)" => (x as u32).into(),
        "bitcast<u64>(x) >> 32u" => (x as u64 >> 32) as i64,
        "i64(i32(x)) < 0" => (i64::from(x as i32) < 0).into(),
        "5 <= i64(i32(x))" => (5 <= i64::from(x as i32)).into(),
    ));
    table.strict_only().exact::<f32>(rows!(x y z: "x" => x as f32)).case()
}

fn of_u64() -> Case {
    let table = arithmetic!(u64).exact::<u64>(rows!(x y z:
        "i32(x)" => x as i32 as u64,
        "x / 0x100000001lu" => x / 0x1_0000_0001,
    ));
    table.strict_only().exact::<f32>(rows!(x y z: "x" => x as f32)).case()
}

fn of_i16() -> Case {
    arithmetic!(i16).exact::<i32>(rows!(x y z: "-x" => x.wrapping_neg().into(), "u16(x)" => (x as u16).into())).case()
}

fn of_u16() -> Case {
    let rows: &[Row<u16, u32>] = rows!(x y z: "bitcast<i16>(x)" => x as i16 as u32);
    arithmetic!(u16).exact::<u32>(rows).case()
}

/// The bits of a field, with its offset and count cut to the word as WGSL does.
fn field(offset: u32, count: u32) -> (u32, u32) {
    let offset = offset.min(32);
    (offset, count.min(32 - offset))
}

fn bit_fields() -> Case {
    let mut operands = Vec::new();
    for word in [0xdead_beef, 0x1234_5678, u32::MAX] {
        for offset in [4, 0, 31, 32, u32::MAX, 1, 20] {
            operands.extend([8, 0, 32, 33, u32::MAX, 1, 12].map(|count| [word, offset, count]));
        }
    }
    let table = Table::<u32>::new(operands).exact::<u32>(rows!(x y z:
        "extractBits(x, y, z)" => {
            let (offset, count) = field(y, z);
            ((u64::from(x) >> offset) & ((1 << count) - 1)) as u32
        },
        "extractBits(i32(x), y, z)" => match field(y, z) {
            (_, 0) => 0,
            (offset, count) => ((x << (32 - offset - count)) as i32 >> (32 - count)) as u32,
        },
        "insertBits(x, ~x * 3u, y, z)" => {
            let (offset, count) = field(y, z);
            let mask = (((1_u64 << count) - 1) << offset) as u32;
            x & !mask | (!x).wrapping_mul(3).unbounded_shl(offset) & mask
        },
    ));
    table.case()
}

fn bytes(lanes: [u32; 4], narrow: fn(u32) -> u8) -> u32 {
    u32::from_le_bytes(lanes.map(narrow))
}

fn packing() -> Case {
    let values = [0, 1, 127, 128, 255, 256, 0x8081_7f80, 0x3c00_c100, 0x8000_7fff, 0xffff_ff80, u32::MAX];
    let first = [[0x8081_7f80, 0xff02_80ff, 300], [0; 3], [u32::MAX; 3], [1, 2, 3], [0xffff_ff00, 200, 5]];
    let table = Table::<u32>::new(pairs(first, &values)).exact::<u32>(rows!(x y z:
        "pack4xU8(vec4(x, y, z, 9u))" => bytes([x, y, z, 9], |lane| lane as u8),
        "pack4xI8(vec4i(vec4(x, y, z, 9u)))" => bytes([x, y, z, 9], |lane| lane as u8),
        "pack4xU8Clamp(vec4(x, y, z, 9u))" => bytes([x, y, z, 9], |lane| lane.min(255) as u8),
        "pack4xI8Clamp(vec4i(vec4(x, y, z, 9u)))" => bytes([x, y, z, 9], |lane| (lane as i32).clamp(-128, 127) as u8),
        "unpack4xU8(x).z" => x >> 16 & 255,
        "unpack4xI8(x).y" => (x >> 8) as i8 as u32,
        "unpack4xI8(x).w" => (x >> 24) as i8 as u32,
        "dot4U8Packed(x, y)" => (0..4).map(|n| (x >> (8 * n) & 255) * (y >> (8 * n) & 255)).sum(),
        "dot4I8Packed(x, y)" => {
            (0..4).map(|n| i32::from((x >> (8 * n)) as i8) * i32::from((y >> (8 * n)) as i8)).sum::<i32>() as u32
        },
        "pack4x8unorm(unpack4x8unorm(x))" => x,
        "pack2x16unorm(unpack2x16unorm(x))" => x,
        "pack4x8snorm(unpack4x8snorm(x))" => u32::from_le_bytes(x.to_le_bytes().map(|b| (b as i8).max(-127) as u8)),
        "pack2x16snorm(unpack2x16snorm(x)) >> 16u" => u32::from(((x >> 16) as i16).max(-32767) as u16),
        "round(unpack4x8unorm(x).y * 255.0)" => x >> 8 & 255,
        "i32(round(unpack4x8snorm(x).x * 127.0))" => (x as i8).max(-127) as u32,
        "round(unpack2x16unorm(x).y * 65535.0)" => x >> 16,
        "i32(round(unpack2x16snorm(x).x * 32767.0))" => (x as i16).max(-32767) as u32,
    ));
    let rows: &[Row<u32, f32>] = rows!(x y z:
        "unpack2x16float(x).x" => f16::from_bits(x as u16).to_f32(),
        "unpack2x16float(x).y" => f16::from_bits((x >> 16) as u16).to_f32(),
    );
    table.exact::<f32>(rows).case()
}

/// NVIDIA's compilers unroll this loop, and would fuse its extremes in pairs and lose half of the negations.
fn extremes_of_negations() -> Case {
    let row = |first: i32| {
        let negated = || (first..1120).step_by(144).map(|i| -(i % 9));
        let (a, b) = (-(first % 9), -(first % 7));
        let least = negated().map(i32::cast_unsigned).filter(|&it| it != 0).min().unwrap_or(u32::MAX);
        let counted = (0..first + 9).map(|k| (-k).max(k - 300).max(-200)).sum();
        [
            negated().max().unwrap_or(0),
            least.cast_signed(),
            a.max(-5).max(b),
            a.max(b).max(-3),
            (a + 4).clamp(0, 3),
            counted,
        ]
    };
    Case::new(
        "var<storage, read_write> found: array<array<i32, 6>>;
        @compute @workgroup_size(48) fn main(@builtin(global_invocation_id) id: vec3u) {
            var most = -100;
            var least = 0xffffffffu;
            for (var i = id.x; i < 1120u; i += 144u) {
                most = max(-i32(i % 9u), most);
                least = min(0u - max(i % 9u, 1u), least);
            }
            var counted = 0;
            for (var k = 0; k < i32(id.x) + 9; k++) { counted += max(max(-k, k - 300), -200); }
            let a = -i32(id.x % 9u);
            let b = -i32(id.x % 7u);
            found[id.x] = array(most, i32(least), max(max(a, -5), b), max(max(a, b), -3), clamp(a + 4, 0, 3), counted);
        }",
    )
    .output("found", &(0..144).flat_map(row).collect::<Vec<_>>())
    .threads(144)
}
