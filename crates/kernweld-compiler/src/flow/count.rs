//! Counts of threads and iterations, which the host or the device may decide.

use super::Slot;
use crate::Arena;
use crate::graph::BufferId;

/// A `u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Count<Storage = BufferId> {
    Fixed(u32),
    Param(Slot),
    /// Read when the step starts.
    Stored(Word<Storage>),
}

/// One `u32` in an allocation or, before there are allocations, in a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word<Storage = BufferId> {
    pub allocation: Storage,
    /// Its position in the allocation, counted in `u32`s.
    pub index: u32,
}

impl<Storage> Count<Storage> {
    pub fn fixed(&self) -> Option<u32> {
        if let Count::Fixed(count) = self { Some(*count) } else { None }
    }

    pub fn is_stored(&self) -> bool {
        matches!(self, Count::Stored(_))
    }

    /// Its value, given the plan's evaluated params and a way to read memory.
    pub fn resolve(self, params: &Arena<Slot, u64>, read: impl FnOnce(Word<Storage>) -> u32) -> u32 {
        match self {
            Count::Fixed(count) => count,
            Count::Param(slot) => params[slot] as u32,
            Count::Stored(word) => read(word),
        }
    }
}
