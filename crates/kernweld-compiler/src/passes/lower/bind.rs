//! Gives a kernel its arguments: values become constants and params, and ranges become offsets into whole buffers.
//! Two arguments in one buffer become one memory, so that nothing after this has to think about aliasing.

use crate::Id;
use crate::diagnostic::{Diagnostic, Result};
use crate::flow::{ParamTable, Slot};
use crate::graph::{Element, Function};
use crate::ir::{Access, Binary, Compare, Cursor, Emit, Fence, Kernel, Memory, MemoryId, Op, StmtKind, Type, Value};

/// An argument, with a binding's number in place of each buffer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Bound {
    Bytes {
        slot: u32,
        start: u64,
        len: u64,
    },
    /// The offset, type and value of each scalar.
    Values(Vec<(u32, Element, Source)>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Bits(u64),
    Param(Slot),
    Counter { slot: u32 },
}

pub(super) fn bind(function: &Function, arguments: &[Bound], lengths: &[u64], params: &ParamTable) -> Result<Kernel> {
    let mut kernel = function.kernel.clone();
    let definitions = kernel.definitions();
    // The old memories stay, unused, and the new ones follow them.
    let first = kernel.memories.len();
    (0..lengths.len() as u32).for_each(|slot| _ = kernel.memories.push(Memory::Binding(slot)));
    let memory_of = |slot: u32| MemoryId::new(first + slot as usize);
    let argument = |memory| match function.kernel.memories[memory] {
        Memory::Binding(binding) => Some((&function.bindings[binding as usize], &arguments[binding as usize])),
        _ => None,
    };
    let is_for_show = |memory| function.kernel.memories[memory].is_for_show();
    for shown in function.kernel.memories.ids().filter(|&memory| is_for_show(memory)) {
        kernel.memories[shown] = Memory::Private { ty: Type::U32, len: 1 };
    }
    kernel.pieces.clear();
    let mut outcome = Ok(());
    kernel.rewrite(|cursor, mut kind| {
        if kind.access().is_some_and(|access| is_for_show(access.memory)) {
            return;
        }
        if kind == StmtKind::Barrier(Fence::Buffers) {
            return cursor.push(StmtKind::Barrier(Fence::Storage));
        }
        if let StmtKind::Let(result, Op::Length { memory, offset, stride }) = kind {
            let bytes = match argument(memory) {
                Some((_, Bound::Bytes { len, .. })) => *len,
                other => other.map_or(0, |(binding, _)| binding.layout.min_size()),
            };
            let count = bytes.saturating_sub(offset.into()) / u64::from(stride);
            return cursor.push(StmtKind::Let(result, Op::Const(count.min(u32::MAX.into()))));
        }
        let Some((access, (binding, argument))) =
            kind.access().and_then(|access| Some((access, argument(access.memory)?)))
        else {
            return cursor.push(kind);
        };
        let size = access.ty.size();
        match (argument, &kind) {
            (Bound::Values(fields), &StmtKind::Let(result, _)) => {
                let mut value = cursor.constant(access.ty.register(), 0);
                for &(offset, element, source) in fields.iter().filter(|field| field.1.cell() == access.ty) {
                    let index = u64::from(offset) / size;
                    if !matches!(definitions[access.index], Some(Op::Const(wanted)) if wanted != index) {
                        let (index, field) =
                            (cursor.u32(index as u32), scalar(cursor, element, source, params, memory_of));
                        let matches = cursor.compare(Compare::Eq, access.index, index);
                        value = cursor.select(matches, field, value);
                    }
                }
                let value = cursor.zero_unless(access.guard, value);
                cursor.define(result, value);
            }
            (Bound::Values(_), _) => outcome = Err(Diagnostic::bug(cursor.span, "a store to values passed validation")),
            (&Bound::Bytes { slot, start, len }, _) => {
                // No access to an empty range runs, so it may start anywhere.
                let start = if len == 0 { 0 } else { start };
                let piece = 1 << (start | size).trailing_zeros();
                let problem = if piece < size && kind.is_atomic() {
                    Some(format!("is an atomic, so its range must start at a multiple of {size} bytes, not at {start}"))
                } else {
                    (lengths[slot as usize] / piece > u32::MAX.into())
                        .then(|| format!("has more than {} cells of {piece} bytes", u32::MAX))
                };
                if let Some(problem) = problem {
                    outcome = Err(Diagnostic::unsupported(cursor.span, format!("`{}` {problem}", binding.name)));
                }
                let scaled = cursor.binary_u32(Binary::Mul, access.index, (size / piece) as u32);
                let index = cursor.binary_u32(Binary::Add, scaled, (start / piece) as u32);
                let guard = if len < size { Some(cursor.bool(false)) } else { access.guard };
                let placed = Access { memory: memory_of(slot), index, guard, ..access };
                if piece < size {
                    return in_pieces(cursor, &kind, placed, piece);
                }
                kind.access_mut().into_iter().for_each(|access| *access = placed);
                cursor.push(kind);
            }
        }
    });
    outcome.map(|()| kernel)
}

/// A field's value, as a load of its cell would give it.
fn scalar(
    cursor: &mut Cursor<'_>,
    element: Element,
    source: Source,
    params: &ParamTable,
    memory_of: impl Fn(u32) -> MemoryId,
) -> Value {
    let ty = element.cell().register();
    match source {
        Source::Bits(bits) => cursor.constant(ty, bits),
        Source::Param(slot) => {
            let bits = params.expand(slot, cursor);
            cursor.op(ty, Op::Bitcast(bits))
        }
        Source::Counter { slot } => {
            let cell = cursor.cell(memory_of(slot), Type::U32, 0);
            let pass = cursor.load(cell);
            match element {
                _ if let Some([pack, _]) = element.packing() => {
                    let float = cursor.op(Type::F32, Op::Convert(pass));
                    cursor.unary(pack, float)
                }
                _ if element.size() < 4 => cursor.binary_u32(Binary::And, pass, element.cell().mask() as u32),
                _ => cursor.op(ty, Op::Convert(pass)),
            }
        }
    }
}

/// A load or store that its range leaves unaligned. The index already counts pieces.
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
