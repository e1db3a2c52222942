//! WGSL for wgpu, one module for each kernel.
//!
//! The entry point is `main`. Binding 0 is the launch's params, 8 bytes each, if it has any; the kernel's own
//! bindings follow from 1. All bounds checks and all zeroing are in the code.

mod entry;
mod expressions;
mod library;
mod math;
mod memory;
mod msl;
mod pairs;
mod uniformity;

use std::collections::BTreeSet;

pub use msl::to_msl;

use super::extremes::hides_operands;
use super::lines::Lines;
use super::scalar::{Dialect, print_body};
use super::spelling::{AXES, comparison};
use crate::Arena;
use crate::ir::{
    Access, Binary, Builtin, Fence, Kernel, Memory, MemoryId, Op, Stmt, StmtKind, Type, Value, any_stmt, walk,
};
use entry::input;
use expressions::{binary, constant, convert, join, reinterpret, subgroup, unary};
use math::Math;
use memory::Array;

/// What differs between devices. The default has nothing beyond the specification, and runs on all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    pub f16: bool,
    pub float_atomics: bool,
    pub int64: bool,
    /// Whether the driver's `min` and `max` are known to ignore a NaN operand.
    pub min_ignores_nan: bool,
    /// Whether it is for SwiftShader, which gets some functions and loads wrong that other drivers get right.
    pub is_for_swiftshader: bool,
    /// Whether it is for NVIDIA's driver, which loses negations in chains of integer minima and maxima.
    pub is_for_nvidia: bool,
    /// Whether it is for naga, which takes subgroup operations but not the directives that WGSL demands for them.
    pub is_for_naga: bool,
    /// The limit on workgroup memory. A kernel that reaches it is slower to test a condition around a barrier.
    pub workgroup_bytes: u32,
    /// For a driver that gives all of a kernel's loops one budget of iterations: the binding of a word whose lowest byte
    /// the kernel sets if the budget has run out.
    pub loop_alarm: Option<u32>,
}

/// Once the budget has run out, every loop ends after one iteration. The load keeps this one from being unrolled.
const LAST_LOOP: &str = "    var laps = 0u;
    for (let least = 2u + (atomicLoad(&loop_alarm) & 1u); laps < least; laps++) {}
    if (laps < 2u) { atomicStore(&loop_alarm, 1u); }
";

/// That driver fills each row of a workgroup up to whole vectors, of at most so many lanes.
const MAX_LANES: u32 = 16;

/// The lanes that it adds load zeros, and may loop on those until the budget is gone. Their ids may be a real thread's,
/// but their atomics give zero too.
const FIND_PADDING: &str = "    atomicOr(&loop_alarm, 0x100u);
    let is_padding = atomicOr(&loop_alarm, 0x100u) == 0u;
";

/// No square leaves 5 when it is divided by 8, which no compiler knows.
const FIND_ZERO: &str = "    let hidden_zero = u32(((workgroup_id.x * workgroup_id.x) & 7u) == 5u);\n";

const HAND_OVER: &str = "    if (is_first) { handed = word; }
    return workgroupUniformLoad(&handed);
";

/// Whether its WGSL may have a loop. A float's `%` is one, and so are some atomics and the division of pairs.
pub fn may_loop(kernel: &Kernel) -> bool {
    any_stmt(&kernel.body, &|kind| match *kind {
        StmtKind::Loop(_) | StmtKind::Let(_, Op::Atomic(..) | Op::CompareExchange { .. }) => true,
        StmtKind::Let(value, Op::Binary(op @ (Binary::Div | Binary::Rem), ..)) => {
            pairs::is_long(kernel.types[value]) || op == Binary::Rem && kernel.types[value].is_float()
        }
        _ => false,
    })
}

