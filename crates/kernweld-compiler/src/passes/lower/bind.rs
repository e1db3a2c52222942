//! Gives a kernel its arguments. Values become constants, params or loads, and views become offsets into whole buffers.
//!
//! ```text
//! y[i] = gain * x[i]      with x = a[4..8], y = a[0..4], gain = 2      =>      a[i] = 2 * a[4 + i]
//! ```
//!
//! Each access keeps its bounds check, which now tests against the view's length, so no access leaves its view. Two
//! arguments in one buffer become one memory, so that nothing after this has to think about aliasing. An access that
//! its view leaves unaligned is split into smaller ones.
//!
//! Binding refuses an atomic that is not aligned, a view that moves in steps that are not whole cells, and a buffer with
//! more cells than a `u32` can count.

use super::formulas::Source;
use crate::diagnostic::{Diagnostic, Result};
use crate::flow::ParamTable;
use crate::graph::{Binding, Element, Function};
use crate::ir::{Access, Binary, Compare, Cursor, Emit, Fence, Kernel, Memory, MemoryId, Op, StmtKind, Type, Value};
use crate::{Arena, Id};

/// An argument. In place of each buffer it has a `slot`, which is the number of a binding of the bound kernel.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Bound {
    /// A range of a binding. For a view that moves, these bytes are its bounds, and `motion` says where it is in them.
    Bytes { slot: u32, start: u64, len: u64, motion: Option<BoundMotion> },
    /// The offset, type and value of each scalar.
    Values(Vec<(u32, Element, Source)>),
}

/// A [`crate::graph::Motion`] whose formulas have been lowered.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BoundMotion {
    pub unit: u64,
    pub start: Source,
    pub len: Source,
    /// The view's full length, if it is always either that long or empty.
    pub whole_len: Option<u32>,
}

/// A [`BoundMotion`] that the kernel has worked out.
#[derive(Clone, Copy)]
struct MotionValues {
    unit: u64,
    start: Value,
    len: Value,
}

pub(super) fn bind(function: &Function, arguments: &[Bound], lengths: &[u64], params: &ParamTable) -> Result<Kernel> {
    let mut kernel = function.kernel.clone();
    // Each buffer gets a new memory. The arguments' memories stay, unused, so that no other memory is renumbered.
    let first_memory = kernel.memories.len();
    (0..lengths.len() as u32).for_each(|slot| _ = kernel.memories.push(Memory::Binding(slot)));
    // Prints and the like exist only for `inspect`. Their accesses are dropped below, and their memories become inert.
    for shown in function.kernel.memories.ids().filter(|&memory| function.kernel.memories[memory].is_for_show()) {
        kernel.memories[shown] = Memory::Private { ty: Type::U32, len: 1 };
    }
    kernel.pieces.clear();
    let definitions = kernel.definitions();
    let mut binder = Binder { function, arguments, lengths, params, first_memory, definitions, motions: Vec::new() };
    let mut outcome = Ok(());
    kernel.rebuild(|cursor, body| {
        binder.motions = arguments.iter().map(|argument| binder.motion(cursor, argument)).collect();
        cursor.rewrite(body, &mut |cursor, kind| {
            if let Err(error) = binder.statement(cursor, kind) {
                outcome = Err(error);
            }
        });
    });
    outcome.map(|()| kernel)
}

struct Binder<'a> {
    function: &'a Function,
    arguments: &'a [Bound],
    lengths: &'a [u64],
    params: &'a ParamTable,
    first_memory: usize,
    definitions: Arena<Value, Option<Op>>,
    /// For each argument that moves, where it is.
    motions: Vec<Option<MotionValues>>,
}

