//! How the adjoint of each load gets to its cell's shadow, when other threads may load that cell too.
//!
//! Where the region analysis finds a few offsets from a thread to its cells, the thread stores one *part* for each. A second
//! launch gathers those by the opposite offsets. Both are stencils, so they fuse and tile like any other:
//!
//! ```text
//! y[i] = a * x[i - 1] + b * x[i + 1]    =>    left[i] = a * dy[i]; right[i] = b * dy[i]
//!                                             dx[i] += left[i + 1] + right[i - 1]
//! ```
//!
//! A param, or a cell that all threads of a row, a column or the grid load, gets a part that is summed. Anything else takes atomics.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::activity::{Activity, is_load};
use super::rules::adjoint_type;
use super::sharing::Sharing;
use crate::Arena;
use crate::analysis::{Bounds, Layout, Site, Sites, access_maps};
use crate::flow::Sketch;
use crate::ir::{Binary, Builtin, Cursor, Emit, MemoryId, Op, StmtKind, Type, Value, walk};

/// The most parts for one binding.
const MAX_PARTS: usize = 64;
/// The most cells of one element, and the most by which an array's extent differs from the grid's.
const MAX_CHANNELS: u64 = 32;
const MAX_MARGIN: u64 = 16;
const MAX_LAYOUTS: usize = 8;

#[derive(Clone)]
pub enum Route {
    /// No other thread touches the cell.
    Direct,
    Atomic,
    /// To whichever of these parts is for the cell.
    Parts(Vec<usize>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Neighbour(Neighbour),
    /// With the threads as an array of this shape, each loads the cell `first + ` its place along the middle axis.
    Broadcast {
        slot: usize,
        ty: Type,
        first: u32,
        shape: [u32; 3],
    },
    Param {
        slot: u32,
        ty: Type,
    },
}

/// One channel of the element at an offset from each thread. The offset counts modulo `period`.
#[derive(Clone, Copy, PartialEq)]
pub struct Neighbour {
    pub slot: usize,
    pub layout: Layout,
    pub channel: u32,
    pub offset: [i32; 3],
    /// For each axis along which some load wraps around.
    pub period: [Option<u32>; 3],
}

pub struct Routes {
    /// By the value that each active load gives.
    pub loads: FxHashMap<Value, Route>,
    /// For each memory, whether no two threads store to one cell.
    pub stores_apart: Arena<MemoryId, bool>,
    /// The part of each active param, by its slot.
    pub params: BTreeMap<u32, usize>,
    pub parts: Vec<Part>,
}

impl Part {
    pub fn ty(self) -> Type {
        match self {
            Part::Neighbour(neighbour) => adjoint_type(neighbour.layout.cell),
            Part::Broadcast { ty, .. } | Part::Param { ty, .. } => adjoint_type(ty),
        }
    }
}

impl Neighbour {
    /// A position, moved by the offset or against it.
    pub fn moved(&self, cursor: &mut Cursor<'_>, position: [Value; 3], sign: i32) -> [Value; 3] {
        [0, 1, 2].map(|axis| match (sign * self.offset[axis], self.period[axis]) {
            (0, _) => position[axis],
            (by, None) => cursor.binary_u32(Binary::Add, position[axis], by as u32),
            (by, Some(period)) => {
                let sum = cursor.binary_u32(Binary::Add, position[axis], by.rem_euclid(period as i32) as u32);
                cursor.binary_u32(Binary::Rem, sum, period)
            }
        })
    }

