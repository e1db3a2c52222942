//! Who last used each cell, and whether a barrier lies between that and the next use.
//!
//! Workgroups run one after another, and a clock ticks at each start and each barrier. So an access's time says which
//! launch, workgroup and stretch between barriers it was in, and no cell ever has to be cleared.

use super::Fault;
use crate::interpret::SUBGROUP_SIZE;
use crate::ir::{Fence, StmtKind};

#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    time: u32,
    /// Its workgroup's number times the threads in one, plus its lane.
    pub thread: u32,
    /// Among the kernel's accesses.
    pub site: u32,
    pub is_atomic: bool,
    pub writes: bool,
}

impl Mark {
    fn is_store(self) -> bool {
        self.writes && !self.is_atomic
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    write: Mark,
    /// A hash of what was stored.
    value: u32,
    /// Reads, atomics and stores of that same value, which many threads may share. Two are enough to have one that
    /// conflicts, if any does.
    shared: [Mark; 2],
}

/// The time now, and when each thing last happened.
#[derive(Default)]
pub(super) struct Clock {
    now: u32,
    launch: u32,
    workgroup: u32,
    /// The last barriers: for a subgroup, for the whole workgroup, for its memory, and for buffers.
    subgroup_wait: u32,
    wait: u32,
    workgroup_fence: u32,
    buffer_fence: u32,
    first_thread: u32,
}

/// An earlier access that a new one conflicts with.
#[derive(Clone, Copy)]
pub(super) struct Conflict {
    pub fault: Fault,
    pub earlier: Mark,
}

impl Clock {
    /// Whether it has to start again, with fresh cells.
    pub fn is_spent(&self) -> bool {
        self.now > u32::MAX / 2
    }

    pub fn start_launch(&mut self) {
        self.now += 1;
        self.launch = self.now;
    }

    pub fn start_workgroup(&mut self, first_thread: u32) {
        self.barrier(Fence::Storage);
        (self.workgroup, self.first_thread) = (self.now, first_thread);
    }

    pub fn barrier(&mut self, fence: Fence) {
        self.now = self.now.saturating_add(1);
        *(if fence == Fence::Subgroup { &mut self.subgroup_wait } else { &mut self.wait }) = self.now;
        if matches!(fence, Fence::Workgroup | Fence::Storage) {
            self.workgroup_fence = self.now;
        }
        if matches!(fence, Fence::Storage | Fence::Buffers) {
            self.buffer_fence = self.now;
        }
    }

    pub fn mark(&self, lane: usize, site: u32, kind: &StmtKind) -> Mark {
        Mark {
            time: self.now,
            thread: self.first_thread.wrapping_add(lane as u32),
            site,
            is_atomic: kind.is_atomic(),
            writes: kind.writes(),
        }
    }

    #[inline]
    fn conflict(&self, earlier: Mark, new: Mark, is_buffer: bool) -> Option<Fault> {
        let is_forgotten = earlier.time < if is_buffer { self.launch } else { self.workgroup };
        if is_forgotten
            || earlier.thread == new.thread
            || earlier.is_atomic && new.is_atomic
            || !earlier.writes && !new.writes
        {
            return None;
        }
        let subgroup = |mark: Mark| mark.thread.wrapping_sub(self.first_thread) / SUBGROUP_SIZE;
        let is_subgroup_ordered = earlier.time < self.subgroup_wait && subgroup(earlier) == subgroup(new);
        if earlier.time < self.workgroup || earlier.time >= self.wait && !is_subgroup_ordered {
            return Some(Fault::Race);
        }
        let is_fenced = earlier.time < self.fence(is_buffer) || !is_buffer && is_subgroup_ordered;
        (!is_fenced).then_some(Fault::Unfenced)
    }

    fn fence(&self, is_buffer: bool) -> u32 {
        if is_buffer { self.buffer_fence } else { self.workgroup_fence }
    }

    /// Whether an access can still conflict with one in this workgroup.
    fn is_live(&self, mark: Mark, is_buffer: bool) -> bool {
        mark.time >= self.fence(is_buffer) || is_buffer && (self.launch..self.workgroup).contains(&mark.time)
    }
}

impl Cell {
    /// `value` is what a plain store stores.
    #[inline]
    pub fn access(&mut self, new: Mark, value: u64, clock: &Clock, is_buffer: bool) -> Option<Conflict> {
        let (value, [first, second]) = ((value ^ value >> 32) as u32, self.shared);
        let with = |earlier: Mark| {
            let fault = clock.conflict(earlier, new, is_buffer)?;
            let is_same = new.is_store() && earlier.is_store() && value == self.value;
            Some(Conflict { fault: if is_same { Fault::HarmlessRace } else { fault }, earlier })
        };
        let with_write = with(self.write);
        if with_write.is_some_and(|found| found.fault == Fault::HarmlessRace) {
            // This thread may go on to store something else.
            self.shared[1] = self.write;
        }
        let conflicts = [with(first), with(second), with_write].into_iter().flatten();
        let conflict = conflicts.min_by_key(|found| found.fault != Fault::Race);

        if new.is_atomic || !new.writes {
            if !clock.is_live(first, is_buffer) {
                self.shared[0] = new;
            } else if (clock.workgroup..clock.wait).contains(&first.time) {
                // It can only lack a fence now, and must not hide a race.
                self.shared = [new, if first.thread == new.thread { second } else { first }];
            } else if first.thread != new.thread || first.is_atomic && !new.is_atomic {
                self.shared[1] = new;
            }
        }
        // A plain store conflicts with more than an atomic does, so it is the one to remember.
        if new.writes && (!new.is_atomic || self.write.is_atomic || !clock.is_live(self.write, is_buffer)) {
            (self.write, self.value) = (new, value);
        }
        conflict
    }
}
