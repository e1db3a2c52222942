//! Guesses the grid that some launches work on, and how each field lies on it. Nothing rests on the guesses, since
//! the region analysis then finds what each access does in that layout.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Memo;
use super::taps::MAX_RADIUS;
use crate::analysis::{Layout, Site, Sites};
use crate::flow::{Body, Flow, Task};
use crate::graph::{Buffer, BufferId};
use crate::ir::{Builtin, Op, Type};

pub type Size = [u32; 3];

/// The fewest elements along x and along y.
const MIN_EXTENT: u64 = 8;
const MAX_CHANNELS: u64 = 32;
/// How many of the first tasks suggest grids, and how many of those are tried.
const MAX_GUESSES: usize = 5;

pub struct Grid {
    pub size: Size,
    /// Each buffer that the launches use has one, if it fits the grid.
    pub layouts: BTreeMap<BufferId, Layout>,
}

/// A kernel's first store to a binding.
#[derive(Clone, Copy)]
pub(super) struct Store {
    binding: usize,
    cell: Type,
    /// The cells from one thread's to the next's, along each axis.
    strides: [u64; 3],
    /// The rows and planes that a single line of threads seems to step over.
    stepped: Option<[u64; 3]>,
    /// Whether a param or a counter shifts it.
    moves: bool,
}

impl Grid {
    /// The grids that some tasks may be on, with the likeliest first.
    pub fn guesses(tasks: &[&Task], flow: &Flow, memo: &mut Memo) -> Vec<Grid> {
        let mut stores: Vec<(&Task, Store)> = Vec::new();
        let mut suggesting = 0;
        for (position, &task) in tasks.iter().enumerate() {
            let own = memo.stores.recall(&task.body, (), || first_stores(&task.body));
            // A record that fills up row by row is a sink, even if it happens to have the grid's shape.
            let is_record =
                |store: &Store| store.moves && !tasks.iter().any(|it| reads(it, task.buffers[store.binding]));
            stores.extend(own.iter().filter(|store| !is_record(store)).map(|&store| (task, store)));
            suggesting = if position < MAX_GUESSES { stores.len() } else { suggesting };
        }
        sizes(&stores[..suggesting], flow)
            .into_iter()
            .take(MAX_GUESSES)
            .map(|size| Grid::near(size, &stores, flow).with_inputs(tasks, flow))
            .collect()
    }

    /// The grid that holds each field of about this size, with the smaller ones in its middle.
    fn near(guess: [u64; 3], stores: &[(&Task, Store)], flow: &Flow) -> Grid {
        let mut layouts = BTreeMap::new();
        for &(task, Store { binding, cell, .. }) in stores {
            let id = task.buffers[binding];
            if !layouts.contains_key(&id) && task.body.lengths[binding] == flow.buffers[id].bytes() {
                layouts.extend(layout(id, &flow.buffers[id], cell, guess, stores).map(|layout| (id, layout)));
            }
        }
        let size = [0, 1, 2].map(|axis| layouts.values().map(|layout| span(layout, axis)).max().unwrap_or(1));
        layouts.values_mut().for_each(|layout| *layout = centred(*layout, size));
        Grid { size, layouts }
    }

    /// Adds the arrays of 32-bit numbers that the launches only read, such as a material's constants.
    fn with_inputs(mut self, tasks: &[&Task], flow: &Flow) -> Grid {
        for (id, _) in tasks.iter().flat_map(|task| task.footprints()) {
            let buffer = &flow.buffers[id];
            let is_whole = |task: &&Task| {
                let binding = task.buffers.iter().position(|&own| own == id);
                binding
                    .is_none_or(|own| !task.body.footprints[own].writes() && task.body.lengths[own] == buffer.bytes())
            };
            if buffer.element.size() == 4 && !self.layouts.contains_key(&id) && tasks.iter().all(is_whole) {
                let fits = |it: &Layout| it.scale == 1 && (0..3).all(|axis| it.extents[axis] <= self.size[axis]);
                let layout = layout(id, buffer, buffer.element.cell(), self.size.map(u64::from), &[]).filter(fits);
                self.layouts.extend(layout.map(|layout| (id, centred(layout, self.size))));
            }
        }
        self
    }
}

