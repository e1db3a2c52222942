//! Imports small kernels and runs them on the interpreter.

use std::sync::atomic::AtomicBool;

use super::{Module, Overrides};
use crate::diagnostic::{Sources, Span};
use crate::graph::{Function, Number};
use crate::{interpret, ir};

fn import(source: &str, overrides: &[(&str, i32)]) -> Result<Function, String> {
    let import = || {
        let mut sources = Sources::default();
        let file = sources.add("test.wgsl", source);
        let given = overrides.iter().map(|&(name, value)| (name.to_owned(), (Number::from(value), Span::NONE)));
        let function = Module::parse(&mut sources, &[file], ("", Span::NONE), None).and_then(|module| {
            let function =
                module.import(module.entry("main", Span::NONE)?, &given.collect::<Overrides>(), &Default::default())?;
            ir::verify(&function.kernel).map(|()| function)
        });
        function.map_err(|error| sources.render(&error))
    };
    let deep = std::thread::Builder::new().stack_size(512 << 20);
    std::thread::scope(|scope| deep.spawn_scoped(scope, import).unwrap().join().unwrap())
}

/// Runs one workgroup of a kernel whose only binding starts as `words`.
fn run(source: &str, overrides: &[(&str, i32)], words: &[u32]) -> Vec<u32> {
    let function = import(source, overrides).unwrap_or_else(|error| panic!("{error}"));
    let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    interpret::run(
        &function.kernel,
        [1; 3],
        &[],
        &mut [interpret::Bytes::Exclusive(&mut bytes)],
        &AtomicBool::new(false),
    )
    .unwrap();
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

const OUT: &str = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;";

/// Runs `body` on one thread, with `out` starting as zeros. `z` is a zero that is not known until it runs.
fn outputs(declarations: &str, body: &str, count: usize) -> Vec<u32> {
    let source = format!(
        "enable f16, subgroups, wgpu_int16; {OUT} {declarations}
        @compute @workgroup_size(1) fn main() {{ let z = out[0]; {body} }}"
    );
    run(&source, &[], &vec![0; count])
}

#[test]
fn built_in_functions_are_right_at_the_edges() {
    for claim in [
        "i32(3e9 + f) == 2147483520 && u32(5e9 + f) == 4294967040u && i32(-3e9 + f) == -2147483647 - 1",
        "i32(f16(1e6 + f)) == 65504 && i16(1e6 + f) == i16(32767) && i16(-1e6 + f) == i16(-32768)",
        "i64(f64(f) + 1e30lf) == 9223372036854774784li && u32(f - 1) == 0",
        "f16(f) + 2048h + 1h == 2048h && length(vec2h(f16(f) + 3000h, 4000h)) == 5000h",
        "i16(i + 32767) + i16(1) == i16(-32768) && u16(z + 1) << (z + 17) == u16(2)",
        "(f - 5.5) % 2.0 == -1.5 && (i - 7) % 2 == -1 && (z + 7) / z == 7",
        "ldexp(f + 0.75, i - 148) == 0x1p-148f && ldexp(f + 0x1p-149f, i + 276) == 0x1p127f",
        "frexp(f + 0x1p-140f).exp == -139 && frexp(f - 12).fract == -0.75 && frexp(f).exp == 0",
        "frexp(f64(f) + 40).exp == 6 && all(modf(vec2(f - 1.25, 2.5)).fract == vec2(-0.25, 0.5))",
        "extractBits(i + 0xF0, z + 4, 4) == -1 && extractBits(z + 9, z, 40) == 9 && extractBits(i - 1, z + 32, 1) == 0",
        "insertBits(z, 0xFFu, z + 28, 8) == 0xF0000000u && insertBits(i + 5, -1, z + 3, 0) == 5",
        "firstLeadingBit(i - 1) == -1 && firstLeadingBit(i - 5) == 2 && firstTrailingBit(z) == 0xFFFFFFFFu",
        "countTrailingZeros(z) == 32 && countLeadingZeros(u16(z + 1)) == u16(15) && reverseBits(z + 1) == 1u << 31",
        "pack4x8snorm(vec4(f - 2, 1, 0.5, 0)) == 0x00407F81u && unpack4x8snorm(z + 0x80).x == -1",
        "pack2x16float(vec2(f + 1, -2)) == 0xC0003C00u && unpack2x16float(z + 0xC0003C00u).y == -2",
        "dot4I8Packed(z + 0xFF02, 0x0303u) == 3 && pack4xI8Clamp(vec4(i - 200, 200, 0, 1)) == 0x01007F80u",
        "bitcast<vec2h>(z + 0xC0003C00u).y == -2h && bitcast<u32>(vec2h(f16(f) + 1, 2)) == 0x40003C00u",
        "all(mat2x3(f + 1, 2, 3, 4, 5, 6) * vec2(1.0, 10) == vec3(41.0, 52, 63))",
        "all(vec3(1.0, 10, 100) * mat2x3(f + 1, 2, 3, 4, 5, 6) == vec2(321.0, 654))",
        "(mat2x2(f + 1, 2, 3, 4) * mat2x2(5.0, 6, 7, 8))[1][0] == 31 && transpose(mat2x2(f + 1, 2, 3, 4))[0].y == 3",
        "determinant(mat3x3(f + 2, 0, 1, 1, 3, 2, 1, 1, 4)) == 18 && cross(vec3(f + 1, 0, 0), vec3(0.0, 1, 0)).z == 1",
        "all((vec2(z == 0, false) || vec2(false)) == (vec2(true) && vec2(true, false))) && bitcast<u64>(5) == 5lu",
        "sign(f) == 0 && sign(i - 9) == -1 && round(f + 2.5) == 2 && smoothstep(0.0, 2.0, f + 1) == 0.5",
        "vec3(1, 2, 3)[z + 2] == 3 && vec3(1, 2, 3)[i - 1] == 0 && array(z, 4, 5)[z + 1] == 4 && subgroupElect()",
    ] {
        let body = format!("let f = f32(z); let i = i32(z); out[0] = u32({claim});");
        assert_eq!(outputs("", &body, 1), [1], "{claim}");
    }
}

#[test]
fn control_flow_leaves_the_right_region() {
    let helper = "fn find(limit: u32) -> vec2u {
        for (var i = 0u; ; i++) { if i * i > limit { return vec2(i, limit); } }
        return vec2u();
    }";
    let body = "
        var i = z;
        loop {
            let next = i + 1;
            var fresh: array<u32, 200>;
            fresh[i] += 1;
            out[0] += fresh[0];
            switch i { case 0, 2: { continue; } case 3: { break; } case default, 7: { out[1] += 10; } }
            out[2] += 1;
            continuing { i = next; break if next == 5; }
        }
        out[3] = find(z + 50).x;
        if z > 0 && find(z).x > 0 { out[4] = 1; } else if z == 0 || z == 9 { out[4] = 2; } else { out[4] = 3; }";
    assert_eq!(outputs(helper, body, 5), [1, 20, 3, 8, 2]);
}

