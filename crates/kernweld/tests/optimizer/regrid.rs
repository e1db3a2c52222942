//! Kernels that lowering gives another grid, and those that it must leave as they are.

use kernweld_compiler::compile::Pass;

use crate::{Case, ELEMENTWISE, Spelling};

/// An update in place, and then one that only the same thread may follow it with.
fn updates(spelling: Spelling<'_>, work: &str) -> Case {
    let case = Case::new().buffer("field", "f32", "len", "state").only(Pass::SameThread).without(&[Pass::CostModel]);
    case.spelled(spelling, work, "src = 'input', dst = 'field'").spelled(
        ELEMENTWISE[0],
        "dst[i] *= 1.5; other[i] = dst[i];",
        "dst = 'field', other = 'output'",
    )
}

const UPDATE: &str = "dst[i] = dst[i] * 0.3 + src[i];";

#[test]
fn each_pass_of_a_short_loop_gets_a_thread() {
    let loops = [
        "for (var k = 0u; k < 4u; k++) { let i = 4u * id.x + k; if (i < n) { @ } }",
        "for (var k = 0; k < 4; k++) { let i = 4u * id.x + u32(k); if (i < n) { @ } }",
        "for (var k = 0u; k < 256u; k += 64u) { let i = 256u * ids.group.x + k + ids.local.x; if (i < n) { @ } }",
        "for (var k = 0u; k < 4u; k++) { let i = k * ids.groups.x * 64u + id.x; if (i < n) { @ } }",
    ];
    for body in loops {
        updates(Spelling("64", "groups = [11]", body), UPDATE).takes(1);
    }
}

#[test]
fn passes_that_depend_on_each_other_stay_in_their_thread() {
    let loops = [
        "for (var k = 1u; k < 4u; k++) { let i = 4u * id.x + k; dst[i] += dst[i - 1u]; }",
        "let first = dst[4u * id.x]; for (var k = 0u; k < 4u; k++) { dst[4u * id.x + k] -= first - 1.0; }",
        "var sum = 0.0; for (var k = 0u; k < 4u; k++) { let i = 4u * id.x + k; sum += src[i]; dst[i] = sum; }",
    ];
    for body in loops {
        updates(Spelling("64", "groups = [11]", body), "").takes(2);
    }
}

#[test]
fn a_test_around_a_grid_stride_loop_may_only_repeat_its_own() {
    for (end, launches) in [("n", 1), ("100u", 2)] {
        let body = format!("if (id.x >= {end}) {{ return; }} for (var i = id.x; i < n; i += 192u) {{ @ }}");
        updates(Spelling("64", "groups = [3]", &body), UPDATE).with_param_length().takes(launches);
    }
}

#[test]
fn a_line_of_threads_that_folds_into_a_tile_gets_its_coordinates() {
    for (pitch, launches) in [(8, 1), (9, 2)] {
        let body = format!(
            "let x = {pitch}u * ids.group.x + ids.local.x % 8u; let y = 8u * ids.group.y + ids.local.x / 8u;
             if (x < w && y < h) {{ let i = y * w + x; @ }}"
        );
        updates(Spelling("64", "groups = [9, 5]", &body), UPDATE).takes(launches);
    }
}

#[test]
fn a_grid_over_the_interior_gets_the_array_s_coordinates() {
    for (first, launches) in [("w + 1u", 1), ("2u * w + 2u", 1), ("w + 3u", 2)] {
        let body = format!("if (id.x < w - 2u && id.y < h - 2u) {{ let i = id.y * w + id.x + {first}; @ }}");
        updates(Spelling("8, 8", "threads = ['w - 2', 'h - 2']", &body), UPDATE).takes(launches);
    }
}
