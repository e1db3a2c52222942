//! Appending statements: the vocabulary that front ends and passes share.

use super::{
    Access, Binary, Block, Builtin, Carry, Compare, If, Kernel, Loop, Memory, MemoryId, Merge, Op, Stmt, StmtKind,
    Type, Unary, Value, walk_mut,
};
use crate::diagnostic::Span;
use crate::{Arena, Id};

/// Something that statements can be appended to.
pub trait Emit {
    /// The kernel's tables. Its body is elsewhere while it is being written.
    fn kernel(&mut self) -> &mut Kernel;

    fn push(&mut self, kind: StmtKind);

    fn type_of(&mut self, value: Value) -> Type {
        self.kernel().types[value]
    }

    fn op(&mut self, ty: Type, op: Op) -> Value {
        let value = self.kernel().types.push(ty);
        self.push(StmtKind::Let(value, op));
        value
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.op(ty, Op::Const(bits & ty.mask()))
    }

    fn u32(&mut self, number: u32) -> Value {
        self.constant(Type::U32, number.into())
    }

    fn bool(&mut self, truth: bool) -> Value {
        self.constant(Type::Bool, truth.into())
    }

    fn builtin(&mut self, builtin: Builtin) -> Value {
        self.op(Type::U32, Op::Builtin(builtin))
    }

    /// The thread's number within a workgroup of this size.
    fn local_index(&mut self, size: [u32; 3]) -> Value {
        let ids = [0, 1, 2].map(|axis| self.builtin(Builtin::LocalId(axis)));
        let [width, height] = [size[0], size[1]].map(|extent| self.u32(extent));
        let row = self.multiply_add(ids[2], height, ids[1]);
        self.multiply_add(row, width, ids[0])
    }

    fn unary(&mut self, op: Unary, a: Value) -> Value {
        let ty = match op {
            Unary::ToHalf => Type::U32,
            Unary::FromHalf => Type::F32,
            _ => self.type_of(a),
        };
        self.op(ty, Op::Unary(op, a))
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        self.op(ty, Op::Binary(op, a, b))
    }

    /// `a op number`, for a `U32`.
    fn binary_u32(&mut self, op: Binary, a: Value, number: u32) -> Value {
        let b = self.u32(number);
        self.binary(op, a, b)
    }

    /// `a * b + c`, as two operations.
    fn multiply_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.binary(Binary::Mul, a, b);
        self.binary(Binary::Add, product, c)
    }

    /// `a / b` for `U32`s, rounded up without overflow.
    fn div_ceil(&mut self, a: Value, b: Value) -> Value {
        let (whole, rest) = (self.binary(Binary::Div, a, b), self.binary(Binary::Rem, a, b));
        let partial = self.binary_u32(Binary::Min, rest, 1);
        self.binary(Binary::Add, whole, partial)
    }

    fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.op(Type::Bool, Op::Compare(op, a, b))
    }

    fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        let ty = self.type_of(then);
        self.op(ty, Op::Select(condition, then, otherwise))
    }

    /// `condition`, narrowed by an optional guard.
    fn and(&mut self, guard: Option<Value>, condition: Value) -> Value {
        guard.map_or(condition, |guard| self.binary(Binary::And, guard, condition))
    }

    /// `value` where the guard holds and zero elsewhere, as a guarded load gives.
    fn zero_unless(&mut self, guard: Option<Value>, value: Value) -> Value {
        let Some(guard) = guard else { return value };
        let ty = self.type_of(value);
        let zero = self.constant(ty, 0);
        self.select(guard, value, zero)
    }

    /// What a load would give after a store of `value` to a cell of this type.
    fn as_stored(&mut self, value: Value, cell: Type) -> Value {
        if cell == cell.register() { value } else { self.binary_u32(Binary::And, value, cell.mask() as u32) }
    }

    /// Defines `result`, which already has uses, as a copy of `value`.
    fn define(&mut self, result: Value, value: Value) {
        self.push(StmtKind::Let(result, Op::Bitcast(value)));
    }

    fn load(&mut self, access: Access) -> Value {
        self.op(access.ty.register(), Op::Load(access))
    }

    fn store(&mut self, access: Access, value: Value) {
        self.push(StmtKind::Store(access, value));
    }

    /// A cell that is known to be inside its memory.
    fn cell(&mut self, memory: MemoryId, ty: Type, index: u32) -> Access {
        Access { memory, ty, index: self.u32(index), guard: None }
    }

    /// A mutable scalar, to `load` and `store`. [`super::promote_private_memory`] turns it into SSA values.
    fn variable(&mut self, initial: Value) -> Access {
        let ty = self.type_of(initial);
        let memory = self.kernel().memories.push(Memory::Private { ty, len: 1 });
        let access = self.cell(memory, ty, 0);
        self.store(access, initial);
        access
    }
}

