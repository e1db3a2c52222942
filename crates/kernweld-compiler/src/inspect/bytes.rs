//! Slices of buffers that have an item for each byte.

use crate::Arena;
use crate::diagnostic::{Diagnostic, Span};
use crate::graph::{BufferId, Slice};
use crate::interpret::Halt;

pub(super) fn part<T>(buffers: &mut Arena<BufferId, Vec<T>>, slice: Slice) -> &mut [T] {
    &mut buffers[slice.buffer][slice.start as usize..][..slice.len as usize]
}

pub(super) fn copy<T: Copy>(buffers: &mut Arena<BufferId, Vec<T>>, from: Slice, to: Slice) {
    let moved = part(buffers, from).to_vec();
    part(buffers, to).copy_from_slice(&moved);
}

pub(super) fn swap<T: Copy>(buffers: &mut Arena<BufferId, Vec<T>>, first: Slice, second: Slice) {
    let aside = part(buffers, first).to_vec();
    copy(buffers, second, first);
    part(buffers, second).copy_from_slice(&aside);
}

/// A vector, or an error in place of an abort.
pub(super) fn filled<T: Clone>(len: u64, item: T) -> Result<Vec<T>, Halt> {
    let mut items = Vec::new();
    items.try_reserve_exact(len as usize).map_err(|_| {
        let error = Diagnostic::unsupported(Span::NONE, "the host has too little memory to check this graph");
        Halt::Fault(error.note("set smaller sizes"))
    })?;
    items.resize(len as usize, item);
    Ok(items)
}
