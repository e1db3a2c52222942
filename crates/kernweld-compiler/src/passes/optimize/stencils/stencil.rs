//! Rewrites a launch so that the thread at each position of a grid stores only to the elements at that position.
//!
//! Stores that find their thread in the same way make up a [piece](super::pieces). At each position, a piece runs the thread of
//! the launch that stores there, and keeps only its own stores. All pieces read the fields as they were before the
//! launch. That is what the launch did, since it has no races, unless one of its threads read its own store back.

use super::arithmetic::Arithmetic;
use super::pieces::Launch;
use super::sinks::SinkWrite;
use super::{Chunks, Refusal, Size, Source, Tap, chunks};
use crate::analysis::{AccessMap, Bounds, Layout, Region, Site, access_maps};
use crate::flow::{Body, ParamTable, Sketch};
use crate::ir::{AtomicOp, Builtin, Op, StmtKind, any_stmt};

pub struct Stencil {
    pub pieces: Vec<Piece>,
    /// Each binding that has a layout has one.
    pub effects: Vec<Option<Effect>>,
    /// Its writes to the other bindings.
    pub(super) sinks: Vec<SinkWrite>,
}

pub struct Piece {
    /// A free kernel on the grid, with the launch's bindings.
    pub sketch: Sketch,
    /// The positions at which it may store.
    pub region: Region,
    /// There is an entry for each of the kernel's accesses, in order. Those to a binding with a layout have a tap.
    pub taps: Vec<Option<Tap>>,
    /// The bytes that one thread loads of each binding.
    pub loaded: Vec<f64>,
    pub arithmetic: Arithmetic,
    /// If it is a [chunk reader](super::chunks). Its kernel then has the launch's own grid.
    pub chunks: Option<Chunks>,
}

/// The regions of each channel of a field that a launch touches.
#[derive(Clone)]
pub struct Effect {
    /// It may read these.
    pub required: Vec<Region>,
    /// It may store to these.
    pub written: Vec<Region>,
    /// It is sure to store to these.
    pub provided: Vec<Region>,
}

impl Effect {
    /// The effect of a body as it was written, on one binding.
    pub fn of(body: &Body, binding: usize, layout: &Layout) -> Effect {
        let layouts: Vec<_> = (0..body.lengths.len()).map(|own| (own == binding).then_some(*layout)).collect();
        Effect::of_maps(body, access_maps(&body.kernel, &body.sites(), &layouts).iter().flatten(), binding, layout)
    }

    pub(super) fn of_maps<'a>(
        body: &Body,
        maps: impl Iterator<Item = &'a AccessMap>,
        binding: usize,
        layout: &Layout,
    ) -> Effect {
        let nowhere = vec![Region::default(); layout.channels() as usize];
        let mut effect = Effect { required: nowhere.clone(), written: nowhere.clone(), provided: nowhere };
        for map in maps.filter(|map| map.binding == binding) {
            for (reach, &channel) in map.reaches.iter().flat_map(|reach| std::iter::repeat(reach).zip(&reach.channels))
            {
                if map.loads {
                    effect.required[channel as usize].add_at_least(reach.cells);
                }
                if map.stores {
                    effect.written[channel as usize].add_at_least(reach.cells);
                }
                if !map.loads && reach.is_dense {
                    effect.provided[channel as usize].add_at_most(reach.cells);
                }
            }
        }
        if body.footprints[binding].overwritten.covers(0..layout.cells() as u64 * layout.cell.size()) {
            effect.provided.fill(layout.bounds().into());
        }
        effect
    }
}

impl Stencil {
    pub fn of(body: &Body, size: Size, layouts: &[Option<Layout>], params: &ParamTable) -> Result<Stencil, Refusal> {
        let sites = body.sites();
        if let Some(stencil) = chunks::as_stencil(body, &sites, layouts) {
            return Ok(stencil);
        }
        let is_used = body.kernel.used_values();
        for (statement, site) in body.kernel.accesses().into_iter().zip(&sites.sites).filter(|(_, site)| site.atomic) {
            let is_update =
                matches!(*statement, StmtKind::Let(old, Op::Atomic(AtomicOp::Apply(_), ..)) if !is_used[old]);
            let is_off_grid = body.binding(site).is_some_and(|binding| layouts[binding].is_none());
            (is_update && is_off_grid).then_some(()).ok_or(Refusal::Atomics(site.span))?;
        }
        let maps = access_maps(&body.kernel, &sites, layouts);
        let mut pieces = Vec::new();
        let (sketches, sinks) = Launch { body, sites: &sites, maps: &maps, layouts, size }.pieces(params)?;
        for sketch in sketches {
            let piece = Piece::new(sketch, size, layouts)?;
            pieces.extend((!piece.region.is_empty()).then_some(piece));
        }
        let effect = |(binding, layout): (usize, &Option<Layout>)| {
            let taps = pieces.iter().flat_map(|piece| piece.taps.iter().flatten()).map(|tap| &tap.map);
            let mut effect = Effect::of_maps(body, taps, binding, layout.as_ref()?);
            // The launch as it was may show more: a piece that stores to every other position is not dense.
            let as_written = Effect::of_maps(body, maps.iter().flatten(), binding, layout.as_ref()?);
            for (channel, provided) in effect.provided.iter_mut().enumerate() {
                *provided = provided.with(&as_written.provided[channel]).intersect(&effect.written[channel]);
            }
            Some(effect)
        };
        Ok(Stencil { effects: layouts.iter().enumerate().map(effect).collect(), pieces, sinks })
    }

    /// Whether a load at the thread's own position has to see the stores before it.
    pub fn sees_own_stores(&self) -> bool {
        self.pieces.len() == 1
    }

    pub fn has_sinks(&self) -> bool {
        !self.sinks.is_empty()
    }
}

impl Piece {
    fn new(sketch: Sketch, size: Size, layouts: &[Option<Layout>]) -> Result<Piece, Refusal> {
        let sites = sketch.sites();
        let tap = |(map, site): (Option<AccessMap>, &Site)| {
            let layout = layouts[map.as_ref()?.binding]?;
            Some(Tap::new(map?, site, &layout, size))
        };
        let taps: Vec<_> =
            access_maps(&sketch.kernel, &sites, layouts).into_iter().zip(&sites.sites).map(tap).collect();
        let mut region = Region::default();
        for Tap { map, span, sources } in taps.iter().flatten().filter(|tap| tap.map.stores) {
            let stays = |sources: &&Vec<_>| {
                sources.iter().all(|it: &Source| it.offset == [0; 3] && it.channel == sources[0].channel)
            };
            let sources = sources.as_ref().filter(stays).ok_or(Refusal::Scatter(map.binding, *span))?;
            sources.iter().for_each(|source| region.add_at_least(source.threads));
        }
        let mut loaded = vec![0.0; sketch.lengths.len()];
        for (site, binding) in sites.sites.iter().filter_map(|site| Some((site, sketch.binding(site)?))) {
            if !site.writes {
                loaded[binding] += site.frequency * site.access.ty.size() as f64;
            } else if layouts[binding].is_none() {
                region.add_at_least(Bounds::by_axis(|axis| sites.id_range(site, Builtin::GlobalId(axis as u8))));
            }
        }
        let arithmetic = Arithmetic::of(&sketch.kernel);
        Ok(Piece { sketch, region: region.rounded(), taps, loaded, arithmetic, chunks: None })
    }

    pub fn has_loop(&self) -> bool {
        any_stmt(&self.sketch.kernel.body, &|kind| matches!(kind, StmtKind::Loop(_)))
    }
}
