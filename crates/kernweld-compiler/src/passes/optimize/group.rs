//! Tasks that are to become one launch, and the rules for what may join them.

use std::collections::BTreeMap;

use crate::analysis::Use;
use crate::diagnostic::Span;
use crate::flow::{Extent, Extents, Task};
use crate::graph::BufferId;
use crate::plan::{Count, ParamTable};
use crate::target::Limits;

/// In statements. Devices' compilers slow down sharply on larger kernels, and a launch is cheap beside this much work.
const MAX_FUSED_SIZE: usize = 4000;

pub(super) type Uses = BTreeMap<BufferId, Vec<Use>>;

pub(super) struct Group {
    /// In the order that each thread runs them.
    pub members: Vec<Task>,
    pub uses: Uses,
    /// The grid of the members that have workgroups. The free ones are spread over it.
    pub host: Option<Host>,
    /// The thread counts of the free members; `None` for one that is too large to number.
    pub counts: Vec<Option<Extent>>,
    size: usize,
    workgroup_bytes: u64,
    private_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Host {
    pub workgroup: [u32; 3],
    pub grid: Extents,
    pub width: Option<u32>,
}

/// Why two groups stay apart.
pub(super) enum Refusal {
    /// One thread touches what another does.
    CrossesThreads {
        buffer: BufferId,
        first: Use,
        second: Use,
    },
    Grids,
    Limit(&'static str),
}

impl Host {
    /// Whether it has a numbered thread for each of `count`.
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
        let mut uses = Uses::new();
        task.uses().for_each(|(buffer, found)| uses.entry(buffer).or_default().push(found));
        let body = &task.body;
        let host = body.kernel.workgroup.map(|workgroup| Host { workgroup, grid: body.grid, width: body.width });
        Group {
            uses,
            host,
            counts: host.is_none().then(|| params.product(&body.grid, Span::NONE)).into_iter().collect(),
            size: body.size,
            workgroup_bytes: body.kernel.workgroup_bytes(),
            private_bytes: body.kernel.private_bytes(),
            members: vec![task],
        }
    }

    /// Whether each thread may run this group's members and then `next`'s.
    pub fn admits(&self, next: &Group, limits: &Limits, params: &mut ParamTable) -> Result<(), Refusal> {
        let (fewer, more) = if self.uses.len() < next.uses.len() { (self, next) } else { (next, self) };
        for buffer in fewer.uses.keys().filter(|buffer| more.uses.contains_key(buffer)) {
            for (first, second) in
                self.uses[buffer].iter().flat_map(|first| next.uses[buffer].iter().map(move |second| (first, second)))
            {
                if !first.stays_in_thread(second) {
                    return Err(Refusal::CrossesThreads {
                        buffer: *buffer,
                        first: first.clone(),
                        second: second.clone(),
                    });
                }
            }
        }
        let mut counts = self.counts.iter().chain(&next.counts);
        let grids_agree = match (self.host, next.host) {
            (Some(a), Some(b)) => a == b,
            (Some(host), None) | (None, Some(host)) => {
                counts.all(|count| count.is_some_and(|count| host.holds(count, params)))
            }
            (None, None) => counts.all(|count| count.is_some_and(|count| count.fixed() < Some(1 << 31))),
        };
        let bindings = more.uses.len() + fewer.uses.keys().filter(|buffer| !more.uses.contains_key(buffer)).count();
        let limit = if bindings > limits.max_bindings as usize {
            "bind more buffers than the device allows"
        } else if self.workgroup_bytes + next.workgroup_bytes > limits.max_workgroup_memory_bytes.into() {
            "need more workgroup memory than the device has"
        } else if self.private_bytes + next.private_bytes > limits.max_private_memory_bytes.into() {
            "need more private memory than the device has"
        } else if self.size + next.size > MAX_FUSED_SIZE {
            "be too large to compile quickly"
        } else {
            return if grids_agree { Ok(()) } else { Err(Refusal::Grids) };
        };
        Err(if grids_agree { Refusal::Limit(limit) } else { Refusal::Grids })
    }

    /// Takes in another group, whose members run after its own, or before them if `in_front`.
    pub fn absorb(&mut self, other: Group, in_front: bool) {
        let position = if in_front { 0 } else { self.members.len() };
        self.members.splice(position..position, other.members);
        for (buffer, uses) in other.uses {
            uses.into_iter().for_each(|found| found.add_to(self.uses.entry(buffer).or_default()));
        }
        for count in other.counts {
            if !self.counts.contains(&count) {
                self.counts.push(count);
            }
        }
        self.host = self.host.or(other.host);
        self.size += other.size;
        self.workgroup_bytes += other.workgroup_bytes;
        self.private_bytes += other.private_bytes;
    }
}
