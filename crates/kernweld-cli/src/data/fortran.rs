//! Turns a column-major file into a row-major buffer, one tile at a time, so that neither is ever in memory whole.
//!
//! A file's neighbours differ in their first index, and a buffer's in their last. So a tile is long along the first axes,
//! for few reads, and along the last, for few writes. One of a 10,000 by 10,000 array of floats is 256 by 2,048.

use super::Attempt;

const TILE_BYTES: usize = 2 << 20;
/// A tile takes at least so many items in a row from the file, if the array has them.
const READ_ITEMS: u64 = 256;

/// Where a tile starts along one axis, and how far it goes.
#[derive(Clone, Copy)]
struct Axis {
    extent: u64,
    start: u64,
    len: u64,
}

/// `read` appends so many items from a position in the file, each in `size` bytes. `write` takes items for a position in
/// the buffer. The array is not empty.
pub fn transpose(
    shape: &[u64],
    size: usize,
    mut read: impl FnMut(u64, u64, &mut Vec<u8>) -> Attempt<()>,
    mut write: impl FnMut(u64, &[u8]) -> Attempt<()>,
) -> Attempt<()> {
    let shape: Vec<u64> = shape.iter().copied().filter(|&extent| extent > 1).collect();
    let tile = tile_shape(&shape, (TILE_BYTES / size).max(1) as u64);
    let counts: Vec<u64> = shape.iter().zip(&tile).map(|(extent, side)| extent.div_ceil(*side)).collect();
    let (mut by_columns, mut by_rows) = (Vec::new(), Vec::new());
    for mut number in 0..counts.iter().product() {
        let place = |axis: usize| {
            let start = number % counts[axis] * tile[axis];
            number /= counts[axis];
            Axis { extent: shape[axis], start, len: tile[axis].min(shape[axis] - start) }
        };
        let mut axes: Vec<Axis> = (0..shape.len()).map(place).collect();
        by_columns.clear();
        runs(&axes).try_for_each(|(first, items)| read(first, items, &mut by_columns))?;
        by_rows.clear();
        gather(&by_columns, &axes, size, size, &mut by_rows);
        axes.reverse();
        for ((first, _), items) in runs(&axes).zip(by_rows.chunks(size * run_len(&axes).1 as usize)) {
            write(first, items)?;
        }
    }
    Ok(())
}

/// Of at most so many items.
fn tile_shape(shape: &[u64], items: u64) -> Vec<u64> {
    let mut tile = vec![1; shape.len()];
    let forwards = (0..shape.len()).map(|axis| (axis, READ_ITEMS.min(items)));
    for (axis, most) in forwards.chain((0..shape.len()).rev().map(|axis| (axis, items))) {
        let others = tile.iter().product::<u64>() / tile[axis];
        tile[axis] = shape[axis].min(most / others);
    }
    tile
}

/// How many axes one run of neighbours spans, and its items. The axis whose index changes fastest comes first.
fn run_len(axes: &[Axis]) -> (usize, u64) {
    let spanned = axes.iter().position(|axis| axis.len < axis.extent).map_or(axes.len(), |partial| partial + 1);
    (spanned, axes[..spanned].iter().map(|axis| axis.len).product())
}

/// The position and the length of each run of neighbours in a tile, in order.
fn runs(axes: &[Axis]) -> impl Iterator<Item = (u64, u64)> {
    let (spanned, len) = run_len(axes);
    (0..axes[spanned..].iter().map(|axis| axis.len).product()).map(move |mut number: u64| {
        let (mut first, mut stride) = (0, 1);
        for (position, axis) in axes.iter().enumerate() {
            let steps = if position < spanned { 1 } else { axis.len };
            first += (axis.start + number % steps) * stride;
            (number, stride) = (number / steps, stride * axis.extent);
        }
        (first, len)
    })
}

/// Appends the items of a column-major tile in row-major order. `stride` is that of the first axis, in bytes.
fn gather(tile: &[u8], axes: &[Axis], stride: usize, size: usize, into: &mut Vec<u8>) {
    let Some((axis, rest)) = axes.split_first() else { return into.extend_from_slice(&tile[..size]) };
    let len = axis.len as usize;
    (0..len).for_each(|index| gather(&tile[index * stride..], rest, stride * len, size, into));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_reaches_its_place() {
        // Large items make the tiles small, so that these shapes need many.
        for (shape, size) in [
            (&[1, 1][..], 8),
            (&[7], 1 << 19),
            (&[300, 9], 1 << 11),
            (&[3, 700], 1 << 11),
            (&[5, 1, 4, 3], 1 << 17),
            (&[20, 30, 7], 1 << 11),
        ] {
            let mut buffer = vec![u64::MAX; shape.iter().product::<u64>() as usize];
            let read = |first: u64, items, into: &mut Vec<u8>| {
                for position in first..first + items {
                    into.extend(position.to_le_bytes());
                    into.extend_from_slice(&vec![0; size - 8]);
                }
                Ok(())
            };
            let write = |first: u64, items: &[u8]| {
                for (cell, item) in buffer[first as usize..].iter_mut().zip(items.chunks(size)) {
                    *cell = u64::from_le_bytes(item[..8].try_into()?);
                }
                Ok(())
            };
            transpose(shape, size, read, write).unwrap();
            for (mut position, &found) in (0..).zip(&buffer) {
                let mut in_file = 0;
                for extent in shape.iter().rev() {
                    (in_file, position) = (in_file * extent + position % extent, position / extent);
                }
                assert_eq!(found, in_file, "{shape:?}");
            }
        }
    }
}
