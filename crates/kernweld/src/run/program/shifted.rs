//! Starts a program's temporaries as far into a cache line as the caller's arrays do.
//!
//! `malloc` starts a large array 16 bytes into a line, so half of its vectors or all lie in two lines. A kernel takes a short
//! vector first, to align its stores. That aligns its loads too only if all its buffers start alike.

use std::ptr::NonNull;
use std::sync::Arc;

use kernweld_compiler::plan::AllocationId;

use super::{Backing, Program};
use crate::run::backend::host::{Bytes, CACHE_LINE};
use crate::run::driver::Purpose;
use crate::run::driver::memory::{Condition, Memory};
use crate::{Result, Role};

/// A smaller buffer stays in a cache, where a second line costs little.
const MIN_BYTES: u64 = 256 << 10;
/// Plans take it that each temporary starts at a multiple of this.
const ALIGNMENT: usize = 16;

#[derive(Default)]
pub(super) struct Shifted {
    by: usize,
    /// The memory behind each temporary that has been moved, which has a line to spare.
    rooms: Vec<(AllocationId, Arc<Memory>)>,
}

impl std::fmt::Debug for Shifted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shifted").field("by", &self.by).finish_non_exhaustive()
    }
}

impl Shifted {
    /// Moves the temporaries of a program on the CPU to suit an array of so many bytes at an address. The program must not
    /// run once this is dropped.
    pub fn follow(&mut self, (bytes, address): (u64, usize), program: &mut Program) -> Result<()> {
        let by = address % CACHE_LINE / ALIGNMENT * ALIGNMENT;
        if bytes < MIN_BYTES || by == self.by {
            return Ok(());
        }
        let (plan, pool) = (Arc::clone(&program.plan().inner), program.compiled.device().pool().clone());
        if self.rooms.is_empty() {
            let is_moved = |&home: &AllocationId| {
                let is_table = plan.tables.iter().any(|(table, _)| *table == home);
                program.compiled.role_of(home) == Role::Temp && !is_table && plan.allocations[home].bytes >= MIN_BYTES
            };
            let room = |home: AllocationId| {
                let bytes = plan.allocations[home].bytes + CACHE_LINE as u64;
                let memory =
                    Memory::new(program.compiled.account().take(Purpose::Results, bytes)?, bytes, Condition::Good);
                memory.scrub().map(|()| (home, memory))
            };
            // With too little memory, the run says which buffer it lacks.
            let Ok(rooms) = plan.allocations.ids().filter(is_moved).map(room).collect::<Result<_>>() else {
                return Ok(());
            };
            self.rooms = rooms;
        }
        for (home, room) in &self.rooms {
            let (start, bytes) = (room.block().of_driver::<Bytes>().all().cast::<u8>(), plan.allocations[*home].bytes);
            // SAFETY: the room is a line longer, and outlives each run.
            let block = unsafe { Bytes::lent(NonNull::slice_from_raw_parts(start.add(by), bytes as usize)) };
            let memory = Memory::new(pool.adopt(Box::new(block)), bytes, Condition::Good);
            program.replace(*home, Some(Backing { memory, is_shared: false }));
        }
        self.by = by;
        Ok(())
    }
}
