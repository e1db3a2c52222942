//! One kernel: its header, and how its built-ins and accesses are spelled.

use super::expressions::{binary, constant, convert, reinterpret, subgroup, unary};
use crate::Arena;
use crate::emit::extremes::hides_operands;
use crate::emit::lines::Lines;
use crate::emit::scalar::Dialect;
use crate::emit::spelling::{AXES, comparison, operator, unsigned};
use crate::ir::{
    Access, AtomicOp, Binary, Builtin, Compare, Fence, Kernel, Memory, MemoryId, Op, Stmt, StmtKind, Type, Value,
    any_stmt, walk,
};
use crate::plan::KernelId;

/// NVRTC moves constants out of an index as if it never wrapped: it may reach `a[i + 5]` from the address of `a[i - 2]`.
/// That is harmless if the index is signed and far from 2^31. An index into more cells than this is hidden instead.
const MAX_SIGNED_CELLS: u64 = 1 << 30;

pub(super) struct Cuda<'a> {
    kernel: &'a Kernel,
    /// The bytes of the largest allocation that it is ever given.
    largest: u64,
    definitions: Arena<Value, Option<Op>>,
    written: Arena<MemoryId, bool>,
    /// Written, and accessed in cells of several sizes, which C++ takes to be different objects.
    punned: Arena<MemoryId, bool>,
    counted: Arena<Value, bool>,
}

/// The values that follow from constants and plain loop counters, and so become constants where NVRTC unrolls.
///
/// Any other index into a thread's own array is hidden. NVRTC 13 takes a store whose index comes from a branch to miss
/// some of the array's cells, and then reads stale values.
fn counted(kernel: &Kernel, definitions: &Arena<Value, Option<Op>>) -> Arena<Value, bool> {
    let mut counted = kernel.types.table(false);
    walk(&kernel.body, &mut |stmt| match stmt.kind {
        StmtKind::Let(value, Op::Const(_)) => counted[value] = true,
        StmtKind::Let(value, Op::Binary(_, a, b)) => counted[value] = counted[a] && counted[b],
        StmtKind::Let(value, Op::Bitcast(a)) => counted[value] = counted[a],
        StmtKind::Loop(ref repeat) => {
            for carry in &repeat.carried {
                let steps = matches!(definitions[carry.next], Some(Op::Binary(_, a, b))
                    if a == carry.current && matches!(definitions[b], Some(Op::Const(_))));
                counted[carry.current] = steps && counted[carry.initial];
            }
        }
        _ => {}
    });
    counted
}

fn needs_lanes(kind: &StmtKind) -> bool {
    matches!(kind, StmtKind::Let(_, Op::Subgroup(..)) | StmtKind::Barrier(Fence::Subgroup))
}

