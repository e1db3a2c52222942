//! Races. Each memory that a launch writes has a [shadow](super::shadow) of cells, as fine as its narrowest access.

use rustc_hash::FxHashMap;

use super::bytes::filled;
use super::findings::{Fault, Findings};
use super::moment::{Moment, place, verb};
use super::shadow::{Cell, Clock, Conflict, Mark};
use crate::diagnostic::Span;
use crate::graph::{BufferId, Graph, Launch, Slice};
use crate::interpret::Halt;
use crate::ir::{Kernel, Memory, MemoryId, walk};
use crate::{Arena, Id};

/// The accesses of one kernel.
pub(super) struct Sites {
    /// The number of each, by its statement's address, and the place of each.
    numbers: FxHashMap<usize, u32>,
    spans: Vec<Span>,
    /// For each memory: the size of its narrowest access, and whether it is written.
    uses: Arena<MemoryId, (u64, bool)>,
}

impl Sites {
    pub fn of(kernel: &Kernel) -> Sites {
        let mut sites =
            Sites { numbers: FxHashMap::default(), spans: Vec::new(), uses: kernel.memories.table((8, false)) };
        walk(&kernel.body, &mut |stmt| {
            if let Some(access) = stmt.kind.access() {
                sites.numbers.insert(std::ptr::from_ref(stmt).addr(), sites.spans.len() as u32);
                sites.spans.push(stmt.span);
                let (narrowest, is_written) = &mut sites.uses[access.memory];
                (*narrowest, *is_written) = (access.ty.size().min(*narrowest), *is_written || stmt.kind.writes());
            }
        });
        sites
    }
}

pub(super) struct Races {
    pub clock: Clock,
    /// For each buffer that the launch writes, the power of two that is the bytes in one of its cells.
    grains: FxHashMap<BufferId, u32>,
    buffer_cells: Arena<BufferId, Vec<Cell>>,
    workgroup_cells: Vec<Vec<Cell>>,
}

impl Races {
    pub fn new(graph: &Graph) -> Races {
        Races {
            clock: Clock::default(),
            grains: FxHashMap::default(),
            buffer_cells: graph.buffers.table(Vec::new()),
            workgroup_cells: Vec::new(),
        }
    }

    pub fn start_launch(
        &mut self,
        graph: &Graph,
        launch: &Launch,
        slices: &[Option<Slice>],
        sites: &Sites,
    ) -> Result<(), Halt> {
        if self.clock.is_spent() {
            *self = Races::new(graph);
        }
        self.clock.start_launch();
        let memories = &launch.function.kernel.memories;
        self.workgroup_cells.resize(self.workgroup_cells.len().max(memories.len()), Vec::new());
        let mut uses = FxHashMap::<BufferId, (u64, bool)>::default();
        for (id, memory) in memories.iter() {
            match *memory {
                Memory::Workgroup { len, .. } => grow(&mut self.workgroup_cells[id.index()], len.into())?,
                Memory::Binding(slot) if let Some(slice) = slices[slot as usize] => {
                    let (sizes, is_written) = uses.entry(slice.buffer).or_default();
                    *sizes |= sites.uses[id].0 | slice.start;
                    *is_written |= sites.uses[id].1;
                }
                _ => {}
            }
        }
        let written = uses.into_iter().filter(|(_, (_, is_written))| *is_written);
        self.grains = written.map(|(buffer, (sizes, _))| (buffer, sizes.trailing_zeros())).collect();
        self.grains
            .iter()
            .try_for_each(|(&id, grain)| grow(&mut self.buffer_cells[id], graph.buffers[id].bytes() >> grain))
    }

    pub fn watch(&mut self, moment: Moment<'_>, sites: &Sites, findings: &mut Findings<'_>) {
        let Moment { stmt, access, slice, .. } = moment;
        let (cells, start, size, grain) = match (slice, moment.memory) {
            (Some(slice), _) if let Some(&grain) = self.grains.get(&slice.buffer) => {
                (&mut self.buffer_cells[slice.buffer], slice.start, access.ty.size(), grain)
            }
            (_, Memory::Workgroup { .. }) => (&mut self.workgroup_cells[access.memory.index()], 0, 1, 0),
            _ => return,
        };
        let site = sites.numbers[&std::ptr::from_ref(stmt).addr()];
        let values = moment.stored().map(|value| &moment.columns[value]);
        for (lane, cell) in moment.cells() {
            let (byte, new) = (start + cell * size, self.clock.mark(lane, site, &stmt.kind));
            let mut found = None;
            for cell in &mut cells[(byte >> grain) as usize..][..(size >> grain) as usize] {
                let value = values.map_or(0, |values| values[lane]);
                found = found.or(cell.access(new, value, &self.clock, slice.is_some()));
            }
            let Some(Conflict { fault, earlier }) = found else { continue };
            findings.add(fault, [stmt.span, sites.spans[earlier.site as usize]], |finding| {
                finding.element = Some(cell as i64);
                let element = match slice {
                    Some(slice) => finding.locate(moment.graph, slice.buffer, byte as i64),
                    None => format!("scalar {cell} of a workgroup variable"),
                };
                let remark = remark(fault, slice.is_some());
                finding.message = format!("two threads of `{}` race for {element}{remark}", finding.node);
                let at = |Mark { thread, site, is_atomic, writes, .. }| {
                    let action = format!("{} it", verb(writes, is_atomic));
                    place(sites.spans[site as usize], moment.group.shape.global_id(thread), &action)
                };
                finding.places.extend([new, earlier].map(at));
            });
        }
    }
}

fn remark(fault: Fault, is_buffer: bool) -> &'static str {
    match (fault, is_buffer) {
        (Fault::HarmlessRace, _) => ", though they store the same value",
        (Fault::Unfenced, true) => {
            ": the barrier between them orders only workgroup memory, and a storage barrier would order buffers"
        }
        (Fault::Unfenced, false) => {
            ": in WGSL the `storageBarrier` between them orders only buffers, and a `workgroupBarrier` would order this"
        }
        _ => "",
    }
}

fn grow(cells: &mut Vec<Cell>, len: u64) -> Result<(), Halt> {
    if (cells.len() as u64) < len {
        *cells = filled(len, Cell::default())?;
    }
    Ok(())
}