#[test]
fn an_atomic_takes_a_plain_assignment_and_no_other_operator() {
    let declarations = "var<workgroup> cells: array<atomic<u32>, 2>; var<storage> fixed: atomic<u32>;";
    let body = "cells[z] = 7u; let cell = &cells[1]; *cell = 4; cells[z + 2] = 9; atomicAdd(&cells[0], 1);
        out[0] = atomicLoad(&cells[0]); out[1] = atomicLoad(cell);";
    assert_eq!(outputs(declarations, body, 2), [8, 4]);

    let kernel = |body| import(&format!("{declarations} @compute @workgroup_size(1) fn main() {{ {body}; }}"), &[]);
    let [assigned, stored] = ["cells[1] = 3", "atomicStore(&cells[1], 3)"].map(|body| kernel(body).unwrap().kernel);
    assert_eq!(assigned.to_string(), stored.to_string());
    for (body, message) in [
        ("let x = cells[0]", "cannot be read directly"),
        ("cells[0] = cells[1]", "cannot be read directly"),
        ("cells[0] += 1u", "cannot be read directly"),
        ("cells[0]++", "take an integer"),
        ("cells[0] = 1i", "found `i32`"),
        ("cells = array(1u, 2u)", "cannot be assigned as a whole"),
        ("fixed = 1u", "read-only"),
    ] {
        let error = kernel(body).map(drop).unwrap_err();
        assert!(error.contains(message), "{body}: {error}");
    }
}