impl<'a> Cuda<'a> {
    pub fn new(kernel: &'a Kernel, largest: u64) -> Cuda<'a> {
        let written = kernel.written_memories();
        let mut sizes = kernel.memories.table(0_u64);
        walk(&kernel.body, &mut |stmt| {
            stmt.kind.access().into_iter().for_each(|access| sizes[access.memory] |= access.ty.size())
        });
        let punned = sizes.iter().map(|(memory, sizes)| written[memory] && sizes.count_ones() > 1).collect();
        let definitions = kernel.definitions();
        Cuda { kernel, largest, counted: counted(kernel, &definitions), definitions, written, punned }
    }

    fn size(&self) -> [u32; 3] {
        self.kernel.workgroup.unwrap_or([1; 3])
    }

    /// NVRTC leaves registers for `resident` workgroups on a multiprocessor, or chooses by itself.
    pub fn header(&self, id: KernelId, resident: Option<u32>, out: &mut Lines) {
        // `__restrict__` would let accesses move across a barrier, or ahead of the wait for the launch before.
        let starts_early = self.kernel.starts_early();
        let synchronizes =
            any_stmt(&self.kernel.body, &|kind| matches!(kind, StmtKind::Barrier(_)) || kind.is_atomic());
        let mut bindings: Vec<(u32, String)> = Vec::new();
        for (memory, kind) in self.kernel.memories.iter() {
            if let Memory::Binding(slot) = *kind {
                let pointer = match self.written[memory] {
                    false if starts_early => "const u8*",
                    false => "const u8* __restrict__",
                    true if synchronizes || self.punned[memory] => "u8*",
                    true => "u8* __restrict__",
                };
                bindings.push((slot, format!(", {pointer} {memory}")));
            }
        }
        bindings.sort_unstable();
        let (threads, bindings): (u32, String) =
            (self.size().iter().product(), bindings.into_iter().map(|(_, text)| text).collect());
        let groups = resident.map_or(String::new(), |groups| format!(", {groups}"));
        out.line("");
        out.line(format!("extern \"C\" __global__ void __launch_bounds__({threads}{groups}) {id}(const u64* __restrict__ params{bindings}) {{"));
        for (memory, kind) in self.kernel.memories.iter() {
            match *kind {
                Memory::Printer(_) | Memory::Value | Memory::Coordinates => {
                    unreachable!("binding drops what is for show")
                }
                Memory::Workgroup { ty, len, .. } => {
                    out.line(format!("__shared__ __align__(16) {} {memory}[{len}];", unsigned(ty)))
                }
                Memory::Private { ty, len } => out.line(format!("{} {memory}[{len}];", unsigned(ty))),
                Memory::Binding(_) => {}
            }
        }
        if any_stmt(&self.kernel.body, &needs_lanes) {
            let (warp, whole, rest) = (self.builtin(Builtin::SubgroupId), threads / 32, (1_u32 << (threads % 32)) - 1);
            out.line(if rest == 0 {
                "u32 lanes = ~0u;".into()
            } else {
                format!("u32 lanes = {warp} < {whole} ? ~0u : {rest:#x}u;")
            });
        }
    }

    /// Whether all threads of a warp agree on a statement's condition.
    fn keeps_warps_whole(&self, stmt: &Stmt, condition: Value) -> bool {
        let cuts_between_warps = matches!(self.definitions[condition], Some(Op::Compare(Compare::Lt, id, end))
            if matches!(self.definitions[id], Some(Op::Builtin(Builtin::LocalId(0) | Builtin::GlobalId(0))))
                && matches!(self.definitions[end], Some(Op::Const(end)) if end % 32 == 0));
        let is_barrier = |kind: &StmtKind| matches!(kind, StmtKind::Barrier(Fence::Workgroup | Fence::Storage));
        cuts_between_warps && self.size()[0].is_multiple_of(32) || any_stmt(std::slice::from_ref(stmt), &is_barrier)
    }

    fn builtin(&self, builtin: Builtin) -> String {
        let (name, [width, height, depth]) = (|axis: u8| AXES[usize::from(axis)], self.size());
        match builtin {
            Builtin::GlobalId(axis) => {
                format!("blockIdx.{0} * {1}u + threadIdx.{0}", name(axis), self.size()[usize::from(axis)])
            }
            Builtin::LocalId(axis) => format!("threadIdx.{}", name(axis)),
            Builtin::GroupId(axis) => format!("blockIdx.{}", name(axis)),
            Builtin::GroupCount(axis) => format!("gridDim.{}", name(axis)),
            Builtin::SubgroupLane => "lane()".to_owned(),
            Builtin::SubgroupSize => "32".to_owned(),
            Builtin::SubgroupId => format!("((threadIdx.z * {height} + threadIdx.y) * {width} + threadIdx.x) / 32"),
            Builtin::SubgroupCount => (width * height * depth).div_ceil(32).to_string(),
        }
    }

    fn pointer(&self, Access { memory, ty: cell, index, .. }: Access, ty: Type) -> String {
        let is_hidden = match self.kernel.memories[memory] {
            Memory::Binding(_) => self.largest / cell.size() > MAX_SIGNED_CELLS,
            Memory::Private { .. } => !self.counted[index],
            _ => false,
        };
        let index = if is_hidden { format!("opaque({index})") } else { format!("(i32){index}") };
        format!("({}{ty}*){memory} + {index}", if self.written[memory] { "" } else { "const " })
    }

    /// The vector type that is as wide as a wide access.
    fn wide(access: Access) -> &'static str {
        if access.ty.size() == 8 { "ulonglong2" } else { "uint4" }
    }

    fn atomic(&self, op: AtomicOp, access: Access, value: Value) -> String {
        let (name, by_type) = match op {
            AtomicOp::Exchange => ("Exch".to_owned(), false),
            AtomicOp::Apply(op) => (format!("{op:?}"), matches!(op, Binary::Min | Binary::Max)),
        };
        if op == AtomicOp::Exchange && access.ty == Type::F64 {
            // CUDA exchanges 64 bits only as an integer.
            let bits = reinterpret(value, Type::F64, Type::U64);
            return reinterpret(
                format!("atomicExch({}, {bits})", self.pointer(access, Type::U64)),
                Type::U64,
                Type::F64,
            );
        }
        let ty = if by_type || access.ty.is_float() { access.ty } else { unsigned(access.ty) };
        format!("atomic{name}({}, ({ty}){value})", self.pointer(access, ty))
    }
}

