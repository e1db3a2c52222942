//! A thread whose cell only the run decides, such as a source at a position that is a param.
//!
//! Its index has no inverse, so every position runs the thread as if the cell were its own. Only the one that is right
//! stores:
//!
//! ```text
//! u[at] += pulse      =>      each (x, y):
//!                                 sum = u[y, x] + pulse
//!                                 if at == y * w + x: u[y, x] = sum
//! ```

use super::pieces::Launch;
use crate::analysis::{Bounds, Form, Interval, Layout, Site};
use crate::ir::{Binary, Block, Builtin, Compare, Cursor, Emit};

/// The most threads that become points. Each costs every position a comparison.
const MAX_POINTS: i128 = 8;

/// One thread, tried at one channel of each element.
#[derive(Clone, PartialEq)]
pub(super) struct Point {
    thread: [u32; 3],
    index: Form,
    layout: Layout,
    channel: u32,
}

impl Point {
    /// A point for each of some threads and each channel, unless there are too many threads.
    pub fn of(access: &Site, threads: [Interval; 3], layout: Layout) -> Option<Vec<Point>> {
        let is_whole = layout.scale == 1 && access.access.ty.size() == layout.cell.size();
        (is_whole && Bounds(threads).volume() <= MAX_POINTS).then_some(())?;
        let of_thread = |ids: [i128; 3]| {
            let thread = ids.map(|id| id as u32);
            (0..layout.channels()).map(move |channel| Point { thread, index: access.index.clone(), layout, channel })
        };
        Some(Bounds(threads).positions().flat_map(of_thread).collect())
    }

    /// Emits a thread's statements, whose accesses are `sites`. At exactly one position and channel they store.
    pub fn emit(&self, cursor: &mut Cursor<'_>, body: Block, sites: &[&Site], launch: &Launch<'_>) {
        let (layout, position) = (&self.layout, cursor.ids(Builtin::GlobalId));
        let range = |axis: usize| layout.origin[axis]..layout.origin[axis] + layout.extents[axis];
        let inside = cursor.all_within([0, 1, 2].map(|axis| (position[axis], range(axis))));
        cursor.when(inside, |cursor| {
            let coordinates = [0, 1, 2].map(|axis| cursor.binary_u32(Binary::Sub, position[axis], layout.origin[axis]));
            let element = cursor.number_in(coordinates, layout.extents);
            let first = cursor.binary_u32(Binary::Mul, element, layout.interleaved);
            let own = cursor.binary_u32(Binary::Add, first, layout.first_cell(self.channel) as u32);
            // A thread's store to a sink needs a position even if the thread has no cell. It gets the first cell's if it
            // skips the access, and the last cell's if its index is past the end.
            let zero = cursor.u32(0);
            let is_first = cursor.compare(Compare::Eq, own, zero);
            let (is_here, mut sites) = (cursor.variable(is_first), sites.iter());
            let (body, ()) = cursor.nested(|cursor| {
                cursor.rewrite(body, &mut |cursor, mut kind| {
                    if let Some((access, site)) = kind.access_mut().and_then(|access| Some((access, sites.next()?))) {
                        let is_whole = access.ty.size() == layout.cell.size();
                        if is_whole && site.index == self.index && launch.layout(site) == Some(*layout) {
                            let cell = cursor.binary_u32(Binary::Min, access.index, layout.cells() as u32 - 1);
                            let matches = cursor.compare(Compare::Eq, cell, own);
                            cursor.store(is_here, matches);
                            access.index = own;
                        }
                        if site.writes && launch.body.binding(site).is_some() {
                            let is_here = cursor.load(is_here);
                            access.guard = Some(cursor.and(access.guard, is_here));
                        }
                    }
                    cursor.push(kind);
                });
            });
            let thread = self.thread.map(|id| cursor.u32(id));
            cursor.with_global_id(body, thread);
        });
    }
}
