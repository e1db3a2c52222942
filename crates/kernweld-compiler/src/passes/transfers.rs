//! Writes copies, fills and swaps as kernels. They then fuse like any other kernel, and a back end has only launches to
//! run.
//!
//! ```text
//! copy a[4..8] to b    =>    b[i] = a[4 + i]      4 threads
//! ```

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Id;
use crate::flow::{Body, Count, Flow, Origin, Sketch, Task, Transfer, slot_of};
use crate::graph::{BufferId, Element, Slice};
use crate::ir::{Access, Binary, Builtin, Emit, Kernel, Memory, MemoryId, Type};
use crate::passes::simplify::simplify;
use crate::target::Limits;

/// The most cells that one thread of a fill takes.
const MAX_FILL_CELLS: u64 = 16;

/// Makes the tasks, with one body for each shape.
pub struct Transfers {
    limits: Limits,
    /// The bodies so far. In the keys, a slice's buffer is the number of a binding.
    bodies: FxHashMap<(Transfer, Element, Vec<u64>), Arc<Body>>,
}

impl Transfers {
    pub fn new(limits: Limits) -> Transfers {
        Transfers { limits, bodies: FxHashMap::default() }
    }

    /// Gives the task for a transfer, or `None` if the transfer moves no bytes.
    pub fn task(&mut self, mut transfer: Transfer, origin: Origin, flow: &Flow) -> Option<Task> {
        let mut buffers = Vec::new();
        for slice in transfer.slices_mut() {
            slice.buffer = BufferId::new(slot_of(&mut buffers, slice.buffer) as usize);
            if slice.len == 0 {
                return None;
            }
        }
        let element = flow.buffers[buffers[0]].element;
        let lengths: Vec<u64> = buffers.iter().map(|&buffer| flow.buffers[buffer].bytes()).collect();
        let body = self.bodies.entry((transfer, element, lengths.clone())).or_insert_with(|| {
            let mut sketch = sketch(transfer, element, lengths, &self.limits);
            simplify(&mut sketch, &flow.params);
            Arc::new(Body { transfer: Some(transfer), ..sketch.analyze() })
        });
        Some(Task::new(body, buffers, origin))
    }
}

fn sketch(mut transfer: Transfer, element: Element, lengths: Vec<u64>, limits: &Limits) -> Sketch {
    let slices: Vec<Slice> = transfer.slices_mut().into_iter().map(|slice| *slice).collect();
    let stride = if let Transfer::Fill { stride, .. } = transfer { stride } else { 0 };
    let in_words = slices.iter().all(|slice| (slice.start | slice.len | stride).is_multiple_of(4));
    let ty = match element.cell() {
        Type::U8 | Type::U16 if in_words => Type::U32,
        Type::F64 if !limits.f64 => Type::U32,
        own => own,
    };
    let least = element.size().max(ty.size());
    let suits = stride > 0
        && stride.is_multiple_of(least)
        && slices[0].len.is_multiple_of(stride)
        && stride <= MAX_FILL_CELLS * ty.size();
    let stride = if suits { stride } else { least };
    let cells = (stride / ty.size()) as u32;

    let mut kernel = Kernel::new(None);
    kernel.memories = (0..lengths.len() as u32).map(Memory::Binding).collect();
    kernel.rebuild(|cursor, _| {
        let thread = cursor.builtin(Builtin::GlobalId(0));
        let first = cursor.binary_u32(Binary::Mul, thread, cells);
        for cell in 0..cells {
            let accesses: Vec<Access> = (slices.iter())
                .map(|slice| {
                    let index = cursor.binary_u32(Binary::Add, first, (slice.start / ty.size()) as u32 + cell);
                    Access { memory: MemoryId::new(slice.buffer.index()), ty, index, guard: None }
                })
                .collect();
            let old: Vec<_> = accesses.iter().map(|&access| cursor.load(access)).collect();
            let new = match transfer {
                Transfer::Fill { bits, .. } => {
                    let pattern =
                        (0..8 / element.size()).fold(0, |pattern, copy| pattern | bits << (8 * element.size() * copy));
                    cursor.constant(ty.register(), pattern >> (8 * (u64::from(cell) * ty.size() % 8)) & ty.mask())
                }
                Transfer::Copy { .. } => old[0],
                Transfer::Swap(..) => {
                    cursor.store(accesses[0], old[1]);
                    old[0]
                }
                Transfer::Increment { .. } => cursor.binary_u32(Binary::Add, old[0], 1),
            };
            cursor.store(accesses[accesses.len() - 1], new);
        }
    });
    Sketch { kernel, grid: [Count::Fixed((slices[0].len / stride) as u32), Count::Fixed(1), Count::Fixed(1)], lengths }
}
