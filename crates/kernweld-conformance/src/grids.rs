//! Thread ids, and grids that are fixed, set by params, indirect or over a device's cap.

use crate::case::{Case, cases};
use crate::value::tabulate;

cases![ids, over_the_cap, indirect, param_grids];

fn ids() -> Case {
    // 7 by 4 by 3 threads round up to 2 by 2 by 2 workgroups, which are 8 by 6 by 4 threads.
    let expected = tabulate(8 * 6 * 4, |at| {
        let [x, y, z] = [at % 8, at / 8 % 6, at / 48].map(|id| id as u32);
        let pack = |[x, y, z]: [u32; 3]| x + 100 * y + 10000 * z;
        [pack([x % 4, y % 3, z % 2]), pack([x / 4, y / 3, z / 2]), pack([2; 3]), x % 4 + 4 * (y % 3) + 12 * (z % 2)]
    });
    Case::new(
        "struct Ids { @builtin(local_invocation_id) local: vec3u, @builtin(workgroup_id) group: vec3u }
        var<storage, read_write> out: array<vec4u>;
        var<storage, read_write> plain: array<u32>;
        fn pack(id: vec3u) -> u32 { return dot(id, vec3(1u, 100u, 10000u)); }
        @compute @workgroup_size(4, 3, 2) fn every(@builtin(global_invocation_id) id: vec3u, ids: Ids,
            @builtin(num_workgroups) count: vec3u, @builtin(local_invocation_index) index: u32) {
            out[id.x + 8u * id.y + 48u * id.z] = vec4(pack(ids.local), pack(ids.group), pack(count), index);
        }
        @compute @workgroup_size(4, 3, 2) fn global(@builtin(global_invocation_id) id: vec3u) {
            plain[id.x + 10u * id.y + 100u * id.z] += 1u;
        }",
    )
    .output("out", expected.as_flattened())
    .output("plain", &tabulate(500, |at| u32::from(at % 10 < 8 && at / 10 % 10 < 6 && at / 100 < 4)))
    .nodes(r#"{ kernel = "k.wgsl:every", threads = [7, 4, 3] }, { kernel = "k.wgsl:global", threads = [7, 4, 3] }"#)
}

/// `mark` keeps its workgroups, which pass a value through memory that must start as zero. `plain` may be re-gridded.
const MARKS: &str = "
    var<storage, read_write> marks: array<u32>;
    var<workgroup> passed: u32;
    @compute @workgroup_size(2) fn mark(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) count: vec3u,
        @builtin(local_invocation_index) i: u32) {
        if i == 1u { passed += count.x + 3u * count.y + 5u * count.z; }
        workgroupBarrier();
        let at = group.x + count.x * (group.y + count.y * group.z);
        if i == 0u { marks[at] += passed + at; }
    }
    @compute @workgroup_size(1) fn plain(@builtin(global_invocation_id) id: vec3u) {
        marks[2u * id.y + id.x] += id.y + 1u;
    }";

fn marks([x, y, z]: [u32; 3], len: usize) -> Vec<u32> {
    tabulate(len, |at| if (at as u32) < x * y * z { x + 3 * y + 5 * z + at as u32 } else { 0 })
}

fn over_the_cap() -> Case {
    Case::new(MARKS)
        .output("x", &marks([65_537, 1, 1], 66_000))
        .output("y", &marks([1, 65_599, 1], 66_000))
        .output("z", &marks([1, 1, 65_536], 66_000))
        .output("free", &tabulate(600_002, |at| if at < 600_000 { at as u32 / 2 + 1 } else { 0 }))
        .nodes(
            r#"{ kernel = "k.wgsl:mark", groups = [65537], args = { marks = "x" } },
            { kernel = "k.wgsl:mark", groups = [1, 65599], args = { marks = "y" } },
            { kernel = "k.wgsl:mark", groups = [1, 1, 65536], args = { marks = "z" } },
            { kernel = "k.wgsl:plain", threads = [2, 300000], args = { marks = "free" } }"#,
        )
}

/// The counts are those that the buffer holds when the launch starts, even if the launch changes them.
fn indirect() -> Case {
    let wgsl = "
        var<storage, read_write> own: array<atomic<u32>, 4>;
        @compute @workgroup_size(3) fn grow() { atomicAdd(&own[0], 1u); atomicAdd(&own[3], 1u); }";
    let case = Case::new([MARKS, wgsl].concat())
        .input("given", &[9_u32, 3, 2, 4])
        .temp::<u32>("counts", 4)
        .state("own", &[1_u32, 1, 1, 0], &[256, 1, 1, 255])
        .output("marks", &marks([3, 2, 4], 70_100))
        .nodes(
            r#"{ copy = "given", to = "counts" }, { kernel = "k.wgsl:mark", indirect = "counts[1..4]" },
            { repeat = 4, body = [{ kernel = "k.wgsl:grow", indirect = "own" }] }"#,
        );
    [[70_001, 1, 1], [5, 0, 5], [1, 66_000, 1]].into_iter().fold(case, |case, [x, y, z]| {
        let case = case.run_again().write("given", &[9, x, y, z]).write("own", &[0_u32, 1, 1, 0]);
        case.expect("marks", &marks([x, y, z], 70_100)).expect("own", &[0_u32, 1, 1, 0])
    })
}

fn param_grids() -> Case {
    let plain =
        |x: u32, y: u32| tabulate(20, |at| if at as u32 % 2 < x && at as u32 / 2 < y { at as u32 / 2 + 1 } else { 0 });
    let case = Case::new(MARKS)
        .keys("params.x = 2\nparams.y = 3")
        .output("marks", &marks([2, 3, 1], 67_000))
        .output("free", &plain(2, 3))
        .nodes(
            r#"{ kernel = "k.wgsl:mark", groups = ["x", "y"] },
            { kernel = "k.wgsl:plain", threads = ["x", "y"], args = { marks = "free" } }"#,
        );
    [(1, 66_001), (0, 4), (2, 1)].into_iter().fold(case, |case, (x, y)| {
        case.run_again().set("x", x).set("y", y).expect("marks", &marks([x, y, 1], 67_000)).expect("free", &plain(x, y))
    })
}