/// The positions from a layout's first element to its last.
fn span(layout: &Layout, axis: usize) -> u32 {
    layout.scale * (layout.extents[axis] - 1) + 1
}

fn centred(layout: Layout, size: Size) -> Layout {
    Layout { origin: [0, 1, 2].map(|axis| (size[axis] - span(&layout, axis)) / 2), ..layout }
}

fn reads(task: &Task, buffer: BufferId) -> bool {
    task.footprints().any(|(own, footprint)| own == buffer && footprint.uses.iter().any(|found| found.reads))
}

fn first_stores(body: &Body) -> Arc<[Store]> {
    let sites = body.sites();
    let first = |binding: usize| {
        let store = sites.sites.iter().find(|site| site.writes && body.binding(site) == Some(binding))?;
        let stride = |axis| sites.id(Builtin::GlobalId(axis)).map_or(0, |id| store.index.coefficient(id).max(0) as u64);
        let (cell, strides) = (store.access.ty, [0, 1, 2].map(stride));
        let elements = (body.lengths[binding] / cell.size()).checked_div(strides[0]);
        let elements = elements.map(|all| without_planes(all, body.work.threads as u64));
        let moves = store.index.atoms().any(|atom| matches!(sites.facts.op(atom), Some(Op::Param(_))));
        Some(Store {
            binding,
            cell,
            strides,
            moves,
            stepped: elements.and_then(|elements| from_steps(&sites, elements)),
        })
    };
    (0..body.lengths.len()).filter_map(first).collect()
}

/// The sizes that some stores suggest. Strides along y and z are the best evidence, and then declared shapes.
fn sizes(stores: &[(&Task, Store)], flow: &Flow) -> Vec<[u64; 3]> {
    let (mut from_ids, mut others) = (Vec::new(), Vec::new());
    for &(task, Store { binding, cell, strides: [x, y, z], stepped, .. }) in
        stores.iter().filter(|(_, store)| store.strides[0] > 0)
    {
        let (cells, threads) = (task.body.lengths[binding] / cell.size(), task.body.fixed_grid().unwrap_or_default());
        let [columns, rows, planes] = threads.map(u64::from);
        let mut own = Vec::new();
        let shape = &flow.buffers[task.buffers[binding]].shape[..];
        let declared = [Some(shape), shape.split_last().map(|(_, rest)| rest), shape.get(1..)].into_iter().flatten();
        let innermost = |axes: &[u64]| [1, 2, 3].map(|back| axes.len().checked_sub(back).map_or(1, |at| axes[at]));
        own.extend(declared.filter(|axes| axes.len() > 1).map(innermost));
        match (y, z) {
            (0, _) => own.extend(stepped.into_iter().chain([[without_planes(cells / x, columns), 1, 1]])),
            (_, 0) => from_ids.push([y / x, without_planes(cells / y, rows), 1]),
            _ => from_ids.push([y / x, z / y, without_planes(cells / z, planes)]),
        }
        // A grid of many more elements than there are threads may count planes as an axis.
        let is_sparse = |size: &[u64; 3]| size.iter().product::<u64>() >= 2 * task.body.work.threads as u64;
        others.extend(own.into_iter().map(|size| (task.body.transfer.is_some() || is_sparse(&size), size)));
    }
    others.sort_by_key(|&(is_doubtful, _)| is_doubtful);
    // A short z is most likely the channels of an image.
    let is_plausible = |size: &[u64; 3]| {
        (0..rank(*size)).all(|axis| (if axis == 2 { 2 } else { MIN_EXTENT }..1 << 30).contains(&size[axis]))
    };
    let mut sizes = Vec::new();
    for size in from_ids.into_iter().chain(others.into_iter().map(|(_, size)| size)) {
        sizes.extend((is_plausible(&size) && !sizes.contains(&size)).then_some(size));
    }
    sizes
}

fn rank(size: [u64; 3]) -> usize {
    size.iter().rposition(|&extent| extent != 1).map_or(1, |last| last + 1)
}

