//! What each access of a stencil touches, relative to the thread's own position.

use std::ops::Range;

use super::Size;
use crate::analysis::{AccessMap, Bounds, Interval, Layout, Site};
use crate::diagnostic::Span;

pub const MAX_RADIUS: u32 = 8;
/// The most cells that one access may choose among. A clamp in two dimensions has `(radius + 1)²`.
const MAX_SOURCES: i128 = 100;

pub type Offset = [i32; 3];

/// An access to a buffer that has a layout.
pub struct Tap {
    pub map: AccessMap,
    pub span: Span,
    /// `None` if it may go far from the thread's position.
    pub sources: Option<Vec<Source>>,
}

/// One of the cells that a tap may touch.
#[derive(Clone, Copy)]
pub struct Source {
    pub channel: u32,
    /// The shortest way there, on a grid that wraps around.
    pub offset: Offset,
    /// The threads that may touch it.
    pub threads: Bounds,
    /// Its index, less that of the first cell at the thread's position. Where a thread may touch one of several cells,
    /// this tells them apart.
    pub distance: u32,
}

impl Source {
    pub fn is_same_cell(&self, other: &Source) -> bool {
        (self.channel, self.offset) == (other.channel, other.offset)
    }
}

impl Tap {
    pub fn new(map: AccessMap, site: &Site, layout: &Layout, size: Size) -> Tap {
        let is_one_cell = site.access.ty.size() == layout.cell.size();
        Tap { sources: sources(&map, layout, size).filter(|_| is_one_cell), map, span: site.span }
    }

    /// Whether it keeps the thread's own coordinates along some axes.
    pub fn stays_along(&self, axes: Range<usize>) -> bool {
        let stays = |source: &Source| source.offset[axes.clone()].iter().all(|&along| along == 0);
        self.sources.as_ref().is_some_and(|sources| sources.iter().all(stays))
    }
}

fn sources(map: &AccessMap, layout: &Layout, size: Size) -> Option<Vec<Source>> {
    let count = map.reaches.iter().map(|reach| reach.offsets.volume().saturating_mul(reach.channels.len() as i128));
    // Only some positions have an element of a coarser field, so its distances vary.
    (count.fold(0, i128::saturating_add) <= MAX_SOURCES && (layout.scale == 1 || !map.loads)).then_some(())?;
    let mut sources = Vec::new();
    for reach in &map.reaches {
        for far in reach.offsets.positions() {
            let threads =
                Bounds::by_axis(|axis| reach.cells.0[axis] - Interval::point(far[axis])).intersect(reach.threads);
            let offset = [0, 1, 2].map(|axis| {
                let extent = i128::from(size[axis]);
                ((far[axis] + (extent - 1) / 2).rem_euclid(extent) - (extent - 1) / 2) as i32
            });
            if threads.is_empty() {
                continue;
            }
            offset.iter().all(|along| along.unsigned_abs() <= MAX_RADIUS).then_some(())?;
            let cells: i64 = (0..3).map(|axis| far[axis] as i64 * layout.pitches()[axis + 1]).sum();
            let source =
                |&channel| Source { channel, offset, threads, distance: (cells + layout.first_cell(channel)) as u32 };
            sources.extend(reach.channels.iter().map(source));
        }
    }
    Some(sources)
}