/// Writes a block of a kernel that is already in SSA form.
pub struct Cursor<'a> {
    kernel: &'a mut Kernel,
    block: Block,
    /// Given to the statements that are pushed.
    pub span: Span,
}

impl Emit for Cursor<'_> {
    fn kernel(&mut self) -> &mut Kernel {
        self.kernel
    }

    fn push(&mut self, kind: StmtKind) {
        self.block.push(Stmt { kind, span: self.span });
    }
}

impl Kernel {
    /// Replaces the body with what `write` emits. It gets the old body.
    pub fn rebuild<T>(&mut self, write: impl FnOnce(&mut Cursor<'_>, Block) -> T) -> T {
        let old = std::mem::take(&mut self.body);
        let mut cursor = Cursor { kernel: self, block: Block::new(), span: Span::NONE };
        let result = write(&mut cursor, old);
        self.body = cursor.block;
        result
    }

    /// Replaces each statement, inner ones first, with what `edit` emits for it.
    pub fn rewrite(&mut self, mut edit: impl FnMut(&mut Cursor<'_>, StmtKind)) {
        self.rebuild(|cursor, body| cursor.rewrite(body, &mut edit));
    }
}

impl Cursor<'_> {
    /// Collects what `write` emits into a block of its own.
    pub fn nested<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (Block, T) {
        let (outer, span) = (std::mem::take(&mut self.block), self.span);
        let result = write(self);
        self.span = span;
        (std::mem::replace(&mut self.block, outer), result)
    }

    pub fn append(&mut self, block: impl IntoIterator<Item = Stmt>) {
        self.block.extend(block);
    }

    /// Emits what `edit` makes of each statement, inner ones first.
    pub fn rewrite(&mut self, block: Block, edit: &mut impl FnMut(&mut Cursor<'_>, StmtKind)) {
        for Stmt { mut kind, span } in block {
            for inner in kind.blocks_mut() {
                let old = std::mem::take(inner);
                *inner = self.nested(|cursor| cursor.rewrite(old, edit)).0;
            }
            self.span = span;
            edit(self, kind);
        }
    }

    /// Emits `block` with each built-in that `substitute` answers for replaced.
    pub fn with_builtins(
        &mut self,
        block: Block,
        mut substitute: impl FnMut(&mut Cursor<'_>, Builtin) -> Option<Value>,
    ) {
        self.rewrite(block, &mut |cursor, kind| match kind {
            StmtKind::Let(result, Op::Builtin(builtin)) if let Some(value) = substitute(cursor, builtin) => {
                cursor.define(result, value);
            }
            kind => cursor.push(kind),
        });
    }

    /// Emits `block` with its global id replaced.
    pub fn with_global_id(&mut self, block: Block, id: [Value; 3]) {
        self.with_builtins(block, |_, builtin| match builtin {
            Builtin::GlobalId(axis) => Some(id[usize::from(axis)]),
            _ => None,
        });
    }

    /// Emits `block` as the workgroup with this id, in a grid of `counts` workgroups of this size.
    pub fn with_group_id(&mut self, block: Block, id: [Value; 3], counts: [Value; 3], size: [u32; 3]) {
        self.with_builtins(block, |cursor, builtin| match builtin {
            Builtin::GroupId(axis) => Some(id[usize::from(axis)]),
            Builtin::GroupCount(axis) => Some(counts[usize::from(axis)]),
            Builtin::GlobalId(axis) => {
                let (size, local) = (cursor.u32(size[usize::from(axis)]), cursor.builtin(Builtin::LocalId(axis)));
                Some(cursor.multiply_add(id[usize::from(axis)], size, local))
            }
            _ => None,
        });
    }

    /// `for (i = initial; i < end; i += step) { write(i) }`, which must not wrap.
    pub fn count_from(&mut self, initial: Value, end: Value, step: u32, write: impl FnOnce(&mut Self, Value)) {
        let [current, result] = [(); 2].map(|()| self.kernel.types.push(Type::U32));
        let (test, condition) = self.nested(|cursor| cursor.compare(Compare::Lt, current, end));
        let (body, next) = self.nested(|cursor| {
            write(cursor, current);
            cursor.binary_u32(Binary::Add, current, step)
        });
        let carried = vec![Carry { current, initial, next, result }];
        self.push(StmtKind::Loop(Loop { carried, test, condition, body, finite: true }));
    }

    /// `if condition { write }`
    pub fn when(&mut self, condition: Value, write: impl FnOnce(&mut Self)) {
        let (then, ()) = self.nested(write);
        self.push(StmtKind::If(If { condition, then, otherwise: Block::new(), merges: Vec::new() }));
    }

    /// A copy of another kernel's body, in this kernel's values. `binding` gives the memory for each of its bindings.
    pub fn import(&mut self, other: &Kernel, mut binding: impl FnMut(&mut Kernel, u32) -> MemoryId) -> Block {
        let first = self.kernel.types.len();
        for &ty in other.types.items() {
            self.kernel.types.push(ty);
        }
        let memories: Arena<MemoryId, MemoryId> = (other.memories.items().iter())
            .map(|&memory| match memory {
                Memory::Binding(slot) => binding(self.kernel, slot),
                local => self.kernel.memories.push(local),
            })
            .collect();
        let shift = |value: &mut Value| *value = Value::new(first + value.index());
        let mut body = other.body.clone();
        walk_mut(&mut body, &mut |stmt| {
            stmt.kind.for_each_operand_mut(shift);
            stmt.kind.for_each_definition_mut(shift);
            if let Some(access) = stmt.kind.access_mut() {
                access.memory = memories[access.memory];
            }
        });
        body
    }

    /// Runs both sides of a branch, one after the other. `side` emits one so that it has effect only under a condition.
    pub fn flatten(&mut self, branch: If, mut side: impl FnMut(&mut Self, Value, Block)) {
        let opposite = self.unary(Unary::Not, branch.condition);
        side(self, branch.condition, branch.then);
        side(self, opposite, branch.otherwise);
        for merge in branch.merges {
            self.push(StmtKind::Let(merge.result, Op::Select(branch.condition, merge.then, merge.otherwise)));
        }
    }

    /// Emits a statement so that it has effect only where `condition` holds, and keeps its values visible.
    pub fn predicated(&mut self, condition: Value, mut stmt: Stmt) {
        self.span = stmt.span;
        if let Some(access) = stmt.kind.access_mut() {
            access.guard = Some(self.and(access.guard, condition));
            return self.append([stmt]);
        }
        match &mut stmt.kind {
            StmtKind::Let(_, op) if op.is_pure() => self.append([stmt]),
            kind => {
                let mut results: Vec<&mut Value> = Vec::new();
                match kind {
                    StmtKind::Let(result, _) => results.push(result),
                    StmtKind::If(branch) => results.extend(branch.merges.iter_mut().map(|merge| &mut merge.result)),
                    StmtKind::Loop(repeat) => results.extend(repeat.carried.iter_mut().map(|carry| &mut carry.result)),
                    _ => {}
                }
                let merges = (results.into_iter())
                    .map(|result| {
                        let ty = self.type_of(*result);
                        let then = self.kernel.types.push(ty);
                        Merge { result: std::mem::replace(result, then), then, otherwise: self.constant(ty, 0) }
                    })
                    .collect();
                self.push(StmtKind::If(If { condition, then: vec![stmt], otherwise: Block::new(), merges }));
            }
        }
    }
}
