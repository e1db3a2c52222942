//! WGSL for wgpu, one module for each kernel.
//!
//! The entry point is `main`. Binding 0 is the launch's params, 8 bytes each, if it has any; the kernel's own
//! bindings follow from 1. All bounds checks and all zeroing are in the code.

mod entry;
mod expressions;
mod memory;
mod msl;

use std::collections::BTreeSet;

pub use msl::to_msl;

use super::lines::Lines;
use super::scalar::{Dialect, print_body};
use super::spelling::{AXES, comparison};
use crate::Arena;
use crate::ir::{
    Access, Binary, Builtin, Fence, Kernel, Memory, MemoryId, Op, StmtKind, Type, Unary, Value, any_stmt, walk,
};
use entry::input;
use expressions::{binary, constant, convert, join, reinterpret, remainder_function, subgroup, unary};
use memory::Array;

/// What differs between devices. The first two make some accesses faster, and every kernel runs without them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    pub f16: bool,
    pub float_atomics: bool,
    /// For a driver that gives all of a kernel's loops one budget of iterations: the binding of a word that the kernel
    /// sets if the budget has run out.
    pub loop_alarm: Option<u32>,
}

/// Once the budget has run out, every loop ends after one iteration. The load keeps this one from being unrolled.
const LAST_LOOP: &str = "    var laps = 0u;
    for (let least = 2u + atomicLoad(&loop_alarm); laps < least; laps++) {}
    if (laps < 2u) { atomicStore(&loop_alarm, 1u); }
";

/// Whether its WGSL may have a loop. A float's `%` is one, and so are some atomics.
pub fn may_loop(kernel: &Kernel) -> bool {
    any_stmt(&kernel.body, &|kind| match *kind {
        StmtKind::Loop(_) | StmtKind::Let(_, Op::Atomic(..) | Op::CompareExchange { .. }) => true,
        StmtKind::Let(value, Op::Binary(Binary::Rem, ..)) => kernel.types[value].is_float(),
        _ => false,
    })
}

pub fn source(kernel: &Kernel, features: Features) -> String {
    let wgsl = Wgsl { kernel, arrays: memory::arrays(kernel, features) };
    let mut out = Lines::default();
    let (mut inputs, mut params, mut halves, mut remainders) = (BTreeSet::new(), 0, false, BTreeSet::new());
    walk(&kernel.body, &mut |stmt| match stmt.kind {
        StmtKind::Let(_, Op::Builtin(Builtin::SubgroupCount)) => {
            inputs.extend([Builtin::SubgroupCount, Builtin::SubgroupSize].map(input))
        }
        StmtKind::Let(_, Op::Builtin(builtin)) => _ = inputs.insert(input(builtin)),
        StmtKind::Let(_, Op::Param(slot)) => params = params.max(slot + 1),
        StmtKind::Let(_, Op::Unary(Unary::ToHalf | Unary::FromHalf, _)) => halves = true,
        StmtKind::Let(value, Op::Binary(Binary::Rem, ..)) if kernel.types[value].is_float() => {
            _ = remainders.insert(kernel.types[value])
        }
        _ => {}
    });
    if wgsl.arrays.items().iter().any(Array::is_f16) {
        out.line("enable f16;");
    }
    if kernel.types.items().contains(&Type::F64) {
        out.line("enable wgpu_f64;");
    }
    if params > 0 {
        out.line(format!("@group(0) @binding(0) var<uniform> params: array<vec4<u32>, {}>;", params.div_ceil(2)));
    }
    let (private, shared): (Vec<_>, Vec<_>) =
        kernel.memories.iter().partition(|(_, memory)| matches!(memory, Memory::Private { .. }));
    shared.into_iter().for_each(|(id, memory)| out.line(wgsl.arrays[id].declaration(memory)));
    if halves {
        out.text.push_str(concat!("\n", include_str!("helpers.wgsl")));
    }
    remainders.into_iter().for_each(|ty| out.text += &format!("\n{}", remainder_function(ty)));
    if let Some(binding) = features.loop_alarm {
        out.line(format!("@group(0) @binding({binding}) var<storage, read_write> loop_alarm: atomic<u32>;"));
    }
    entry::open(&mut out, kernel.workgroup.unwrap_or([1; 3]), inputs);
    private.into_iter().for_each(|(id, memory)| out.line(wgsl.arrays[id].declaration(memory)));
    print_body(kernel, &wgsl, &mut out);
    if features.loop_alarm.is_some() {
        out.text.push_str(LAST_LOOP);
    }
    out.line("}");
    out.text
}

