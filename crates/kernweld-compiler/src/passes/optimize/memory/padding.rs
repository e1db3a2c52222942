//! Lets a kernel store the zeros of padding itself (part of the pass `zeroing`).
//!
//! A kernel that stores each `vec3` of a buffer leaves every fourth cell out, so the buffer's zeroing has to stay. If it
//! stores those cells too, it overwrites the whole buffer, and dead-store elimination removes the zeroing:
//!
//! ```text
//! y[i] = 0                              y[i] = 0                            now dead
//! repeat 3                        =>    repeat 3
//!     y[4 * i + 0..3] = f(x[i])             y[4 * i + 0..3] = f(x[i])
//!                                           y[4 * i + 3] = 0
//! ```
//!
//! *Padding* is any cell, at a fixed place in each period of the buffer, that no launch but the zeroing stores to. It is
//! zero throughout the run, so the added stores change nothing. They are added only to the buffer's first user, if that
//! surely runs and then overwrites all that was zeroed, and only if at most half of the cells are padding.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::analysis::{Interval, Site, gcd};
use crate::flow::{Body, Count, Flow, Item, OriginKind, ParamTable, Sketch, Transfer, for_each_task};
use crate::graph::{BufferId, Role, Slice};
use crate::ir::{Access, Binary, Emit, StmtKind, Type};
use crate::passes::simplify::simplify;

/// The most cells in a period.
const MAX_PERIOD: i64 = 64;

pub fn store_padding(flow: &mut Flow) {
    let mut writers = Writers::default();
    let mut zeroed = FxHashMap::default();
    for task in flow.items.iter().filter_map(Item::as_task).filter(|task| task.is_only(OriginKind::Zeroing)) {
        // A call may zero part of a state, whose padding holds whatever the user put there.
        if let Some(Transfer::Fill { to, .. }) = task.transfer()
            && matches!(flow.buffers[to.buffer].role, Role::Output | Role::Temp)
        {
            zeroed.entry(to.buffer).or_insert(to);
        }
    }
    for_each_task(&flow.items, &mut |task| {
        if !task.is_only(OriginKind::Zeroing) {
            for slot in (0..task.buffers.len()).filter(|&slot| task.body.footprints[slot].writes()) {
                writers.entry(task.buffers[slot]).or_default().push((Arc::clone(&task.body), slot));
            }
        }
    });
    Padding { zeroed, writers, params: &flow.params }.items(&mut flow.items);
}

/// The bodies that write each buffer, apart from its zeroing, and the binding that it has in each.
type Writers = FxHashMap<BufferId, Vec<(Arc<Body>, usize)>>;

struct Padding<'a> {
    /// What is zeroed of each buffer whose first user is still to come.
    zeroed: FxHashMap<BufferId, Slice>,
    writers: Writers,
    params: &'a ParamTable,
}

impl Padding<'_> {
    fn items(&mut self, items: &mut [Item]) {
        for item in items {
            match item {
                Item::Task(task) if task.is_only(OriginKind::Zeroing) => {}
                Item::Task(task) => {
                    for slot in 0..task.buffers.len() {
                        if !task.body.footprints[slot].uses.is_empty()
                            && let Some(zeroed) = self.zeroed.remove(&task.buffers[slot])
                            && let Some(body) = self.overwriting(&task.body, slot, zeroed)
                        {
                            task.body = body.into();
                        }
                    }
                }
                Item::Loop(repeat) if matches!(repeat.count, Count::Fixed(1..)) => self.items(&mut repeat.body),
                _ => item.for_each_use(&mut |buffer, _| _ = self.zeroed.remove(&buffer)),
            }
        }
    }

    /// The body with stores to the padding of one binding, if those are all that it lacks to overwrite what is zeroed.
    fn overwriting(&self, body: &Body, slot: usize, zeroed: Slice) -> Option<Body> {
        let overwrites = |body: &Body| body.footprints[slot].overwritten.covers(zeroed.range());
        let only_writes = body.footprints[slot].uses.iter().all(|found| !found.reads);
        (only_writes && !overwrites(body) && body.transfer.is_none() && body.product.is_none()).then_some(())?;
        let own = stores(body, slot);
        let layout = Layout::of(&own, body.lengths[slot])?;
        let mut all = self.writers.get(&zeroed.buffer)?.iter().flat_map(|(writer, slot)| stores(writer, *slot));
        all.all(|site| layout.spares_padding(&site)).then_some(())?;

        let places: FxHashMap<Access, i64> =
            own.iter().map(|site| Some((site.access, layout.place(site)?))).collect::<Option<_>>()?;
        let mut sketch = Sketch::clone(body);
        sketch.kernel.rewrite(|cursor, kind| {
            let stored = kind.access().and_then(|access| Some((access, *places.get(&access)?)));
            cursor.push(kind);
            let Some((access, place)) = stored else { return };
            for distance in 1..=layout.padding_after(place) {
                let index = cursor.binary_u32(Binary::Add, access.index, distance);
                let zero = cursor.constant(access.ty.register(), 0);
                cursor.push(StmtKind::Store(Access { index, ..access }, zero));
            }
        });
        simplify(&mut sketch, self.params);
        Some(sketch.analyze().doing_the_work_of(body)).filter(overwrites)
    }
}

fn stores(body: &Body, slot: usize) -> Vec<Site> {
    body.sites().sites.into_iter().filter(|site| site.writes && body.binding(site) == Some(slot)).collect()
}

/// A buffer as periods of cells, each with padding in the same places.
struct Layout {
    cell_bytes: u64,
    period: i64,
    /// A bit for each place in the period that is not padding.
    stored: u64,
}

impl Layout {
    /// The layout that some stores suggest for a buffer of so many bytes, if it has padding.
    fn of(stores: &[Site], bytes: u64) -> Option<Layout> {
        let period = stores.iter().flat_map(|site| site.index.terms()).fold(0, |all, term| gcd(all, term.1.abs()));
        let mut layout = Layout { cell_bytes: stores.first()?.access.ty.size(), period, stored: 0 };
        // With whole periods, the padding after a cell is inside the buffer if that cell is.
        ((2..=MAX_PERIOD).contains(&period) && bytes.is_multiple_of(period as u64 * layout.cell_bytes)).then_some(())?;
        for site in stores {
            layout.stored |= 1 << layout.place(site)?;
        }
        let stored = i64::from(layout.stored.count_ones());
        (stored < period && period <= 2 * stored).then_some(layout)
    }

    /// Where in its period a store goes, if that is always the same.
    fn place(&self, site: &Site) -> Option<i64> {
        let is_periodic = site.index.terms().iter().all(|term| term.1 % self.period == 0);
        let cannot_wrap = site.evaluate(&site.index).is_within(Interval::of(Type::U32));
        // An index that wraps moves by 2^32, which keeps its place if the period divides that.
        let keeps_place = cannot_wrap || self.period.count_ones() == 1;
        (is_periodic && keeps_place && site.access.ty.size() == self.cell_bytes)
            .then(|| site.index.constant.rem_euclid(self.period))
    }

    fn is_padding(&self, place: i64) -> bool {
        self.stored >> place & 1 == 0
    }

    fn spares_padding(&self, site: &Site) -> bool {
        self.place(site).is_some_and(|place| !self.is_padding(place))
    }

    /// How many cells of padding follow a place, within its period.
    fn padding_after(&self, place: i64) -> u32 {
        (place + 1..self.period).take_while(|&next| self.is_padding(next)).count() as u32
    }
}