impl Binder<'_> {
    fn memory_of(&self, slot: u32) -> MemoryId {
        MemoryId::new(self.first_memory + slot as usize)
    }

    /// Emits a number, in the type that a load of such an element gives.
    fn value(&self, cursor: &mut Cursor<'_>, element: Element, source: &Source) -> Value {
        let ty = element.cell().register();
        match source {
            &Source::Bits(bits) => cursor.constant(ty, bits),
            &Source::Host(param) => {
                let bits = self.params.expand(param, cursor);
                cursor.op(ty, Op::Bitcast(bits))
            }
            Source::Device(formula) => formula.emit(cursor, element, &|slot| self.memory_of(slot)),
        }
    }

    fn motion(&self, cursor: &mut Cursor<'_>, argument: &Bound) -> Option<MotionValues> {
        let &Bound::Bytes { len: bytes, motion: Some(BoundMotion { unit, ref start, ref len, whole_len }), .. } =
            argument
        else {
            return None;
        };
        let [mut start, mut len] = [start, len].map(|source| self.value(cursor, Element::U32, source));
        // Neither `min` changes a value, but they tell the analysis that the view stays within its bounds.
        if let Some(whole) = whole_len {
            start = cursor.binary_u32(Binary::Min, start, ((bytes / unit) as u32).saturating_sub(whole));
            len = cursor.binary_u32(Binary::Min, len, whole);
        }
        Some(MotionValues { unit, start, len })
    }

    fn statement(&self, cursor: &mut Cursor<'_>, kind: StmtKind) -> Result<()> {
        let memories = &self.function.kernel.memories;
        match (kind.access().map(|access| (access, memories[access.memory])), &kind) {
            (Some((_, memory)), _) if memory.is_for_show() => {}
            (Some((access, Memory::Binding(position))), _) => {
                return self.access(cursor, kind, access, position as usize);
            }
            (_, StmtKind::Barrier(Fence::Buffers)) => cursor.push(StmtKind::Barrier(Fence::Storage)),
            (_, &StmtKind::Let(result, Op::Length { memory, offset, stride })) => {
                let count = self.length(cursor, self.function.kernel.binding_of(memory), offset, stride);
                cursor.define(result, count);
            }
            _ => cursor.push(kind),
        }
        Ok(())
    }

    /// How many items of `stride` bytes an argument has after its first `offset` bytes.
    fn length(&self, cursor: &mut Cursor<'_>, position: Option<usize>, offset: u32, stride: u32) -> Value {
        if let Some(MotionValues { unit, len, .. }) = position.and_then(|position| self.motions[position]) {
            // Counted in bytes, a length could overflow.
            let grain = 1 << (unit | u64::from(offset | stride)).trailing_zeros();
            let grains = cursor.binary_u32(Binary::Mul, len, (unit / u64::from(grain)) as u32);
            let grains = cursor.binary_u32(Binary::Max, grains, offset / grain);
            let rest = cursor.binary_u32(Binary::Sub, grains, offset / grain);
            return cursor.binary_u32(Binary::Div, rest, stride / grain);
        }
        let bytes = position.map_or(0, |position| match self.arguments[position] {
            Bound::Bytes { len, .. } => len,
            Bound::Values(_) => self.function.bindings[position].layout.min_size(),
        });
        cursor.u32((bytes.saturating_sub(offset.into()) / u64::from(stride)).min(u32::MAX.into()) as u32)
    }

    fn access(&self, cursor: &mut Cursor<'_>, kind: StmtKind, access: Access, position: usize) -> Result<()> {
        let binding = &self.function.bindings[position];
        match (&self.arguments[position], &kind) {
            (Bound::Values(fields), &StmtKind::Let(result, _)) => {
                let value = self.field(cursor, fields, access);
                cursor.define(result, value);
                Ok(())
            }
            (Bound::Values(_), _) => Err(Diagnostic::bug(cursor.span, "a store to values passed validation")),
            (&Bound::Bytes { slot, start, len, .. }, _) => {
                let access =
                    self.motions[position].map_or(Ok(access), |motion| motion.shift(cursor, access, binding))?;
                self.in_buffer(cursor, kind, access, binding, slot, [start, len])
            }
        }
    }

    /// What a load from values gives: the field that its index picks.
    fn field(&self, cursor: &mut Cursor<'_>, fields: &[(u32, Element, Source)], access: Access) -> Value {
        let mut value = cursor.constant(access.ty.register(), 0);
        for (offset, element, source) in fields.iter().filter(|field| field.1.cell() == access.ty) {
            let index = u64::from(*offset) / access.ty.size();
            if !matches!(self.definitions.items().get(access.index.index()), Some(&Some(Op::Const(wanted))) if wanted != index)
            {
                let (index, field) = (cursor.u32(index as u32), self.value(cursor, *element, source));
                let matches = cursor.compare(Compare::Eq, access.index, index);
                value = cursor.select(matches, field, value);
            }
        }
        cursor.zero_unless(access.guard, value)
    }

    /// Emits an access to the bytes `start..start + len` of a buffer.
    fn in_buffer(
        &self,
        cursor: &mut Cursor<'_>,
        mut kind: StmtKind,
        access: Access,
        binding: &Binding,
        slot: u32,
        [start, len]: [u64; 2],
    ) -> Result<()> {
        // No access to an empty range runs, so it may start anywhere.
        let (start, size) = (if len == 0 { 0 } else { start }, access.ty.size());
        let piece = 1 << (start | size).trailing_zeros();
        let refuse =
            |problem: String| Err(Diagnostic::unsupported(cursor.span, format!("`{}` {problem}", binding.name)));
        if piece < size && kind.is_atomic() {
            return refuse(format!(
                "is an atomic, so its range must start at a multiple of {size} bytes, not at {start}"
            ));
        }
        if self.lengths[slot as usize] / piece > u32::MAX.into() {
            return refuse(format!("has more than {} cells of {piece} bytes", u32::MAX));
        }
        let scaled = cursor.binary_u32(Binary::Mul, access.index, (size / piece) as u32);
        let index = cursor.binary_u32(Binary::Add, scaled, (start / piece) as u32);
        let guard = if len < size { Some(cursor.bool(false)) } else { access.guard };
        let placed = Access { memory: self.memory_of(slot), index, guard, ..access };
        if piece < size {
            in_pieces(cursor, &kind, placed, piece);
        } else {
            kind.access_mut().into_iter().for_each(|access| *access = placed);
            cursor.push(kind);
        }
        Ok(())
    }
}