#[test]
fn long_chains_do_not_nest() {
    let arms: String = (1..900).map(|n| format!("else if z + 700 == {n} {{ out[0] = {n}; }}")).collect();
    assert_eq!(outputs("", &format!("if z == 1 {{}} {arms}"), 1), [700]);
}

#[test]
fn arrays_are_values_and_every_level_is_checked() {
    let declarations = "
        const TABLE = array(array(1u, 2u), array(3u, 4u));
        struct Big { flag: bool, rows: array<array<u32, 2>, 3000> }
        var<private> big: Big;
        fn bump(row: ptr<private, array<u32, 2>>) { (*row)[1] += 5; }";
    let body = "
        bump(&big.rows[z + 2999]);
        let before = big;
        big.rows[2999][1] = 9;
        big.rows[z][z + 2] = 7;
        out[0] = before.rows[z + 2999][1];
        out[1] = big.rows[1][0] + big.rows[i32(z) - 1][1] + big.rows[u64(z) + 0x100000BB7lu][1];
        out[2] = TABLE[z + 1][z] + TABLE[z][z + 2] + TABLE[z][1];
        out[z + 0x40000000] = 1;";
    assert_eq!(outputs(declarations, body, 3), [5, 0, 5]);
}

#[test]
fn stores_follow_the_layout_and_leave_padding_alone() {
    let source = "
        struct Item { a: vec3u, @size(8) b: u32, }
        struct Buffer { count: u32, items: array<Item> }
        var<storage, read_write> buffer: Buffer;
        @compute @workgroup_size(1) fn main() {
            buffer.count = arrayLength(&buffer.items);
            buffer.items[0] = Item(vec3(1, 2, 3), 4);
            buffer.items[1] = Item();
        }";
    assert_eq!(run(source, &[], &[9; 14]), [1, 9, 9, 9, 1, 2, 3, 4, 9, 9, 9, 9, 9, 9]);
}

