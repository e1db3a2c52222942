//! Dead-code elimination, by mark and sweep. It removes the statements, variables and local memories that no effect
//! depends on.
//!
//! ```text
//! a = x[i]; b = 2 * a; y[i] = a    =>    a = x[i]; y[i] = a
//! ```

use crate::Arena;
use crate::ir::{Block, Kernel, Memory, MemoryId, Stmt, StmtKind, Value, walk_mut};

pub fn remove_dead_code(kernel: &mut Kernel) {
    let observed = kernel.memories.items().iter().map(|memory| matches!(memory, Memory::Binding(_))).collect();
    let mut live = Liveness { values: kernel.types.table(false), observed, changed: true };
    while std::mem::take(&mut live.changed) {
        live.mark(&kernel.body);
    }
    live.remove_unmarked(&mut kernel.body);

    let old = std::mem::take(&mut kernel.memories);
    let mut renumbered = old.table(None);
    walk_mut(&mut kernel.body, &mut |stmt| {
        if let Some(access) = stmt.kind.access_mut() {
            access.memory = *renumbered[access.memory].get_or_insert_with(|| kernel.memories.push(old[access.memory]));
        }
    });
}

struct Liveness {
    values: Arena<Value, bool>,
    /// The memories whose contents matter.
    observed: Arena<MemoryId, bool>,
    /// Whether the walk has to be repeated, because it marked something that it had already gone past.
    changed: bool,
}

impl Liveness {
    /// Whether a statement has to stay, whatever is inside it.
    fn needs(&self, kind: &StmtKind) -> bool {
        let stores = kind.access().is_some_and(|access| kind.writes() && self.observed[access.memory]);
        stores
            || match kind {
                StmtKind::Let(value, _) => self.values[*value],
                StmtKind::LoadWide(values, _) => values.iter().any(|&value| self.values[value]),
                StmtKind::If(branch) => branch.merges.iter().any(|merge| self.values[merge.result]),
                // A loop that may never end has to stay, so that the run still does not end.
                StmtKind::Loop(repeat) => {
                    !repeat.finite || repeat.carried.iter().any(|carry| self.values[carry.result])
                }
                StmtKind::Barrier(_) | StmtKind::Prefetch(_) => true,
                StmtKind::Store(..) | StmtKind::StoreWide(..) => false,
            }
    }

    /// Marks what a block needs, and says whether any of it stays.
    fn mark(&mut self, block: &[Stmt]) -> bool {
        let mut stays = false;
        for Stmt { kind, .. } in block.iter().rev() {
            let mut needed = self.needs(kind);
            match kind {
                StmtKind::If(branch) => {
                    for merge in &branch.merges {
                        self.values[merge.then] |= self.values[merge.result];
                        self.values[merge.otherwise] |= self.values[merge.result];
                    }
                    needed |= self.mark(&branch.then) | self.mark(&branch.otherwise);
                    self.values[branch.condition] |= needed;
                }
                StmtKind::Loop(repeat) => {
                    for carry in &repeat.carried {
                        self.values[carry.current] |= self.values[carry.result];
                        self.values[carry.next] |= self.values[carry.current];
                    }
                    needed |= self.mark(&repeat.body);
                    self.values[repeat.condition] |= needed;
                    self.mark(&repeat.test);
                    for carry in &repeat.carried {
                        self.changed |= self.values[carry.current] && !self.values[carry.next];
                        self.values[carry.initial] |= self.values[carry.current];
                    }
                }
                _ if needed => {
                    kind.for_each_operand(|operand| self.values[operand] = true);
                    if let Some(access) = kind.access().filter(|_| kind.reads()) {
                        self.changed |= !std::mem::replace(&mut self.observed[access.memory], true);
                    }
                }
                _ => {}
            }
            stays |= needed;
        }
        stays
    }

    fn remove_unmarked(&self, block: &mut Block) {
        block.retain_mut(|Stmt { kind, .. }| {
            kind.blocks_mut().for_each(|inner| self.remove_unmarked(inner));
            match kind {
                StmtKind::If(branch) => branch.merges.retain(|merge| self.values[merge.result]),
                StmtKind::Loop(repeat) => repeat.carried.retain(|carry| self.values[carry.current]),
                _ => {}
            }
            self.needs(kind) || kind.blocks().any(|inner| !inner.is_empty())
        });
    }
}
