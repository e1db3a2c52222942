//! The IR as text, for `--emit ir` and for tests.

use std::fmt::{Display, Formatter, Result};

use super::eval::Bits;
use super::{
    Access, AtomicOp, Binary, Builtin, Compare, Fence, Kernel, Memory, Op, Stmt, StmtKind, Subgroup, Type, Unary, Value,
};

fn list(values: impl IntoIterator<Item = Value>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(", ")
}

/// Each prints as its name in lower case, which for most operations is also their name in C, CUDA and WGSL.
macro_rules! display_in_lower_case {
    ($($name:ty),*) => {$(
        impl Display for $name {
            fn fmt(&self, f: &mut Formatter<'_>) -> Result {
                f.write_str(&format!("{self:?}").to_lowercase())
            }
        }
    )*};
}
display_in_lower_case!(Type, Unary, Binary, Compare, Subgroup, Fence);

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}.{}[{}", self.memory, self.ty, self.index)?;
        if let Some(guard) = self.guard {
            write!(f, " if {guard}")?;
        }
        f.write_str("]")
    }
}

impl Display for Builtin {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (name, axis) = match *self {
            Builtin::GlobalId(axis) => ("global_id", axis),
            Builtin::LocalId(axis) => ("local_id", axis),
            Builtin::GroupId(axis) => ("group_id", axis),
            Builtin::GroupCount(axis) => ("group_count", axis),
            Builtin::SubgroupLane => return f.write_str("subgroup_lane"),
            Builtin::SubgroupSize => return f.write_str("subgroup_size"),
            Builtin::SubgroupId => return f.write_str("subgroup_id"),
            Builtin::SubgroupCount => return f.write_str("subgroup_count"),
        };
        write!(f, "{name}.{}", char::from(b'x' + axis))
    }
}

fn op_text(op: Op, ty: Type) -> String {
    match op {
        Op::Const(bits) => match ty {
            Type::Bool => bool::from_raw(bits).to_string(),
            Type::I32 => i32::from_raw(bits).to_string(),
            Type::I64 => i64::from_raw(bits).to_string(),
            Type::F32 => format!("{:?}", f32::from_raw(bits)),
            Type::F64 => format!("{:?}", f64::from_raw(bits)),
            _ => bits.to_string(),
        },
        Op::Param(slot) => format!("param {slot}"),
        Op::Builtin(builtin) => builtin.to_string(),
        Op::Length { memory, offset, stride } => format!("length {memory} from {offset} by {stride}"),
        Op::Unary(op, a) => format!("{op} {a}"),
        Op::Binary(op, a, b) => format!("{op} {a}, {b}"),
        Op::Compare(op, a, b) => format!("{op} {a}, {b}"),
        Op::Fma(a, b, c) => format!("fma {a}, {b}, {c}"),
        Op::Select(condition, a, b) => format!("select {condition}, {a}, {b}"),
        Op::Convert(a) => format!("convert {a}"),
        Op::Bitcast(a) => format!("bitcast {a}"),
        Op::Uniform(a) => format!("uniform {a}"),
        Op::Load(access) => access.to_string(),
        Op::AtomicLoad(access) => format!("atomic load {access}"),
        Op::Atomic(AtomicOp::Apply(op), access, value) => format!("atomic {op} {access}, {value}"),
        Op::Atomic(AtomicOp::Exchange, access, value) => format!("atomic exchange {access}, {value}"),
        Op::CompareExchange { access, expected, value } => format!("atomic replace {access}, {expected} by {value}"),
        Op::Subgroup(Subgroup::Shuffle(lane), a) => format!("subgroup shuffle {a} from {lane}"),
        Op::Subgroup(op, a) => format!("subgroup {op} {a}"),
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.workgroup {
            Some([x, y, z]) => writeln!(f, "workgroups of {x} x {y} x {z}")?,
            None => writeln!(f, "free threads")?,
        }
        for (id, memory) in self.memories.iter() {
            match memory {
                Memory::Binding(slot) => writeln!(f, "{id} = binding {slot}")?,
                Memory::Printer(piece) => writeln!(f, "{id} = printer {piece}")?,
                Memory::Value => writeln!(f, "{id} = value")?,
                Memory::Coordinates => writeln!(f, "{id} = coordinates")?,
                Memory::Private { ty, len } => writeln!(f, "{id} = private [{ty}; {len}]")?,
                Memory::Workgroup { ty, len, zeroed } => {
                    writeln!(f, "{id} = workgroup [{ty}; {len}]{}", if *zeroed { " zeroed" } else { "" })?;
                }
            }
        }
        self.print_block(f, &self.body, "")
    }
}

impl Kernel {
    fn print_block(&self, f: &mut Formatter<'_>, block: &[Stmt], indent: &str) -> Result {
        let inner = &format!("{indent}  ");
        let results = |values: String| if values.is_empty() { values } else { values + " = " };
        let hand_on = |f: &mut Formatter<'_>, word: &str, values: String| {
            if values.is_empty() { Ok(()) } else { writeln!(f, "{inner}{word} {values}") }
        };
        for stmt in block {
            f.write_str(indent)?;
            match &stmt.kind {
                StmtKind::Let(value, op) => {
                    writeln!(f, "{value}: {} = {}", self.types[*value], op_text(*op, self.types[*value]))?;
                }
                StmtKind::Store(access, value) => writeln!(f, "{access} = {value}")?,
                StmtKind::LoadWide(values, access) => writeln!(f, "{} = wide {access}", list(values.iter().copied()))?,
                StmtKind::Prefetch(access) => writeln!(f, "prefetch {access}")?,
                StmtKind::StoreWide(access, values) => writeln!(f, "wide {access} = {}", list(values.iter().copied()))?,
                StmtKind::Barrier(fence) => writeln!(f, "barrier {fence}")?,
                StmtKind::If(branch) => {
                    let merges = || branch.merges.iter();
                    writeln!(f, "{}if {} {{", results(list(merges().map(|merge| merge.result))), branch.condition)?;
                    self.print_block(f, &branch.then, inner)?;
                    hand_on(f, "yield", list(merges().map(|merge| merge.then)))?;
                    if !branch.otherwise.is_empty() || !branch.merges.is_empty() {
                        writeln!(f, "{indent}}} else {{")?;
                        self.print_block(f, &branch.otherwise, inner)?;
                        hand_on(f, "yield", list(merges().map(|merge| merge.otherwise)))?;
                    }
                    writeln!(f, "{indent}}}")?;
                }
                StmtKind::Loop(repeat) => {
                    let carried = || repeat.carried.iter();
                    let starts: Vec<_> =
                        carried().map(|carry| format!("{} = {}", carry.current, carry.initial)).collect();
                    let word = if repeat.finite { "finite loop" } else { "loop" };
                    writeln!(
                        f,
                        "{}{word} ({}) {{",
                        results(list(carried().map(|carry| carry.result))),
                        starts.join(", ")
                    )?;
                    self.print_block(f, &repeat.test, inner)?;
                    writeln!(f, "{inner}while {}", repeat.condition)?;
                    self.print_block(f, &repeat.body, inner)?;
                    hand_on(f, "next", list(carried().map(|carry| carry.next)))?;
                    writeln!(f, "{indent}}}")?;
                }
            }
        }
        Ok(())
    }
}
