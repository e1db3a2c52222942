//! Traversals of statements.

use super::{Access, Block, Op, Stmt, StmtKind, Value};

/// Visits each statement, then the statements inside it.
pub fn walk<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.kind.blocks().for_each(|inner| walk(inner, visit));
    }
}

pub fn walk_mut(block: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.kind.blocks_mut().for_each(|inner| walk_mut(inner, visit));
    }
}

/// Whether any statement, at any depth, passes the test.
pub fn any_stmt(block: &[Stmt], test: &impl Fn(&StmtKind) -> bool) -> bool {
    block.iter().any(|stmt| test(&stmt.kind) || stmt.kind.blocks().any(|inner| any_stmt(inner, test)))
}

impl StmtKind {
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = &Block> {
        let blocks = match self {
            StmtKind::If(branch) => Some([&branch.then, &branch.otherwise]),
            StmtKind::Loop(repeat) => Some([&repeat.test, &repeat.body]),
            _ => None,
        };
        blocks.into_iter().flatten()
    }

    pub fn blocks_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Block> {
        let blocks = match self {
            StmtKind::If(branch) => Some([&mut branch.then, &mut branch.otherwise]),
            StmtKind::Loop(repeat) => Some([&mut repeat.test, &mut repeat.body]),
            _ => None,
        };
        blocks.into_iter().flatten()
    }

    pub fn access(&self) -> Option<Access> {
        match self {
            StmtKind::Let(_, op) => op.access(),
            StmtKind::Store(access, _)
            | StmtKind::LoadWide(_, access)
            | StmtKind::StoreWide(access, _)
            | StmtKind::Prefetch(access) => Some(*access),
            _ => None,
        }
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            StmtKind::Let(_, op) => op.access_mut(),
            StmtKind::Store(access, _)
            | StmtKind::LoadWide(_, access)
            | StmtKind::StoreWide(access, _)
            | StmtKind::Prefetch(access) => Some(access),
            _ => None,
        }
    }

    /// Whether the statement itself reads memory.
    pub fn reads(&self) -> bool {
        matches!(self, StmtKind::LoadWide(..)) || matches!(self, StmtKind::Let(_, op) if op.access().is_some())
    }

    /// Whether the statement itself writes memory.
    pub fn writes(&self) -> bool {
        matches!(
            self,
            StmtKind::Store(..)
                | StmtKind::StoreWide(..)
                | StmtKind::Let(_, Op::Atomic(..) | Op::CompareExchange { .. })
        )
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, StmtKind::Loop(_))
    }

    pub fn is_atomic(&self) -> bool {
        matches!(self, StmtKind::Let(_, Op::AtomicLoad(_) | Op::Atomic(..) | Op::CompareExchange { .. }))
    }

    /// Visits the values that the statement itself uses, and not those of the statements inside it.
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        match self {
            StmtKind::Let(_, op) => op.for_each_operand(visit),
            StmtKind::If(branch) => {
                visit(branch.condition);
                branch.merges.iter().flat_map(|merge| [merge.then, merge.otherwise]).for_each(visit);
            }
            StmtKind::Loop(repeat) => {
                visit(repeat.condition);
                repeat.carried.iter().flat_map(|carry| [carry.initial, carry.next]).for_each(visit);
            }
            leaf => leaf.clone().for_each_operand_mut(|value| visit(*value)),
        }
    }

    pub fn for_each_operand_mut(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            StmtKind::Let(_, op) => op.for_each_operand_mut(visit),
            StmtKind::Store(access, value) => {
                access.for_each_operand_mut(&mut visit);
                visit(value);
            }
            StmtKind::LoadWide(_, access) | StmtKind::Prefetch(access) => access.for_each_operand_mut(&mut visit),
            StmtKind::StoreWide(access, values) => {
                access.for_each_operand_mut(&mut visit);
                values.iter_mut().for_each(visit);
            }
            StmtKind::If(branch) => {
                visit(&mut branch.condition);
                branch.merges.iter_mut().flat_map(|merge| [&mut merge.then, &mut merge.otherwise]).for_each(visit);
            }
            StmtKind::Loop(repeat) => {
                visit(&mut repeat.condition);
                repeat.carried.iter_mut().flat_map(|carry| [&mut carry.initial, &mut carry.next]).for_each(visit);
            }
            StmtKind::Barrier(_) => {}
        }
    }

    /// Visits the values that the statement itself defines.
    pub fn for_each_definition(&self, mut visit: impl FnMut(Value)) {
        match self {
            StmtKind::If(branch) => branch.merges.iter().for_each(|merge| visit(merge.result)),
            StmtKind::Loop(repeat) => {
                repeat.carried.iter().flat_map(|carry| [carry.current, carry.result]).for_each(visit);
            }
            leaf => leaf.clone().for_each_definition_mut(|value| visit(*value)),
        }
    }

    pub fn for_each_definition_mut(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            StmtKind::Let(value, _) => visit(value),
            StmtKind::LoadWide(values, _) => values.iter_mut().for_each(visit),
            StmtKind::If(branch) => branch.merges.iter_mut().for_each(|merge| visit(&mut merge.result)),
            StmtKind::Loop(repeat) => {
                repeat.carried.iter_mut().flat_map(|carry| [&mut carry.current, &mut carry.result]).for_each(visit);
            }
            StmtKind::Store(..) | StmtKind::StoreWide(..) | StmtKind::Prefetch(_) | StmtKind::Barrier(_) => {}
        }
    }
}
