//! The interpreter's loads, stores and atomics.

use crate::ir::{Access, AtomicOp, Kernel, Memory, Op, Value, eval};
use crate::{Arena, Id};

pub(crate) type Columns = Arena<Value, Vec<u64>>;

/// What undefined memory holds, so that a kernel that relies on zero there gives a wrong result.
const POISON: u8 = 0xA5;

/// A launch's view of one allocation. Other runs may be reading one that it only reads.
pub enum Bytes<'a> {
    Shared(&'a [u8]),
    Exclusive(&'a mut [u8]),
}

impl Bytes<'_> {
    fn get(&self) -> &[u8] {
        match self {
            Bytes::Shared(bytes) => bytes,
            Bytes::Exclusive(bytes) => bytes,
        }
    }

    fn part(&mut self, BoundBytes { start, len, .. }: BoundBytes) -> Bytes<'_> {
        match self {
            Bytes::Shared(bytes) => Bytes::Shared(&bytes[start..][..len]),
            Bytes::Exclusive(bytes) => Bytes::Exclusive(&mut bytes[start..][..len]),
        }
    }
}

/// The bytes of one of a launch's memories that a binding sees.
#[derive(Clone, Copy)]
pub(crate) struct BoundBytes {
    pub memory: usize,
    pub start: usize,
    pub len: usize,
}

impl BoundBytes {
    pub(super) fn whole((memory, bytes): (usize, &Bytes<'_>)) -> BoundBytes {
        BoundBytes { memory, start: 0, len: bytes.get().len() }
    }
}

pub(super) struct Memories<'a, 'b> {
    kernel: &'a Kernel,
    memories: &'a mut [Bytes<'b>],
    /// For each binding.
    windows: &'a [BoundBytes],
    /// The bytes of each workgroup memory, and of each private one for every lane in turn.
    locals: Vec<Vec<u8>>,
}

/// The memory that one access addresses.
struct View<'a> {
    bytes: Bytes<'a>,
    /// The cells that each lane can reach, and how far apart two lanes' first cells are.
    cells: usize,
    lane_stride: usize,
    access: Access,
    indices: &'a [u64],
    guards: Option<&'a [u64]>,
}

impl View<'_> {
    /// The lane's cell, or `None` if its guard is false.
    fn cell(&self, lane: usize, offset: usize) -> Result<Option<usize>, String> {
        if self.guards.is_some_and(|guards| guards[lane] == 0) {
            return Ok(None);
        }
        let index = self.indices[lane] as usize + offset;
        if index >= self.cells {
            return Err(format!("{} reached cell {index} of {} with no bounds check", self.access, self.cells));
        }
        Ok(Some(lane * self.lane_stride + index))
    }

    /// Gives `visit` each running lane and its cell's bits, and stores what it returns.
    fn each(
        &mut self,
        running: &[usize],
        offset: usize,
        visit: impl FnMut(usize, Option<u64>) -> Option<u64>,
    ) -> Result<(), String> {
        match self.access.ty.size() {
            1 => self.each_of::<1>(running, offset, visit),
            2 => self.each_of::<2>(running, offset, visit),
            4 => self.each_of::<4>(running, offset, visit),
            _ => self.each_of::<8>(running, offset, visit),
        }
    }

    fn each_of<const SIZE: usize>(
        &mut self,
        running: &[usize],
        offset: usize,
        mut visit: impl FnMut(usize, Option<u64>) -> Option<u64>,
    ) -> Result<(), String> {
        for &lane in running {
            let cell = self.cell(lane, offset)?;
            let old = cell.map(|cell| {
                let mut bytes = [0; 8];
                bytes[..SIZE].copy_from_slice(&self.bytes.get().as_chunks::<SIZE>().0[cell]);
                u64::from_le_bytes(bytes)
            });
            if let (Some(new), Some(cell)) = (visit(lane, old), cell) {
                let Bytes::Exclusive(bytes) = &mut self.bytes else {
                    return Err(format!("{} is stored to, and its launch only reads it", self.access));
                };
                bytes.as_chunks_mut::<SIZE>().0[cell].copy_from_slice(&new.to_le_bytes()[..SIZE]);
            }
        }
        Ok(())
    }
}

