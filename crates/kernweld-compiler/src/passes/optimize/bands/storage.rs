//! Storage folding: a temporary's rows take turns in a few that stay in the cache.
//!
//! Where bands overlap, each has a window of its own. Under split tiling the temporary stays where it is, since the
//! seams need the rows near the ends of each band. Only the rows in between are folded, onto the first few of them. For
//! bands of 10 rows, that keep 2 at each end and need 3 at a time:
//!
//! ```text
//! row         0 1 2 3 4 5 6 7 8 9    10 11 12 13 14 15 16 17 18 19
//! stored at   0 1 2 3 4 2 3 4 8 9    10 11 12 13 14 12 13 14 18 19
//! ```
//!
//! Rows that have moved start on cache lines, so they take a little more room than this shows.

use super::rows::{RowFootprint, RowLayout};
use crate::analysis::Interval;
use crate::ir::{Binary, Compare, Cursor, Emit, Type, Value};

const CACHE_LINE: u64 = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Window(SlidingWindow),
    Folded(Folding),
}

/// The last few rows of a temporary, in workgroup memory. Row `y` is row `y % rows` of it.
#[derive(Clone, Copy, PartialEq)]
pub struct SlidingWindow {
    pub ty: Type,
    rows: u32,
    /// The cells in a row of the temporary, and in one of the window.
    pitch: u32,
    padded: u32,
}

/// The fields after `line` count rows of the temporary.
#[derive(Clone, Copy, PartialEq)]
pub struct Folding {
    /// The cells in a row, in a row that has moved, and in a cache line.
    pitch: u32,
    padded: u32,
    line: u32,
    /// The rows in one plane or layer, and in one band.
    height: u32,
    band: u32,
    /// The rows of each band that are folded, from its first.
    middle: [u32; 2],
    /// The last band ends where it may, so no row is folded from this one on.
    end: u32,
    /// The places that the folded rows of a band share.
    rows: u32,
}

/// The cells in a row, and in an odd number of cache lines that hold it. Rows that were a multiple of a page apart would
/// compete for the same places in the cache.
fn pitches(layout: RowLayout, ty: Type) -> [u32; 2] {
    [layout.pitch, (layout.pitch.div_ceil(CACHE_LINE) | 1) * CACHE_LINE].map(|bytes| (bytes / ty.size()) as u32)
}

impl SlidingWindow {
    /// A window that holds any `rows` consecutive rows, also where they wrap around from the last of `height` to the first.
    pub fn new(row_footprint: &RowFootprint, rows: u32, height: u32) -> Option<SlidingWindow> {
        let rows = (rows.min(height)..=height).find(|&room| height.is_multiple_of(room) || height % room >= rows)?;
        let ty = row_footprint.ty?;
        let [pitch, padded] = pitches(row_footprint.layout, ty);
        Some(SlidingWindow { ty, rows, pitch, padded })
    }

    pub fn cells(&self) -> u32 {
        self.rows.saturating_mul(self.padded)
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.rows) * u64::from(self.padded) * self.ty.size()
    }
}

impl Folding {
    /// Folds a temporary, of which a step touches the rows `touched`, counted from its front. The chain has `height` rows,
    /// a band has `band` of them, and a seam takes `seam` steps. It gives nothing if a band has no room for the places.
    ///
    /// Two rows that share a place are further apart than `touched` is long, so one is dead before the other is stored.
    /// A row that is folded belongs to one band alone, and so does its place.
    pub fn new(layout: RowLayout, ty: Type, touched: Interval, seam: u32, band: u32, height: u32) -> Option<Folding> {
        let in_rows = |count: i128| (count.max(0) as u32).div_ceil(layout.scale);
        let [before, after, rows] = [-touched.lo, touched.hi + i128::from(seam), touched.count()].map(in_rows);
        let ([pitch, padded], line) = (pitches(layout, ty), (CACHE_LINE / ty.size()) as u32);
        let room = (u64::from(rows) * u64::from(padded) + u64::from(line)).div_ceil(pitch.into());
        let has_room = |end: u32| u64::from(after) + room <= end.into();
        let band = band / layout.scale;
        let middle = [after, band.checked_sub(before).filter(|&end| has_room(end))?];
        // The temporary's last row may be cut short.
        let end = (height / layout.scale).checked_sub(before)?.min(layout.height - 1);
        let end = if has_room(end % band) { end } else { end - end % band };
        Some(Folding { pitch, padded, line, height: layout.height, band, middle, end, rows })
    }

    /// The share of the temporary's rows that are ever touched.
    pub fn share_used(&self) -> f64 {
        1.0 - f64::from(self.middle[1] - self.middle[0] - self.rows) / f64::from(self.band)
    }
}

impl Storage {
    /// Where a cell of the temporary is.
    pub fn index(&self, cursor: &mut Cursor<'_>, index: Value) -> Value {
        match *self {
            Storage::Window(SlidingWindow { rows, pitch, padded, .. }) => {
                let [row, column] = [Binary::Div, Binary::Rem].map(|op| cursor.binary_u32(op, index, pitch));
                let (row, padded) = (cursor.binary_u32(Binary::Rem, row, rows), cursor.u32(padded));
                cursor.multiply_add(row, padded, column)
            }
            Storage::Folded(Folding { pitch, padded, line, height, band, middle: [first, last], end, rows }) => {
                let in_buffer = cursor.binary_u32(Binary::Div, index, pitch);
                let row = cursor.binary_u32(Binary::Rem, in_buffer, height);
                let in_band = cursor.binary_u32(Binary::Rem, row, band);
                let in_middle = cursor.binary_u32(Binary::Sub, in_band, first);
                let [is_middle, is_early] = [(in_middle, last - first), (row, end)].map(|(row, bound)| {
                    let bound = cursor.u32(bound);
                    cursor.compare(Compare::Lt, row, bound)
                });
                let (is_folded, zero) = (cursor.binary(Binary::And, is_middle, is_early), cursor.u32(0));
                // The cells from the start of the middle to the row, to the next cache line, and to the row's place.
                let [old, minus_start] = [in_middle, cursor.binary(Binary::Sub, in_middle, in_buffer)]
                    .map(|rows| cursor.binary_u32(Binary::Mul, rows, pitch));
                let (to_line, padded) = (cursor.binary_u32(Binary::Rem, minus_start, line), cursor.u32(padded));
                let place = cursor.binary_u32(Binary::Rem, in_middle, rows);
                let new = cursor.multiply_add(place, padded, to_line);
                let distance = cursor.binary(Binary::Sub, new, old);
                let distance = cursor.select(is_folded, distance, zero);
                cursor.binary(Binary::Add, index, distance)
            }
        }
    }
}
