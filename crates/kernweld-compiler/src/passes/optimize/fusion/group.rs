//! The groups that [vertical fusion](super::same_thread) forms, and the rules for what may join one. Each thread runs a
//! group's tasks one after another.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::demand::{Demand, Excess};
use crate::analysis::Use;
use crate::flow::{Body, Count, Extent, Extents, ParamTable, Task, Uses};
use crate::graph::BufferId;
use crate::target::Limits;

pub struct Group {
    /// The tasks, in the order that each thread runs them.
    pub members: VecDeque<Task>,
    /// The grid of the members that have workgroups. The free ones are spread over it.
    pub host: Option<Host>,
    /// The thread counts of the free members; `None` for one that is too large to number.
    pub counts: SmallVec<[Option<Extent>; 1]>,
    /// Whether the group is a single task whose results nothing later in its block uses.
    pub floats: bool,
    demand: Demand,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Host {
    pub workgroup: [u32; 3],
    pub grid: Extents,
    pub width: Option<u32>,
}

/// Why two groups stay apart.
pub enum Refusal {
    /// One thread may touch what another does.
    CrossesThreads {
        buffer: BufferId,
        uses: Box<[Use; 2]>,
    },
    Grids,
    Limit(Excess),
}

impl Host {
    pub fn of(body: &Body) -> Option<Host> {
        body.kernel.workgroup.map(|workgroup| Host { workgroup, grid: body.grid, width: body.width })
    }

    /// Whether this grid has a thread for each thread number in `0..count`.
    fn holds(&self, count: Extent, params: &mut ParamTable) -> bool {
        let threads = |axis: usize| Some(u64::from(self.grid[axis].fixed()?) * u64::from(self.workgroup[axis]));
        let is_line = threads(1) == Some(1) && threads(2) == Some(1);
        match (count, self.width) {
            (Count::Fixed(1), _) => (0..3).all(|axis| threads(axis) >= Some(1)),
            (Count::Fixed(count), Some(width)) => {
                threads(1).is_some_and(|rows| rows * u64::from(width) >= count.into())
            }
            (Count::Fixed(count), None) => is_line && threads(0) >= Some(count.into()),
            _ => is_line && params.div_ceil(count, Count::Fixed(self.workgroup[0])) == self.grid[0],
        }
    }
}

impl Group {
    pub fn new(task: Task, params: &mut ParamTable) -> Group {
        let host = Host::of(&task.body);
        let counts = host.is_none().then(|| task.body.units(params)).into_iter().collect();
        Group { host, counts, floats: false, demand: Demand::of(&task.body), members: [task].into() }
    }

    /// Whether each thread may run the members of this group and of another, given the uses of the one that goes first
    /// and of the one that follows.
    pub fn admits(
        &self,
        other: &Group,
        [first, second]: [&Uses; 2],
        limits: &Limits,
        params: &mut ParamTable,
    ) -> Result<(), Refusal> {
        if let Some((buffer, a, b)) = first.conflicts(second).find(|(_, a, b)| !a.stays_in_thread(b)) {
            return Err(Refusal::CrossesThreads { buffer, uses: Box::new([a.clone(), b.clone()]) });
        }
        let mut counts = self.counts.iter().chain(&other.counts);
        let grids_agree = match (self.host, other.host) {
            (Some(a), Some(b)) => a == b,
            (Some(host), None) | (None, Some(host)) => {
                counts.all(|count| count.is_some_and(|count| host.holds(count, params)))
            }
            (None, None) => counts.all(|count| count.is_some_and(|count| count.fixed() < Some(1 << 31))),
        };
        if !grids_agree {
            return Err(Refusal::Grids);
        }
        self.demand.plus(other.demand).check(first.count_with(second), limits).map_err(Refusal::Limit)
    }

    /// Takes in another group, whose members run after its own, or before them if `in_front`.
    pub fn absorb(&mut self, mut other: Group, in_front: bool) {
        if in_front {
            other.members.into_iter().rev().for_each(|member| self.members.push_front(member));
        } else {
            self.members.append(&mut other.members);
        }
        for count in other.counts {
            if !self.counts.contains(&count) {
                self.counts.push(count);
            }
        }
        (self.host, self.floats) = (self.host.or(other.host), false);
        self.demand = self.demand.plus(other.demand);
    }
}