pub fn source(kernel: &Kernel, features: Features) -> String {
    let features = Features { int64: features.int64 || pairs::needs_native(kernel), ..features };
    let arrays = memory::arrays(kernel, features);
    let is_workgroup = |&id: &MemoryId| matches!(kernel.memories[id], Memory::Workgroup { .. });
    let is_full = kernel.workgroup_bytes() + 16 > features.workgroup_bytes.into();
    let lender = kernel.memories.ids().find(is_workgroup).filter(|_| is_full);
    let writable = arrays.items().iter().map(|array| array.is_writable).collect();
    let kernel = &*uniformity::evident(kernel, &writable, lender.is_none());
    let size = kernel.workgroup.unwrap_or([1; 3]);
    let has_padding = features.loop_alarm.is_some() && !size[0].is_multiple_of(MAX_LANES);
    let definitions = kernel.definitions();
    let hides = |(value, op): (Value, &Option<Op>)| {
        features.is_for_nvidia && op.is_some_and(|op| hides_operands(op, kernel.types[value], &definitions, |_| false))
    };
    let hides: Arena<Value, bool> = definitions.iter().map(hides).collect();
    let hides_any = hides.items().contains(&true);
    let math = Math::new(kernel, features);
    let wgsl = Wgsl { kernel, arrays, math, has_pairs: !features.int64, has_padding, hides };

    let (mut inputs, mut params, mut has_subgroups, mut hands_over) = (BTreeSet::new(), 0, false, false);
    walk(&kernel.body, &mut |stmt| match stmt.kind {
        StmtKind::Let(_, Op::Builtin(Builtin::SubgroupCount)) => {
            inputs.extend([Builtin::SubgroupCount, Builtin::SubgroupSize].map(input))
        }
        StmtKind::Let(_, Op::Builtin(builtin)) => _ = inputs.insert(input(builtin)),
        StmtKind::Let(_, Op::Param(slot)) => params = params.max(slot + 1),
        StmtKind::Let(_, Op::Subgroup(..)) => has_subgroups = true,
        StmtKind::Let(_, Op::Uniform(_)) => hands_over = true,
        _ => {}
    });
    has_subgroups |= inputs.iter().any(|(name, _)| name.contains("subgroup"));
    inputs.extend(hands_over.then_some(("local_invocation_index", 1)));
    inputs.extend(hides_any.then_some(input(Builtin::GroupId(0))));

    let mut main = Lines::default();
    entry::open(&mut main, size, inputs);
    if has_padding {
        main.text.push_str(FIND_PADDING);
    }
    if hides_any {
        main.text.push_str(FIND_ZERO);
    }
    for (id, memory) in kernel.memories.iter().filter(|(_, memory)| matches!(memory, Memory::Private { .. })) {
        main.line(format!("var {id}: {};", wgsl.arrays[id].ty(memory)));
    }
    print_body(kernel, &wgsl, &mut main);
    if features.loop_alarm.is_some() {
        main.text.push_str(LAST_LOOP);
    }
    main.line("}");

    let mut out = Lines::default();
    if wgsl.arrays.items().iter().any(Array::is_f16) {
        out.line("enable f16;");
    }
    if kernel.types.items().contains(&Type::F64) {
        out.line("enable wgpu_f64;");
    }
    if has_subgroups && !features.is_for_naga {
        out.line("enable subgroups;");
        out.line("diagnostic(off, subgroup_uniformity);");
    }
    if params > 0 {
        out.line(format!("@group(0) @binding(0) var<uniform> params: array<vec4<u32>, {}>;", params.div_ceil(2)));
    }
    memory::declare_shared(&mut out, kernel, &wgsl.arrays);
    if let Some(binding) = features.loop_alarm {
        out.line(format!("@group(0) @binding({binding}) var<storage, read_write> loop_alarm: atomic<u32>;"));
    }
    if hands_over {
        if lender.is_none() {
            out.line("var<workgroup> handed: u32;");
        }
        let body = lender.map_or(HAND_OVER.to_owned(), |id| wgsl.arrays[id].hand_over());
        out.text += &format!("\nfn hand_over(word: u32, is_first: bool) -> u32 {{\n{body}}}\n");
    }
    out.text + &library::called_by(&main.text) + &main.text
}

struct Wgsl<'a> {
    kernel: &'a Kernel,
    arrays: Arena<MemoryId, Array>,
    math: Math,
    has_pairs: bool,
    /// Whether the kernel starts with [`FIND_PADDING`].
    has_padding: bool,
    /// The minima and maxima whose operands are hidden, with the help of [`FIND_ZERO`].
    hides: Arena<Value, bool>,
}

impl Wgsl<'_> {
    fn is_pair(&self, ty: Type) -> bool {
        self.has_pairs && pairs::is_long(ty)
    }
}

impl Dialect for Wgsl<'_> {
    fn declare(&self, name: Value, ty: Type, mutable: bool) -> String {
        let keyword = if mutable { "var" } else { "let" };
        if self.is_pair(ty) { format!("{keyword} {name}: vec2u") } else { format!("{keyword} {name}: {ty}") }
    }

    fn zero(&self, ty: Type) -> String {
        if self.is_pair(ty) { "vec2u()".to_owned() } else { constant(ty, 0) }
    }

    fn expression(&self, out: &mut Lines, result: Value, op: Op, used: bool) -> Option<String> {
        let (types, ty) = (&self.kernel.types, self.kernel.types[result]);
        let of_pairs = self.has_pairs.then(|| pairs::expression(op, ty, |value| types[value])).flatten();
        if let Some(special) = of_pairs.or_else(|| self.math.expression(op, ty, |value| types[value])) {
            return Some(special);
        }
        Some(match op {
            Op::Const(bits) => constant(ty, bits),
            Op::Param(slot) => {
                let words = [0, 1].map(|half| format!("params[{}].{}", slot / 2, AXES[2 * (slot as usize % 2) + half]));
                match ty {
                    Type::Bool => format!("bool({})", words[0]),
                    _ if self.is_pair(ty) => format!("vec2u({})", words.join(", ")),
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
            Op::Binary(op, a, b) if self.hides[result] => {
                format!("{op}({a} ^ {ty}(hidden_zero), {b} ^ {ty}(hidden_zero))")
            }
            Op::Binary(op, a, b) => binary(op, ty, a, b),
            Op::Compare(op, a, b) => comparison(op, a, b),
            Op::Fma(a, b, c) => format!("fma({a}, {b}, {c})"),
            Op::Select(condition, a, b) => format!("select({b}, {a}, {condition})"),
            Op::Convert(a) => convert(a, types[a], ty),
            Op::Bitcast(a) => reinterpret(a, types[a], ty),
            Op::Uniform(a) if ty == Type::Bool => format!("bool(hand_over(u32({a}), local_invocation_index == 0u))"),
            Op::Uniform(a) => {
                let word = reinterpret(a, ty, Type::U32);
                reinterpret(format!("hand_over({word}, local_invocation_index == 0u)"), Type::U32, ty)
            }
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
            Fence::Launch => unreachable!("only CUDA's launches start early"),
        }
    }

    fn around(&self, stmt: &Stmt, _: Value, _: usize) -> Option<[String; 3]> {
        let is_loop = matches!(stmt.kind, StmtKind::Loop(_));
        (self.has_padding && is_loop).then(|| ["", "if (is_padding) { break; }", ""].map(str::to_owned))
    }
}