impl MotionValues {
    /// Turns an index into the view into an index into its bounds: `index + start`.
    fn shift(self, cursor: &mut Cursor<'_>, access: Access, Binding { name, layout, .. }: &Binding) -> Result<Access> {
        let size = access.ty.size();
        if !self.unit.is_multiple_of(size) {
            let message = format!("a range that moves cannot bind `{name}`: its steps are not {size} bytes");
            return Err(Diagnostic::unsupported(cursor.span, message).note("declare the buffer with that type"));
        }
        let first = cursor.binary_u32(Binary::Mul, self.start, (self.unit / size) as u32);
        let (index, mut guard) = (cursor.binary(Binary::Add, access.index, first), access.guard);
        // A kernel has no bounds checks for the fixed part of its layout, so a view that turns out too short needs a
        // guard.
        if layout.min_size() > 0 {
            let least = cursor.u32(layout.min_size().div_ceil(self.unit) as u32);
            let is_whole = cursor.compare(Compare::Le, least, self.len);
            guard = Some(cursor.and(guard, is_whole));
        }
        Ok(Access { index, guard, ..access })
    }
}

/// Emits an unaligned load or store as several of `piece` bytes. The index already counts pieces.
fn in_pieces(cursor: &mut Cursor<'_>, kind: &StmtKind, access: Access, piece: u64) {
    let word = if access.ty.size() == 8 { Type::U64 } else { Type::U32 };
    let ty = [Type::U8, Type::U16, Type::U32][piece.ilog2() as usize];
    let mut bits = match *kind {
        StmtKind::Store(_, value) => cursor.op(word, Op::Bitcast(value)),
        _ => cursor.constant(word, 0),
    };
    for position in 0..(access.ty.size() / piece) as u32 {
        let part = Access { ty, index: cursor.binary_u32(Binary::Add, access.index, position), ..access };
        let shift = cursor.u32(8 * piece as u32 * position);
        if kind.writes() {
            let shifted = cursor.binary(Binary::Shr, bits, shift);
            let low = cursor.op(Type::U32, Op::Convert(shifted));
            cursor.store(part, low);
        } else {
            let loaded = cursor.load(part);
            let widened = cursor.op(word, Op::Convert(loaded));
            let shifted = cursor.binary(Binary::Shl, widened, shift);
            bits = cursor.binary(Binary::Or, bits, shifted);
        }
    }
    if let StmtKind::Let(result, _) = *kind {
        cursor.define(result, bits);
    }
}
