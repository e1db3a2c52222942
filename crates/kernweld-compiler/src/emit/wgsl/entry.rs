//! The head of the entry point: its workgroup size and its built-in inputs.

use std::collections::BTreeSet;

use crate::emit::lines::Lines;
use crate::ir::Builtin;

/// The input that holds a built-in, and its number of axes.
pub(super) fn input(builtin: Builtin) -> (&'static str, u8) {
    match builtin {
        Builtin::GlobalId(_) => ("global_invocation_id", 3),
        Builtin::LocalId(_) => ("local_invocation_id", 3),
        Builtin::GroupId(_) => ("workgroup_id", 3),
        Builtin::GroupCount(_) => ("num_workgroups", 3),
        Builtin::SubgroupLane => ("subgroup_invocation_id", 1),
        Builtin::SubgroupSize => ("subgroup_size", 1),
        Builtin::SubgroupId => ("subgroup_id", 1),
        Builtin::SubgroupCount => ("num_subgroups", 1),
    }
}

/// naga refuses a subgroup's lane or number in a workgroup of several dimensions. Such a workgroup is declared as one
/// row of as many threads, which work their own coordinates out.
pub(super) fn open(out: &mut Lines, [x, y, z]: [u32; 3], mut inputs: BTreeSet<(&'static str, u8)>) {
    let is_flattened =
        y * z > 1 && [Builtin::SubgroupLane, Builtin::SubgroupId].iter().any(|&each| inputs.contains(&input(each)));
    let mut size = format!("{x}, {y}, {z}");
    if is_flattened {
        inputs.retain(|&each| each != input(Builtin::GlobalId(0)) && each != input(Builtin::LocalId(0)));
        inputs.extend([("local_invocation_index", 1), input(Builtin::GroupId(0))]);
        size = (x * y * z).to_string();
    }
    let declare = |(name, axis_count): (&str, u8)| {
        format!("@builtin({name}) {name}: {}", if axis_count > 1 { "vec3<u32>" } else { "u32" })
    };
    out.line("");
    out.line(format!("@compute @workgroup_size({size})"));
    out.line(format!("fn main({}) {{", inputs.into_iter().map(declare).collect::<Vec<_>>().join(", ")));
    if is_flattened {
        let extents = format!("vec3u({x}, {y}, {z})");
        out.line(format!("let local_invocation_id = local_invocation_index / vec3u(1, {x}, {}) % {extents};", x * y));
        out.line(format!("let global_invocation_id = workgroup_id * {extents} + local_invocation_id;"));
    }
}
