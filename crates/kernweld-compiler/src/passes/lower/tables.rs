//! Moves a kernel's large constant arrays to a buffer.
//!
//! A front end writes such an array to private memory with a store for each cell. Every thread would run those, and the
//! device's compiler would have to take them all in.
//!
//! ```text
//! t[0] = 7; t[1] = 3; ... t[999] = 5;             y[i] = table[x[i]];
//! y[i] = t[x[i]];                           =>
//! ```
//!
//! An array that the kernel also changes stays private, and a loop copies the table to it.

use std::collections::BTreeMap;

use crate::Arena;
use crate::flow::Sketch;
use crate::ir::{Access, Binary, Block, Cursor, Emit, Memory, MemoryId, Op, Stmt, StmtKind, Value, walk};

/// A smaller array costs little, and may yet end up in registers.
const MIN_CELLS: usize = 129;

/// Gives the bytes of a binding that it adds after the sketch's others, unless there is no such array.
pub(super) fn extract(sketch: &mut Sketch) -> Option<Vec<u8>> {
    let kernel = &mut sketch.kernel;
    (kernel.private_bytes() >= 4 * MIN_CELLS as u64).then_some(())?;
    let mut stores = kernel.memories.table(0);
    walk(&kernel.body, &mut |stmt| {
        stmt.kind.access().into_iter().for_each(|access| stores[access.memory] += usize::from(stmt.kind.writes()))
    });
    let mut extractor = Extractor {
        definitions: kernel.definitions(),
        stores,
        slot: sketch.lengths.len() as u32,
        bytes: Vec::new(),
        moved: BTreeMap::new(),
    };
    kernel.rebuild(|cursor, body| extractor.block(cursor, body));
    let Extractor { slot, bytes, moved, .. } = extractor;
    (!bytes.is_empty()).then_some(())?;
    kernel.rewrite(|cursor, mut kind| {
        if let Some(access) = kind.access_mut()
            && let Some(&first) = moved.get(&access.memory)
        {
            *access = in_table(cursor, *access, slot, first);
        }
        cursor.push(kind);
    });
    sketch.lengths.push(bytes.len() as u64);
    Some(bytes)
}

/// The same cell of a copy of the array, which starts at the cell `first` of a binding.
fn in_table(cursor: &mut Cursor<'_>, access: Access, slot: u32, first: u32) -> Access {
    let memory = cursor.kernel().binding_memory(slot);
    Access { memory, index: cursor.binary_u32(Binary::Add, access.index, first), ..access }
}

/// Stores of constants to fixed cells of one private array, in one block, with no other access to the array between.
#[derive(Default)]
struct Run {
    /// The bits of each cell.
    cells: BTreeMap<u64, u64>,
    /// The positions of the stores in their block.
    positions: Vec<usize>,
}

struct Extractor {
    definitions: Arena<Value, Option<Op>>,
    /// How many statements store to each memory.
    stores: Arena<MemoryId, usize>,
    slot: u32,
    bytes: Vec<u8>,
    /// The arrays that are now read from the table, and the cell at which each starts there.
    moved: BTreeMap<MemoryId, u32>,
}

impl Extractor {
    /// The runs that fill enough cells, with no gap.
    fn runs(&self, block: &[Stmt]) -> Vec<(MemoryId, Run)> {
        let constant =
            |value: Value| if let Some(Op::Const(bits)) = self.definitions[value] { Some(bits) } else { None };
        let (mut open, mut ended) = (BTreeMap::<MemoryId, Run>::new(), Vec::new());
        for (position, stmt) in block.iter().enumerate() {
            if let StmtKind::Store(Access { memory, index, guard: None, .. }, value) = stmt.kind
                && let Some((cell, bits)) = constant(index).zip(constant(value))
            {
                let run = open.entry(memory).or_default();
                run.cells.insert(cell, bits);
                run.positions.push(position);
            } else if !open.is_empty() {
                walk(std::slice::from_ref(stmt), &mut |inner| {
                    ended.extend(inner.kind.access().and_then(|access| open.remove_entry(&access.memory)));
                });
            }
        }
        let is_dense = |cells: &BTreeMap<u64, u64>| cells.keys().zip(cells.keys().skip(1)).all(|(a, b)| a + 1 == *b);
        ended.into_iter().chain(open).filter(|(_, run)| run.cells.len() >= MIN_CELLS && is_dense(&run.cells)).collect()
    }

    fn block(&mut self, cursor: &mut Cursor<'_>, block: Block) {
        let (mut is_replaced, mut by_last) = (vec![false; block.len()], BTreeMap::new());
        for (memory, run) in self.runs(&block) {
            if matches!(cursor.kernel().memories[memory], Memory::Private { .. }) {
                run.positions.iter().for_each(|&position| is_replaced[position] = true);
                by_last.insert(run.positions[run.positions.len() - 1], (memory, run));
            }
        }
        for (position, Stmt { mut kind, span }) in block.into_iter().enumerate() {
            cursor.rebuild_blocks(&mut kind, |cursor, inner| self.block(cursor, inner));
            cursor.span = span;
            match by_last.remove(&position) {
                Some((memory, run)) => self.replace(cursor, memory, &run),
                None if is_replaced[position] => {}
                None => cursor.push(kind),
            }
        }
    }

    fn replace(&mut self, cursor: &mut Cursor<'_>, memory: MemoryId, run: &Run) {
        let Memory::Private { ty, len } = cursor.kernel().memories[memory] else { return };
        let (size, count) = (ty.size() as usize, run.cells.len() as u32);
        self.bytes.resize(self.bytes.len().next_multiple_of(size), 0);
        let first = (self.bytes.len() / size) as u32;
        self.bytes.extend(run.cells.values().flat_map(|bits| bits.to_le_bytes().into_iter().take(size)));
        if count == len && self.stores[memory] == run.positions.len() {
            self.moved.insert(memory, first);
            return;
        }
        let lowest = run.cells.keys().next().map_or(0, |&cell| cell as u32);
        let [zero, end] = [0, count].map(|number| cursor.u32(number));
        cursor.count_from(zero, end, 1, |cursor, index| {
            let cell = Access { memory, ty, index, guard: None };
            let source = in_table(cursor, cell, self.slot, first);
            let (value, index) = (cursor.load(source), cursor.binary_u32(Binary::Add, index, lowest));
            cursor.store(Access { index, ..cell }, value);
        });
    }
}
