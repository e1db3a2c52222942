//! Rewriting a kernel that is already in SSA form.

use rustc_hash::FxHashMap;

use super::{
    Binary, Block, Builtin, Carry, Compare, Emit, If, Kernel, Loop, Memory, MemoryId, Merge, Op, Stmt, StmtKind, Type,
    Unary, Value, walk_mut,
};
use crate::diagnostic::Span;
use crate::{Arena, Id};

/// Writes a block of a kernel.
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

    /// Appends a copy of some of the kernel's statements, with new values for those that they define. `renamed` says what
    /// to use in place of other values, and gains the new ones.
    pub fn copy(&mut self, stmts: &[Stmt], renamed: &mut FxHashMap<Value, Value>) {
        let (mut block, types) = (stmts.to_vec(), &mut self.kernel.types);
        walk_mut(&mut block, &mut |stmt| {
            stmt.kind.for_each_definition_mut(|value| {
                let new = types.push(types[*value]);
                renamed.insert(std::mem::replace(value, new), new);
            });
        });
        walk_mut(&mut block, &mut |stmt| {
            stmt.kind.for_each_operand_mut(|value| *value = *renamed.get(value).unwrap_or(value));
        });
        self.append(block);
    }

    /// Appends copies of one block statement by statement, so that like accesses and like branches end up next to each
    /// other. They meet at one barrier.
    pub fn interleave(&mut self, copies: Vec<Block>) {
        let mut copies: Vec<_> = copies.into_iter().map(Block::into_iter).collect();
        while let Some(mut alike) = copies.iter_mut().map(Iterator::next).collect::<Option<Block>>() {
            alike.truncate(if matches!(alike[0].kind, StmtKind::Barrier(_)) { 1 } else { alike.len() });
            self.append(alike);
        }
    }

    /// Replaces each block of a statement with what `write` emits for it.
    pub fn rebuild_blocks(&mut self, kind: &mut StmtKind, mut write: impl FnMut(&mut Self, Block)) {
        for inner in kind.blocks_mut() {
            *inner = self.nested(|cursor| write(cursor, std::mem::take(inner))).0;
        }
    }

    /// Emits what `edit` makes of each statement, inner ones first.
    pub fn rewrite(&mut self, block: Block, edit: &mut impl FnMut(&mut Cursor<'_>, StmtKind)) {
        for Stmt { mut kind, span } in block {
            self.rebuild_blocks(&mut kind, |cursor, inner| cursor.rewrite(inner, edit));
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

    /// Runs a loop's body only under a condition. Otherwise the loop's variables keep their values.
    pub fn iterate_if(&mut self, condition: Value, then: Block, carried: &mut [Carry]) {
        let merge = |carry: &mut Carry| {
            let result = self.kernel.types.push(self.kernel.types[carry.next]);
            Merge { result, then: std::mem::replace(&mut carry.next, result), otherwise: carry.current }
        };
        let merges = carried.iter_mut().map(merge).collect();
        self.push(StmtKind::If(If { condition, then, otherwise: Block::new(), merges }));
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
