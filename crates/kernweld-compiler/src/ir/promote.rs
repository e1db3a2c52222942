//! Turns private memory that is only accessed at constant indices into SSA values.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{
    Access, Block, Carry, Cursor, Emit, Kernel, Memory, MemoryId, Merge, Op, Stmt, StmtKind, Type, Value, walk,
};
use crate::Arena;

/// A larger array would only spill from the registers again.
const MAX_PROMOTED_CELLS: u32 = 1024;

type Cell = (MemoryId, u64, Type);

/// Returns whether there was any to promote.
pub fn promote_private_memory(kernel: &mut Kernel) -> bool {
    let definitions = kernel.definitions();
    let small = |memory: &Memory| matches!(*memory, Memory::Private { ty, len } if len <= MAX_PROMOTED_CELLS && ty == ty.register());
    let mut promoted: Arena<MemoryId, bool> = kernel.memories.items().iter().map(small).collect();
    walk(&kernel.body, &mut |stmt| {
        if let Some(access) = stmt.kind.access() {
            let plain = matches!(stmt.kind, StmtKind::Store(..) | StmtKind::Let(_, Op::Load(_)));
            // An access that is sure to be out of bounds stays, for an inspection to report.
            let is_outside = access.guard.is_some_and(|guard| definitions[guard] == Some(Op::Const(0)));
            promoted[access.memory] &= plain && !is_outside && matches!(definitions[access.index], Some(Op::Const(_)));
        }
    });
    if !promoted.items().contains(&true) {
        return false;
    }
    let mut promoter = Promoter { definitions, promoted, contents: FxHashMap::default() };
    kernel.rebuild(|cursor, body| promoter.block(cursor, body));
    true
}

struct Promoter {
    definitions: Arena<Value, Option<Op>>,
    promoted: Arena<MemoryId, bool>,
    contents: FxHashMap<Cell, Value>,
}

impl Promoter {
    fn cell(&self, access: Access) -> Option<Cell> {
        match self.definitions[access.index] {
            Some(Op::Const(index)) if self.promoted[access.memory] => Some((access.memory, index, access.ty)),
            _ => None,
        }
    }

    fn read(&self, cursor: &mut Cursor<'_>, cell: Cell) -> Value {
        self.contents.get(&cell).copied().unwrap_or_else(|| cursor.constant(cell.2, 0))
    }

    /// The cells that a statement stores to, and what each holds before it.
    fn stored_in(&self, cursor: &mut Cursor<'_>, kind: &StmtKind) -> Vec<(Cell, Value)> {
        let mut cells = BTreeSet::new();
        for block in kind.blocks() {
            walk(block, &mut |stmt| {
                if let StmtKind::Store(access, _) = stmt.kind {
                    cells.extend(self.cell(access));
                }
            });
        }
        cells.into_iter().map(|cell| (cell, self.read(cursor, cell))).collect()
    }

    /// Rewrites a nested block that starts from `entry`, and gives what those cells hold at its end.
    fn nested(&mut self, cursor: &mut Cursor<'_>, block: &mut Block, entry: &[(Cell, Value)]) -> Vec<Value> {
        self.contents.extend(entry.iter().copied());
        *block = cursor.nested(|cursor| self.block(cursor, std::mem::take(block))).0;
        entry.iter().map(|(cell, _)| self.contents[cell]).collect()
    }

    fn block(&mut self, cursor: &mut Cursor<'_>, block: Block) {
        for Stmt { kind, span } in block {
            cursor.span = span;
            let before = self.stored_in(cursor, &kind);
            match kind {
                StmtKind::Let(result, Op::Load(access)) if let Some(cell) = self.cell(access) => {
                    let value = self.read(cursor, cell);
                    let value = cursor.zero_unless(access.guard, value);
                    cursor.define(result, value);
                }
                StmtKind::Store(access, mut value) if let Some(cell) = self.cell(access) => {
                    if let Some(guard) = access.guard {
                        let old = self.read(cursor, cell);
                        value = cursor.select(guard, value, old);
                    }
                    self.contents.insert(cell, value);
                }
                StmtKind::If(mut branch) => {
                    let then = self.nested(cursor, &mut branch.then, &before);
                    let otherwise = self.nested(cursor, &mut branch.otherwise, &before);
                    for ((&(cell, _), then), otherwise) in before.iter().zip(then).zip(otherwise) {
                        let result = cursor.kernel().types.push(cell.2);
                        branch.merges.push(Merge { result, then, otherwise });
                        self.contents.insert(cell, result);
                    }
                    cursor.push(StmtKind::If(branch));
                }
                StmtKind::Loop(mut repeat) => {
                    let inside: Vec<_> =
                        before.iter().map(|&(cell, _)| (cell, cursor.kernel().types.push(cell.2))).collect();
                    self.nested(cursor, &mut repeat.test, &inside);
                    let next = self.nested(cursor, &mut repeat.body, &inside);
                    for ((&(cell, initial), (_, current)), next) in before.iter().zip(inside).zip(next) {
                        let result = cursor.kernel().types.push(cell.2);
                        repeat.carried.push(Carry { current, initial, next, result });
                        self.contents.insert(cell, result);
                    }
                    cursor.push(StmtKind::Loop(repeat));
                }
                kind => cursor.push(kind),
            }
        }
    }
}