    /// The index of its channel in the element at a position.
    pub fn cell(&self, cursor: &mut Cursor<'_>, position: [Value; 3]) -> Value {
        let element = cursor.number_in(position, self.layout.extents);
        let first = cursor.binary_u32(Binary::Mul, element, self.layout.interleaved);
        cursor.binary_u32(Binary::Add, first, self.layout.first_cell(self.channel) as u32)
    }
}

/// The threads along each axis, if those are fixed and a buffer can have a cell for each.
pub fn threads_of(sketch: &Sketch) -> Option<[u32; 3]> {
    let (grid, size) = (sketch.fixed_grid()?, sketch.kernel.workgroup.unwrap_or([1; 3]));
    let threads = [0, 1, 2].map(|axis| grid[axis].saturating_mul(size[axis]));
    (1..1 << 31).contains(&Bounds::of_size(threads).volume()).then_some(threads)
}

impl Routes {
    /// `room` is how many parts the launch can bind.
    pub fn of(
        sketch: &Sketch,
        sites: &Sites,
        activity: &Activity,
        is_reread: &Arena<MemoryId, bool>,
        room: usize,
    ) -> Routes {
        let (kernel, sharing) = (&sketch.kernel, Sharing::new(&sketch.kernel, sites));
        let stores_apart = kernel.memories.table(true);
        let mut routes =
            Routes { loads: FxHashMap::default(), stores_apart, params: BTreeMap::new(), parts: Vec::new() };
        walk(&kernel.body, &mut |stmt| match stmt.kind {
            StmtKind::Let(value, Op::Param(slot)) if activity.values[value] => {
                let part = routes.part(Part::Param { slot, ty: kernel.types[value] });
                routes.params.insert(slot, part);
            }
            _ => {}
        });
        let mut by_memory: BTreeMap<MemoryId, (Vec<_>, Vec<&Site>)> = BTreeMap::new();
        for (position, (kind, site)) in kernel.accesses().into_iter().zip(&sites.sites).enumerate() {
            let (loads, stores) = by_memory.entry(site.access.memory).or_default();
            match *kind {
                StmtKind::Let(value, _) if is_load(kind) => {
                    loads.extend(activity.values[value].then_some((position, value)))
                }
                _ => stores.push(site),
            }
        }
        for (memory, (loads, stores)) in by_memory {
            routes.stores_apart[memory] = sharing.is_unshared(&stores);
            let all: Vec<&Site> = loads.iter().map(|&(position, _)| &sites.sites[position]).chain(stores).collect();
            if loads.is_empty() || sharing.is_unshared(&all) {
                routes.loads.extend(loads.iter().map(|&(_, value)| (value, Route::Direct)));
                continue;
            }
            // A load of the launch's own store has to hand its adjoint back before that store is reversed.
            let slot = kernel.binding_of(memory).filter(|_| !is_reread[memory] && threads_of(sketch).is_some());
            let left = room.saturating_sub(routes.parts.len()).min(MAX_PARTS);
            let positions = Vec::from_iter(loads.iter().map(|load| load.0));
            let gathered = slot.and_then(|slot| neighbours(sketch, sites, slot, &positions, left));
            for (number, &(position, value)) in loads.iter().enumerate() {
                let site = &sites.sites[position];
                let parts =
                    match (&gathered, slot.zip(threads_of(sketch).and_then(|threads| broadcast(sites, site, threads))))
                    {
                        (Some(each), _) => Some(each[number].iter().copied().map(Part::Neighbour).collect()),
                        (None, Some((slot, (first, shape)))) if routes.parts.len() < room.min(MAX_PARTS) => {
                            Some(vec![Part::Broadcast { slot, ty: site.access.ty, first, shape }])
                        }
                        _ => None,
                    };
                let route = parts
                    .map_or(Route::Atomic, |all| Route::Parts(all.into_iter().map(|it| routes.part(it)).collect()));
                routes.loads.insert(value, route);
            }
        }
        routes
    }