struct Wgsl<'a> {
    kernel: &'a Kernel,
    arrays: Arena<MemoryId, Array>,
}

impl Dialect for Wgsl<'_> {
    fn declare(&self, name: Value, ty: Type, mutable: bool) -> String {
        format!("{} {name}: {ty}", if mutable { "var" } else { "let" })
    }

    fn zero(&self, ty: Type) -> String {
        constant(ty, 0)
    }

    fn expression(&self, out: &mut Lines, result: Value, op: Op, used: bool) -> Option<String> {
        let (types, ty) = (&self.kernel.types, self.kernel.types[result]);
        Some(match op {
            Op::Const(bits) => constant(ty, bits),
            Op::Param(slot) => {
                let words = [0, 1].map(|half| format!("params[{}].{}", slot / 2, AXES[2 * (slot as usize % 2) + half]));
                match ty {
                    Type::Bool => format!("bool({})", words[0]),
                    _ if ty.size() == 8 => join(words, ty),
                    _ => reinterpret(&words[0], Type::U32, ty),
                }
            }
            Op::Builtin(
                builtin @ (Builtin::GlobalId(axis)
                | Builtin::LocalId(axis)
                | Builtin::GroupId(axis)
                | Builtin::GroupCount(axis)),
            ) => {
                format!("{}.{}", input(builtin).0, AXES[usize::from(axis)])
            }
            Op::Builtin(Builtin::SubgroupCount) => {
                // Mesa's software driver does not count a partial subgroup.
                let threads: u32 = self.kernel.workgroup.unwrap_or([1; 3]).iter().product();
                format!("max(num_subgroups, {}u / subgroup_size + 1u)", threads - 1)
            }
            Op::Builtin(builtin) => input(builtin).0.to_owned(),
            Op::Length { .. } => unreachable!("binding removes lengths"),
            Op::Unary(op, a) => unary(op, ty, a),
            Op::Binary(op, a, b) => binary(op, ty, a, b),
            Op::Compare(op, a, b) => comparison(op, a, b),
            Op::Fma(a, b, c) => format!("fma({a}, {b}, {c})"),
            Op::Select(condition, a, b) => format!("select({b}, {a}, {condition})"),
            Op::Convert(a) => convert(a, types[a], ty),
            Op::Bitcast(a) | Op::Uniform(a) => reinterpret(a, types[a], ty),
            Op::Load(access) | Op::AtomicLoad(access) => {
                self.arrays[access.memory].load(access.ty, &access.index.to_string())
            }
            Op::Atomic(_, access, _) | Op::CompareExchange { access, .. } => {
                return self.arrays[access.memory].atomic(out, result, op, used);
            }
            Op::Subgroup(op, a) => subgroup(op, ty, a),
        })
    }

    fn load_wide(&self, out: &mut Lines, access: Access, name: &str) -> Vec<String> {
        self.arrays[access.memory].load_wide(out, access, name)
    }

    fn store(&self, out: &mut Lines, access: Access, values: &[Value]) {
        self.arrays[access.memory].store(out, access, values);
    }

    fn barrier(&self, fence: Fence) -> &'static str {
        match fence {
            Fence::Subgroup => "subgroupBarrier();",
            Fence::Workgroup => "workgroupBarrier();",
            Fence::Storage | Fence::Buffers => "storageBarrier(); workgroupBarrier();",
        }
    }
}
