//! Chunk readers: launches in which each thread reads a few adjacent cells of one row, and stores only off the grid.
//!
//! The first level of a reduction is one, and so is a kernel that packs or pools along x:
//!
//! ```text
//! partial[y, c] = u[y, 4 * c] + u[y, 4 * c + 1] + u[y, 4 * c + 2] + u[y, 4 * c + 3]
//! ```
//!
//! As an ordinary stencil it would run at every fourth position, and need a halo of 3. But a tile whose middle is whole
//! chunks needs no halo for it, and can give each chunk to a thread of its own. So it stays the launch that it was, and the
//! chain sees a stage that reads each field at its own position.

use super::arithmetic::Arithmetic;
use super::sinks::SinkWrite;
use super::stencil::Effect;
use super::{Piece, Source, Stencil, Tap};
use crate::analysis::{AccessMap, Layout, Site, Sites};
use crate::flow::{Body, Sketch};
use crate::ir::Builtin;

/// The lengths that a chunk may have. Each divides the width of every tile.
const LENGTHS: [i64; 3] = [4, 8, 16];

/// How a chunk reader's threads lie on the grid. They take the chunks in order, row after row.
pub struct Chunks {
    pub len: u32,
    /// That of each array that it reads.
    pub layout: Layout,
    /// For each of the kernel's accesses that has a tap, which cell of its chunk it loads.
    pub cells: Vec<Option<u32>>,
    /// The bytes that all its threads store.
    pub stored: f64,
}

impl Chunks {
    /// The last of them may be short.
    pub fn in_row(&self) -> u32 {
        self.layout.extents[0].div_ceil(self.len)
    }

    /// How far the chunks start after the positions that are multiples of their length.
    pub fn shift(&self) -> u32 {
        self.layout.origin[0] % self.len
    }
}

/// Whether a launch looks like a chunk reader, on whatever grid.
pub fn may_read_chunks(body: &Body) -> bool {
    let sites = body.sites();
    let strides = |writes: bool| {
        let chosen = sites.sites.iter().filter(|site| site.writes == writes && body.binding(site).is_some());
        chosen.map(|site| stride(&sites, site, 0)).collect::<Vec<_>>()
    };
    let (loads, stores) = (strides(false), strides(true));
    !loads.is_empty() && loads.iter().all(|it| LENGTHS.contains(it)) && stores.iter().all(|&it| it == 1)
}

fn stride(sites: &Sites, site: &Site, axis: u8) -> i64 {
    sites.id(Builtin::GlobalId(axis)).map_or(0, |id| site.index.coefficient(id))
}

pub(super) fn as_stencil(body: &Body, sites: &Sites, layouts: &[Option<Layout>]) -> Option<Stencil> {
    let layout_of = |site: &Site| layouts[body.binding(site)?];
    let first = sites.sites.iter().find(|site| layout_of(site).is_some())?;
    let (len, layout) = (stride(sites, first, 0), layout_of(first)?);
    (LENGTHS.contains(&len) && layout.channels() == 1 && layout.scale == 1).then_some(())?;
    let mut chunks = Chunks { len: len as u32, layout, cells: Vec::new(), stored: 0.0 };

    let (grid, [width, height, depth]) = (body.fixed_grid()?.map(i64::from), layout.extents.map(i64::from));
    let in_row = i64::from(chunks.in_row());
    // Rows of threads may differ from the array's only if no chunk is short.
    let pitch = if grid[0] == in_row { width } else { len * grid[0] };
    let threads = grid.iter().try_fold(1_i64, |all, &extent| all.checked_mul(extent))?;
    (threads == in_row * height * depth && (grid[0] == in_row || width % len == 0)).then_some(())?;
    let cell_of = |site: &Site| {
        let ids = [0, 1, 2].map(|axis| sites.id(Builtin::GlobalId(axis)));
        let is_affine =
            site.index.terms().iter().all(|(term, _)| term.as_atom().is_some_and(|it| ids.contains(&Some(it))));
        let steps =
            |axis: usize| grid[axis] == 1 || stride(sites, site, axis as u8) == [len, pitch, pitch * grid[1]][axis];
        let (cell, last) = (site.index.constant, sites.id_range(site, Builtin::GlobalId(0)).hi as i64);
        let stays = (0..len).contains(&cell) && last * len + cell < pitch;
        (is_affine && (0..3).all(steps) && stays).then_some(cell as u32)
    };

    let (mut taps, mut sinks, mut loaded) = (Vec::new(), Vec::new(), vec![0.0; layouts.len()]);
    for (statement, site) in body.kernel.accesses().into_iter().zip(&sites.sites) {
        let (binding, bytes) = (body.binding(site)?, site.frequency * site.access.ty.size() as f64);
        if site.writes {
            (layouts[binding].is_none() && !site.atomic).then_some(())?;
            sinks.push(SinkWrite::new(binding, statement, site, sites, None));
            chunks.stored += bytes * threads as f64;
        } else {
            loaded[binding] += bytes / len as f64;
        }
        let Some(own) = layouts[binding] else {
            chunks.cells.push(None);
            taps.push(None);
            continue;
        };
        (own == Layout { cell: own.cell, ..layout } && site.access.ty.size() == own.cell.size()).then_some(())?;
        chunks.cells.push(Some(cell_of(site)?));
        // The last chunk that starts in a tile's middle ends so far past it.
        let source = |x: u32| Source { channel: 0, offset: [x as i32, 0, 0], threads: own.bounds(), distance: x };
        let sources = std::iter::once(0).chain(Some(chunks.shift()).filter(|&shift| shift > 0)).map(source).collect();
        taps.push(Some(Tap { map: AccessMap::load_of_all(binding, &own), span: site.span, sources: Some(sources) }));
    }

    let effect = |(binding, layout): (usize, &Option<Layout>)| {
        Some(Effect::of_maps(body, taps.iter().flatten().map(|tap| &tap.map), binding, layout.as_ref()?))
    };
    let effects = layouts.iter().enumerate().map(effect).collect();
    let whole = Arithmetic::of(&body.kernel);
    let arithmetic = Arithmetic { operations: whole.operations / len as f64, ..Arithmetic::default() };
    let (sketch, region) = (Sketch::clone(body), layout.bounds().into());
    let piece = Piece { sketch, region, taps, loaded, arithmetic, chunks: Some(chunks) };
    (!sinks.is_empty()).then_some(Stencil { pieces: vec![piece], effects, sinks })
}