#[test]
fn overrides_size_workgroups_and_arrays() {
    let source = format!(
        "{OUT} @id(7) override half: u32; override threads = 2 * half;
        var<workgroup> slots: array<u32, threads + 1>;
        var<workgroup> total: atomic<u32>;
        @compute @workgroup_size(threads) fn main(@builtin(local_invocation_index) i: u32) {{
            var step = threads * 5;
            slots[i] = i + step;
            atomicSub(&total, i);
            out[i] = workgroupUniformLoad(&total) + slots[i + 1] + quadSwapX(i);
        }}"
    );
    assert_eq!(run(&source, &[("half", 2)], &[0; 4]), [16, 16, 20, -4_i32 as u32]);
    for (overrides, message) in [
        (&[][..], "`half` has no default"),
        (&[("half", 0)], "workgroup size of this entry point is 0"),
        (&[("half", -1)], "-1 does not fit the override `half`"),
    ] {
        let error = import(&source, overrides).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_cube_texture_is_refused_only_where_it_is_reached() {
    let source = |call: &str| {
        format!(
            "{OUT}\n@group(0) @binding(0) var picture: texture_cube<f32>;
            fn width() -> u32 {{ return textureDimensions(picture).x; }}
            @fragment fn paint() -> @location(0) vec4f {{ return vec4f(f32(width())); }}
            @compute @workgroup_size(1) fn main() {{ out[0] = {call}; }}"
        )
    };
    assert_eq!(run(&source("3"), &[], &[0]), [3]);
    let error = import(&source("width()"), &[]).unwrap_err();
    assert!(error.contains("textures are not supported") && error.contains("test.wgsl:2"), "{error}");
}

#[test]
fn vast_kernels_are_refused() {
    let main = |body: &str| format!("{OUT} @compute @workgroup_size(1) fn main() {{ {body} }}");
    let levels =
        |count: u32, level: &dyn Fn(u32, u32) -> String| (1..=count).map(|n| level(n, n - 1)).collect::<String>();
    let doubling = levels(60, &|n, last| format!("fn f{n}() {{ f{last}(); f{last}(); }}"));
    let nesting = levels(200, &|n, last| format!("fn f{n}() {{ if out[0] > {n} {{ f{last}(); }} }}"));
    let structs =
        levels(40, &|n, last| format!("alias A{n} = array<S{last}, 1>; struct S{n} {{ a: S{last}, b: A{n} }}"));
    let constants = levels(40, &|n, last| format!("const C{n} = array(C{last}, C{last});"));
    let definitions = levels(30_000, &|n, last| format!("const D{last} = D{n};"));
    for (source, message) in [
        (format!("{structs} struct S0 {{ a: u32 }} {}", main("var s: S40;")), "types of 2 GiB or more"),
        (format!("{constants} const C0 = 1; {}", main("let all = C26;")), "over 20000000 conversions"),
        (format!("{definitions} const D30000 = 1; {}", main("out[0] = D0;")), "more than 20000 deep"),
        (format!("fn f0() {{}} {doubling} {}", main("f60();")), "more than 1000000 operations"),
        (format!("fn f0() {{}} {nesting} {}", main("f200();")), "more than 100 deep"),
        (main(&format!("out[0] = out[1]{};", " + 1".repeat(100_000))), "longer than 5000"),
        (main(&format!("out[0] = {}1;", "(".repeat(100_000))), "more than 1000 deep"),
        (main(&format!("var x: {}u32{};", "array<".repeat(300), ", 1>".repeat(300))), "more than 255 deep"),
    ] {
        let error = import(&source, &[]).err().unwrap_or_else(|| panic!("no `{message}`"));
        assert!(error.lines().next().unwrap().contains(message), "{error:.300}");
    }
}

#[test]
fn a_mistake_is_named_at_its_line() {
    for (mistake, message) in [
        ("let x = 1u + 1i;", "`+` does not take `u32` and `i32`"),
        ("out[0] = 1.5;", "expected `u32`, found `AbstractFloat`"),
        ("out[0] = out[1] / 0;", "this divides by zero"),
        ("const c = 1e38f * 10;", "it is infinite or not a number"),
        ("const c = 1u << 31u << 1u;", "it overflows `u32`"),
        ("const c = clamp(1, 3, 2);", "its `low` is above its `high`"),
        ("let n = 2; const c = n;", "must be a constant expression"),
        ("out[0] = -1;", "`u32` cannot hold -1"),
        ("let v = vec3f()[3];", "the index 3 is outside `vec3<f32>`"),
        ("var v = vec3f(); v.xx = vec2f();", "a swizzle names each lane once"),
        ("let x = sqr(2.0);", "did you mean `sqrt`?"),
        ("let x = dot(1.0, 2.0);", "it takes `(vecN<T>, vecN<T>)`"),
        ("let x = 1; let x = 2;", "`x` is declared twice"),
        ("let x = 1 let y = 2;", "expected `;`"),
        ("switch out[0] { case 1: {} }", "exactly one `default`"),
        ("loop { continue; let x = 1; continuing { _ = x; } }", "may skip the declaration of `x`"),
        ("break;", "nothing to leave"),
        ("main();", "`main` depends on itself"),
    ] {
        let error =
            import(&format!("{OUT}\n@compute @workgroup_size(1) fn main() {{\n{mistake}\n}}"), &[]).unwrap_err();
        assert!(error.contains(message) && error.contains("test.wgsl:3"), "{mistake}: {error}");
    }
}