impl<'a, 'b> Memories<'a, 'b> {
    pub(super) fn new(
        kernel: &'a Kernel,
        lanes: usize,
        memories: &'a mut [Bytes<'b>],
        windows: &'a [BoundBytes],
    ) -> Self {
        let mut accessed = kernel.memories.table(false);
        crate::ir::walk(&kernel.body, &mut |stmt| {
            stmt.kind.access().into_iter().for_each(|access| accessed[access.memory] = true)
        });
        let locals = kernel.memories.iter().map(|(id, memory)| match *memory {
            Memory::Workgroup { ty, len, .. } if accessed[id] => vec![POISON; len as usize * ty.size() as usize],
            Memory::Private { ty, len } if accessed[id] => vec![POISON; len as usize * ty.size() as usize * lanes],
            _ => Vec::new(),
        });
        Memories { kernel, memories, windows, locals: locals.collect() }
    }

    pub(super) fn start_workgroup(&mut self) {
        for (memory, bytes) in self.kernel.memories.items().iter().zip(&mut self.locals) {
            if let Memory::Workgroup { zeroed, .. } = memory {
                bytes.fill(if *zeroed { 0 } else { POISON });
            }
        }
    }

    pub(super) fn bytes(&self, memory: usize) -> usize {
        match self.kernel.memories.items()[memory] {
            Memory::Binding(slot) => self.windows[slot as usize].len,
            _ => self.locals[memory].len(),
        }
    }

    fn view<'v>(&'v mut self, access: Access, columns: &'v Columns) -> View<'v> {
        let local = Bytes::Exclusive(&mut self.locals[access.memory.index()]);
        let (cells, lane_stride, bytes) = match self.kernel.memories[access.memory] {
            Memory::Binding(slot) => {
                let window = self.windows[slot as usize];
                let bytes = self.memories[window.memory].part(window);
                (bytes.get().len() / access.ty.size() as usize, 0, bytes)
            }
            Memory::Workgroup { len, .. } => (len as usize, 0, local),
            Memory::Private { len, .. } => (len as usize, len as usize, local),
            Memory::Printer(_) | Memory::Value | Memory::Coordinates => (0, 0, local),
        };
        let guards = access.guard.map(|guard| &columns[guard][..]);
        View { bytes, cells, lane_stride, access, indices: &columns[access.index], guards }
    }

    pub(super) fn load(
        &mut self,
        access: Access,
        offset: usize,
        columns: &Columns,
        running: &[usize],
        out: &mut [u64],
    ) -> Result<(), String> {
        self.view(access, columns).each(running, offset, |lane, old| {
            out[lane] = old.unwrap_or(0);
            None
        })
    }

    pub(super) fn store(
        &mut self,
        access: Access,
        offset: usize,
        columns: &Columns,
        running: &[usize],
        values: &[u64],
    ) -> Result<(), String> {
        self.view(access, columns).each(running, offset, |lane, _| Some(values[lane]))
    }

    /// Runs an atomic read-modify-write, lane by lane.
    pub(super) fn update(
        &mut self,
        op: Op,
        columns: &Columns,
        running: &[usize],
        out: &mut [u64],
    ) -> Result<(), String> {
        let Some(access) = op.access() else { return Ok(()) };
        self.view(access, columns).each(running, 0, |lane, old| {
            out[lane] = old.unwrap_or(0);
            match op {
                Op::Atomic(AtomicOp::Apply(op), _, value) => {
                    Some(eval::combine(op, access.ty, old?, columns[value][lane]))
                }
                Op::Atomic(AtomicOp::Exchange, _, value) => Some(columns[value][lane]),
                Op::CompareExchange { expected, value, .. } => {
                    (old? == columns[expected][lane]).then(|| columns[value][lane])
                }
                _ => None,
            }
        })
    }
}

/// A GPU faults on a wide access that is not aligned, so the interpreter does too.
pub(super) fn check_wide(access: Access, columns: &Columns, running: &[usize]) -> Result<(), String> {
    let happens = |lane: usize| access.guard.is_none_or(|guard| columns[guard][lane] != 0);
    let aligned = |&lane: &usize| !happens(lane) || (columns[access.index][lane] * access.ty.size()).is_multiple_of(16);
    if running.iter().all(aligned) { Ok(()) } else { Err(format!("the wide access {access} is not aligned")) }
}