    fn part(&mut self, part: Part) -> usize {
        self.parts.iter().position(|&known| known == part).unwrap_or_else(|| {
            self.parts.push(part);
            self.parts.len() - 1
        })
    }
}

/// The first cell and the shape of a [`Part::Broadcast`], if a load is one.
fn broadcast(sites: &Sites, site: &Site, threads: [u32; 3]) -> Option<(u32, [u32; 3])> {
    let product = |extents: &[u32]| extents.iter().product::<u32>();
    if let Some(cell) = site.cells.as_point() {
        return Some((cell as u32, [product(&threads), 1, 1]));
    }
    let (first, &[(term, 1)]) = (u32::try_from(site.index.constant).ok()?, site.index.terms()) else { return None };
    let divisor =
        |value| sites.facts.constant(value).map(|bits| bits as u32).filter(|&by| threads[0].is_multiple_of(by));
    let [columns, rows] = [threads[0], product(&threads[1..])];
    let shape = match sites.facts.op(term.as_atom()?)? {
        Op::Builtin(Builtin::GlobalId(axis)) => {
            let (inner, outer) = threads.split_at(axis.into());
            [product(&outer[1..]), outer[0], product(inner)]
        }
        Op::Binary(op, id, by) if Some(id) == sites.id(Builtin::GlobalId(0)) => match (op, divisor(by)?) {
            (Binary::Rem, by) => [rows * (columns / by), by, 1],
            (Binary::Div, by) => [rows, columns / by, by],
            _ => return None,
        },
        _ => return None,
    };
    Some((first, shape))
}

/// The neighbours that each of these loads may reach, in the layout that has the fewest.
fn neighbours(
    sketch: &Sketch,
    sites: &Sites,
    slot: usize,
    loads: &[usize],
    most: usize,
) -> Option<Vec<Vec<Neighbour>>> {
    let (threads, first) = (threads_of(sketch)?, &sites.sites[loads[0]]);
    loads.iter().all(|&load| sites.sites[load].access.ty.size() == first.access.ty.size()).then_some(())?;
    let along_x = sites.id(Builtin::GlobalId(0));
    let strides = loads.iter().filter_map(|&load| Some(sites.sites[load].index.coefficient(along_x?).unsigned_abs()));
    let in_layout = |layout: Layout| {
        let layouts = Vec::from_iter((0..sketch.lengths.len()).map(|own| (own == slot).then_some(layout)));
        let maps = access_maps(&sketch.kernel, sites, &layouts);
        let mut each: Vec<Vec<(u32, [i128; 3])>> = Vec::new();
        for &load in loads {
            let reaches = &maps[load].as_ref()?.reaches;
            reaches.iter().all(|it| it.offsets.volume() * it.channels.len() as i128 <= most as i128).then_some(())?;
            let reached = reaches
                .iter()
                .flat_map(|it| it.channels.iter().flat_map(|&own| it.offsets.positions().map(move |at| (own, at))));
            each.push(reached.collect());
        }
        let periods = [0, 1, 2].map(|axis| threads[axis].max(layout.extents[axis]));
        let nearest = |at: [i128; 3]| {
            [0, 1, 2].map(|axis| {
                let period = i128::from(periods[axis]);
                (at[axis] + period / 2).rem_euclid(period) - period / 2
            })
        };
        let wraps = |axis: usize| each.iter().flatten().any(|&(_, at)| nearest(at)[axis] != at[axis]);
        let period = [0, 1, 2].map(|axis| wraps(axis).then_some(periods[axis]));
        for own in &mut each {
            own.iter_mut().for_each(|(_, at)| *at = nearest(*at));
            own.sort_unstable();
            own.dedup();
        }
        let count = std::collections::BTreeSet::from_iter(each.iter().flatten()).len();
        let neighbour = |&(channel, at): &(u32, [i128; 3])| Neighbour {
            slot,
            layout,
            channel,
            offset: at.map(|it| it as i32),
            period,
        };
        (count <= most).then(|| (count, each.iter().map(|own| own.iter().map(neighbour).collect()).collect()))
    };
    let guesses = layouts(first.access.ty, sketch.lengths[slot] / first.access.ty.size(), threads, strides);
    guesses.into_iter().filter_map(in_layout).min_by_key(|(count, _)| *count).map(|(_, each)| each)
}

/// Ways to take so many cells for an array of about the grid's size. Nothing rests on which is right.
fn layouts(cell: Type, cells: u64, threads: [u32; 3], strides: impl Iterator<Item = u64>) -> Vec<Layout> {
    let mut widths = Vec::from_iter(strides.chain(1..=MAX_CHANNELS).filter(|it| (1..=MAX_CHANNELS).contains(it)));
    widths.retain(|&width| (1..1 << 30).contains(&cells) && cells.is_multiple_of(width));
    let mut found = Vec::new();
    for interleaved in widths {
        // The extents so far, and the cells that are left for the others.
        let mut ways = vec![([1; 3], cells / interleaved)];
        for axis in (0..3).filter(|&axis| threads[axis] > 1) {
            let (count, is_last) = (u64::from(threads[axis]), threads[axis + 1..].iter().all(|&it| it == 1));
            let extended = |(extents, left): ([u32; 3], u64)| {
                // The last axis has what is left, but for planes. In a flat array, that takes in whole rows of ghosts.
                let sizes: Vec<u64> = match is_last {
                    true => (1..=MAX_CHANNELS)
                        .map(|planes| left / planes)
                        .filter(|it| it.abs_diff(count) <= MAX_MARGIN.max(count / 3))
                        .collect(),
                    false => {
                        (0..=MAX_MARGIN).flat_map(|margin| [count + margin, count.saturating_sub(margin)]).collect()
                    }
                };
                sizes.into_iter().filter(move |&size| size > 0 && left.is_multiple_of(size)).map(move |size| {
                    let mut extents = extents;
                    extents[axis] = size as u32;
                    (extents, left / size)
                })
            };
            ways = ways.into_iter().flat_map(extended).collect();
        }
        for (extents, planes) in ways.into_iter().filter(|&(_, planes)| planes * interleaved <= MAX_CHANNELS) {
            let layout = Layout {
                cell,
                interleaved: interleaved as u32,
                extents,
                planes: planes as u32,
                origin: [0; 3],
                scale: 1,
            };
            found.extend((!found.contains(&layout)).then_some(layout));
        }
    }
    found.sort_by_key(|it| (0..3).map(|axis| it.extents[axis].abs_diff(threads[axis])).sum::<u32>());
    found.truncate(MAX_LAYOUTS);
    found
}
