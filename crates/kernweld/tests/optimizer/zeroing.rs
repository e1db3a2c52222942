//! Zeroing that only padding or the layout of subgroups seems to need.

use kernweld::{Backend, Language, Plan};

use crate::{Case, Spelling};

fn is_zeroed(case: &Case, buffer: &str, backend: Backend) -> bool {
    case.agrees();
    let plan = Plan::new(&case.graph(), &backend.typical(), &case.options).unwrap();
    plan.emit(Language::Ir).unwrap().contains(&format!("zero {buffer}"))
}

/// Stores to each item of an output in a loop. `more` may add to the loop.
fn padded(item: &str, cells: u32, work: &str, more: impl FnOnce(Case) -> Case) -> Case {
    let case = Case::new().buffer("items", "f32", &format!("{cells} * len"), "output").declare(&format!(
        "struct Dot {{ place: vec3f, speed: vec3f }}
        @group(0) @binding(7) var<storage, read_write> items: array<{item}>;"
    ));
    let body = format!("let i = id.x; if (i < n) {{ let v = vec3f(src[i], 1, 2); {work} }}");
    case.repeat("repeat = 3", |case| {
        more(case.launch(Spelling("64", "threads = ['n']", &body), "src = 'input'")).node("{ barrier = true }")
    })
}

#[test]
fn padding_needs_no_launch() {
    let layouts = [
        ("vec3f", 4, "items[i] = v;"),
        ("Dot", 8, "items[i].place = v; items[i].speed = -v;"),
        ("mat3x3f", 12, "items[i] = mat3x3f(v, v, v);"),
    ];
    for (item, cells, work) in layouts {
        let read = |case: Case| case.map("src[4u * i + 3u] + src[4u * i]", "src = 'items', dst = 'output'");
        for case in [padded(item, cells, work, |case| case), padded(item, cells, work, read)] {
            assert!(!is_zeroed(&case, "items", Backend::Cuda), "{item}");
        }
    }
}

#[test]
fn a_cell_that_anything_stores_to_is_no_padding() {
    for work in ["dst[4u * id.x + 3u] += 1.0;", "dst[3u * id.x] += 1.0;"] {
        let add = |case: Case| case.launch(Spelling("64", "threads = ['n']", work), "dst = 'items'");
        assert!(is_zeroed(&padded("vec3f", 4, "items[i] = v;", add), "items", Backend::Cuda));
    }
    let some = padded("vec3f", 4, "if (v.x > 0.0) { items[i] = v; }", |case| case);
    assert!(is_zeroed(&some, "items", Backend::Cuda));
}

/// Each subgroup takes a run of `4 * width` elements, and stores to the first `rounds * width` of them.
fn striped(threads: u32, rounds: u32) -> Case {
    let kernel = format!(
        "@compute @workgroup_size({threads})
        fn striped(ids: Ids, @builtin(subgroup_invocation_id) lane: u32, @builtin(subgroup_size) width: u32) {{
            var i = ids.group.x * {threads}u * 4u + ids.local.x / width * width * 4u + lane;
            for (var k = 0u; k < {rounds}u; k++) {{ dst[i] = subgroupInclusiveAdd(src[i]); i += width; }}
        }}"
    );
    let node = "{ kernel = 'k.wgsl:striped', groups = [3], args = { src = 'input', dst = 'output' } }";
    Case::sized(4 * threads, 3).declare(&kernel).node(node)
}

#[test]
fn stripes_of_subgroups_overwrite_where_their_lanes_are_known() {
    assert!(!is_zeroed(&striped(64, 4), "output", Backend::Cuda));
    assert!(!is_zeroed(&striped(64, 4), "output", Backend::Cpu));
    assert!(is_zeroed(&striped(64, 4), "output", Backend::Vulkan));
    assert!(is_zeroed(&striped(64, 3), "output", Backend::Cuda));
    // The second subgroup is only half full.
    assert!(is_zeroed(&striped(48, 4), "output", Backend::Cuda));
}