/// Whether two extents differ by no more than halos would.
fn is_near(a: u64, b: u64) -> bool {
    a.abs_diff(b) <= u64::from(2 * MAX_RADIUS).min(a.max(b) / 3)
}

/// `count` divided by a number of planes, if that leaves about `expected`. Otherwise all of it.
pub fn without_planes(count: u64, expected: u64) -> u64 {
    let planes = (count + expected / 2).checked_div(expected).filter(|planes| (2..=MAX_CHANNELS).contains(planes));
    planes.filter(|&planes| count.is_multiple_of(planes)).map_or(count, |planes| count / planes)
}

/// The rows and planes that one line of threads seems to step over.
fn from_steps(sites: &Sites, elements: u64) -> Option<[u64; 3]> {
    let id = sites.id(Builtin::GlobalId(0))?;
    let step = |site: &Site| Some(site.index.constant.checked_div(site.index.coefficient(id))?.unsigned_abs());
    let radius = u64::from(MAX_RADIUS);
    let extent = |unit: u64| {
        let steps = sites.sites.iter().filter_map(step).map(|step| (step + unit / 2) / unit);
        let nearest = steps.filter(|&step| step > radius).min()?;
        let near = (0..=radius).flat_map(|aside| [nearest + aside, nearest - aside]);
        near.into_iter().find(|&extent| (elements / unit).is_multiple_of(extent))
    };
    let width = extent(1)?;
    let height = extent(width).unwrap_or(elements / width);
    Some([width, height, (elements / width).checked_div(height)?])
}

/// The first layout that fits the grid, or half of it along each axis. The candidates come from the declared shape,
/// from the strides of the stores, and from the grid itself.
fn layout(id: BufferId, buffer: &Buffer, cell: Type, grid: [u64; 3], stores: &[(&Task, Store)]) -> Option<Layout> {
    let (rank, cells) = (rank(grid), buffer.bytes() / cell.size());
    (cell.size() >= 4 && buffer.bytes().is_multiple_of(cell.size()) && (1..1 << 30).contains(&cells)).then_some(())?;
    let of_kernels = || stores.iter().filter(|(task, _)| task.body.transfer.is_none());
    let own = of_kernels().filter(|(task, store)| task.buffers[store.binding] == id).map(|(_, store)| store.strides);
    let pitches_of =
        |element: u64, extents: [u64; 2]| [element, element * extents[0], element * extents[0] * extents[1]];
    let inwards: Vec<u64> = buffer.shape.iter().rev().copied().collect();
    let declared = (0..inwards.len()).map(|skipped| {
        let element = inwards[..skipped].iter().product::<u64>() * buffer.element.size() / cell.size();
        pitches_of(element, [0, 1].map(|axis| inwards.get(skipped + axis).copied().unwrap_or(1)))
    });
    let elements = of_kernels().map(|(_, store)| store.strides[0]).filter(|&stride| stride <= MAX_CHANNELS).chain([1]);
    let like_grid = elements.map(|element| pitches_of(element, [grid[0], grid[1]]));

    let fit = |pitches: [u64; 3], scale: u64| {
        let mut extents = [1; 3];
        for axis in 0..rank {
            let outer = if axis + 1 < rank { pitches[axis + 1] } else { cells };
            extents[axis] = outer.checked_div(pitches[axis]).filter(|extent| extent * pitches[axis] == outer)?;
        }
        let all = extents[rank - 1];
        extents[rank - 1] = without_planes(all, grid[rank - 1] / scale);
        let planes = all.checked_div(extents[rank - 1])?;
        let fits =
            (0..rank).all(|axis| is_near(scale * extents[axis], grid[axis])) && pitches[0] * planes <= MAX_CHANNELS;
        let [interleaved, planes, scale] = [pitches[0], planes, scale].map(|count| count as u32);
        fits.then(|| Layout { cell, interleaved, extents: extents.map(|it| it as u32), planes, origin: [0; 3], scale })
    };
    let candidates: Vec<[u64; 3]> = declared.chain(own).chain(like_grid).collect();
    [1, 2].into_iter().find_map(|scale| candidates.iter().find_map(|&pitches| fit(pitches, scale)))
}