impl Dialect for Cuda<'_> {
    fn declare(&self, name: Value, ty: Type, mutable: bool) -> String {
        format!("{}{ty} {name}", if mutable { "" } else { "const " })
    }

    fn zero(&self, ty: Type) -> String {
        constant(ty, 0)
    }

    fn expression(&self, _: &mut Lines, result: Value, op: Op, _: bool) -> Option<String> {
        let (types, ty) = (&self.kernel.types, self.kernel.types[result]);
        Some(match op {
            Op::Const(bits) => constant(ty, bits),
            Op::Param(slot) => reinterpret(format!("({})params[{slot}]", unsigned(ty)), unsigned(ty), ty),
            Op::Builtin(builtin) => self.builtin(builtin),
            Op::Length { .. } => unreachable!("binding removes lengths"),
            Op::Unary(op, a) => unary(op, ty, a),
            Op::Binary(op @ (Binary::Div | Binary::Rem), a, b)
                if ty.is_integer() && matches!(self.definitions[b], Some(Op::Const(1..0x8000_0000))) =>
            {
                format!("{a} {} {b}", operator(op).unwrap_or_default())
            }
            Op::Binary(extreme, a, b) if hides_operands(op, ty, &self.definitions, |value| self.counted[value]) => {
                format!("{extreme}(unfused({a}), unfused({b}))")
            }
            Op::Binary(op, a, b) => binary(op, ty, a, b),
            Op::Compare(op, a, b) => comparison(op, a, b),
            Op::Fma(a, b, c) => format!("fma{}({a}, {b}, {c})", if ty == Type::F32 { "f" } else { "" }),
            Op::Select(condition, a, b) => format!("{condition} ? {a} : {b}"),
            Op::Convert(a) => convert(a, types[a], ty),
            Op::Bitcast(a) | Op::Uniform(a) => reinterpret(a, types[a], ty),
            Op::Load(access) => {
                reinterpret(format!("*({})", self.pointer(access, unsigned(access.ty))), unsigned(ty), ty)
            }
            Op::AtomicLoad(access) => format!("*(const volatile {ty}*)({})", self.pointer(access, ty)),
            Op::Atomic(op, access, value) => self.atomic(op, access, value),
            Op::CompareExchange { access, expected, value } => {
                format!(
                    "atomicCAS({}, ({1}){expected}, ({1}){value})",
                    self.pointer(access, unsigned(ty)),
                    unsigned(ty)
                )
            }
            Op::Subgroup(op, a) => subgroup(op, ty, a),
        })
    }

    fn load_wide(&self, out: &mut Lines, access: Access, name: &str) -> Vec<String> {
        let (wide, cell) = (Cuda::wide(access), unsigned(access.ty));
        out.line(format!("const {wide} {name} = *(const {wide}*)({});", self.pointer(access, cell)));
        AXES[..16 / cell.size() as usize]
            .iter()
            .map(|lane| reinterpret(format!("{name}.{lane}"), cell, access.ty))
            .collect()
    }

    fn store(&self, out: &mut Lines, access: Access, values: &[Value]) {
        let cell = unsigned(access.ty);
        let pointer = self.pointer(access, cell);
        let values: Vec<String> = values.iter().map(|value| reinterpret(value, access.ty, cell)).collect();
        let store = match &values[..] {
            [value] => format!("*({pointer}) = {value};"),
            _ => format!("*({0}*)({pointer}) = make_{0}({1});", Cuda::wide(access), values.join(", ")),
        };
        out.line(if self.punned[access.memory] {
            format!("{0} {store} {0}", r#"asm volatile("" ::: "memory");"#)
        } else {
            store
        });
    }

    fn prefetch(&self, out: &mut Lines, access: Access) {
        out.line(format!("prefetch({});", self.pointer(access, unsigned(access.ty))));
    }

    fn barrier(&self, fence: Fence) -> &'static str {
        match fence {
            Fence::Subgroup => "__syncwarp(lanes);",
            Fence::Workgroup | Fence::Storage | Fence::Buffers => "__syncthreads();",
            Fence::Launch => "wait_for_previous();",
        }
    }

    /// A warp's threads are not bound to run together, so the kernel keeps track of which ones took its path.
    fn around(&self, stmt: &Stmt, condition: Value, position: usize) -> Option<[String; 3]> {
        (any_stmt(std::slice::from_ref(stmt), &needs_lanes) && !self.keeps_warps_whole(stmt, condition)).then(|| {
            [
                format!("const u32 outer_{position} = lanes;"),
                format!("lanes = agreeing(lanes, {condition});"),
                format!("lanes = outer_{position};"),
            ]
        })
    }
}
