//! Rewrites a launch so that the thread at each position of a grid stores only to the elements at that position.
//!
//! Stores that have the same [inverse](super::inverse) make up a *piece*. At each position, a piece runs the thread of
//! the launch that stores there, and keeps only its own stores. All pieces read the fields as they were before the
//! launch. That is what the launch did, since it has no races, unless one of its threads read its own store back.

use super::inverse::Inverse;
use super::{Refusal, Size, Source, Tap};
use crate::analysis::{AccessMap, Layout, Region, Site, Sites, access_maps, operations};
use crate::flow::{Body, Count, ParamTable, Sketch};
use crate::ir::{Emit, Kernel, Op, Stmt, StmtKind, Type, any_stmt, walk};
use crate::passes::simplify::simplify;

const MAX_PIECES: usize = 40;

pub struct Stencil {
    pub pieces: Vec<Piece>,
    /// For each binding that has a layout.
    pub effects: Vec<Option<Effect>>,
}

pub struct Piece {
    /// A free kernel on the grid, with the launch's bindings.
    pub sketch: Sketch,
    /// The positions at which it may store.
    pub region: Region,
    /// For each of the kernel's accesses in order, if it goes to a binding with a layout.
    pub taps: Vec<Option<Tap>>,
    /// The bytes that one thread loads of each binding.
    pub loaded: Vec<f64>,
    /// What one position costs, without its indices and accesses.
    pub operations: f64,
    /// Whether the position decides anything but indices.
    pub tests_position: bool,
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
    /// Of a body as it is.
    pub fn of(body: &Body, binding: usize, layout: &Layout) -> Effect {
        let layouts: Vec<_> = (0..body.lengths.len()).map(|own| (own == binding).then_some(*layout)).collect();
        Effect::of_maps(body, access_maps(&body.kernel, &body.sites(), &layouts).iter().flatten(), binding, layout)
    }

    fn of_maps<'a>(body: &Body, maps: impl Iterator<Item = &'a AccessMap>, binding: usize, layout: &Layout) -> Effect {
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
        if let Some(atomic) = sites.sites.iter().find(|site| site.atomic) {
            return Err(Refusal::Atomics(atomic.span));
        }
        let maps = access_maps(&body.kernel, &sites, layouts);
        let groups = group_stores(body, &sites, &maps, size, layouts)?;
        if groups.len() > 1 {
            require_no_read_back(&sites, &maps)?;
        }
        let mut pieces = Vec::new();
        for (inverse, stores) in &groups {
            let piece = Piece::new(on_grid(body, inverse, stores, size, params), size, layouts)?;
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
        Ok(Stencil { effects: layouts.iter().enumerate().map(effect).collect(), pieces })
    }

    /// Whether a load at the thread's own position has to see the stores before it.
    pub fn sees_own_stores(&self) -> bool {
        self.pieces.len() == 1
    }
}

/// Whether one thread may touch one cell through both.
fn may_meet(a: &AccessMap, b: &AccessMap) -> bool {
    let mut pairs = a.reaches.iter().flat_map(|a| b.reaches.iter().map(move |b| (a, b)));
    a.binding == b.binding
        && pairs.any(|(a, b)| {
            a.cells.meets(b.cells)
                && a.threads.meets(b.threads)
                && a.channels.iter().any(|own| b.channels.contains(own))
        })
}

/// The inverse of each piece, with the numbers of its stores among the sites.
fn group_stores(
    body: &Body,
    sites: &Sites,
    maps: &[Option<AccessMap>],
    size: Size,
    layouts: &[Option<Layout>],
) -> Result<Vec<(Inverse, Vec<usize>)>, Refusal> {
    let mut groups: Vec<(Inverse, Vec<usize>)> = Vec::new();
    for (number, site) in sites.sites.iter().enumerate().filter(|(_, site)| site.writes) {
        let Some(binding) = body.binding(site) else { continue };
        let (map, layout) = maps[number].as_ref().zip(layouts[binding]).ok_or(Refusal::OffGrid(binding))?;
        let alike = sites.sites.iter().filter(|other| other.writes && other.access.memory == site.access.memory);
        let like = alike.max_by_key(|other| other.index.terms().len()).unwrap_or(site);
        for inverse in Inverse::of(site, like, sites, &layout, size).ok_or(Refusal::Scatter(binding, site.span))? {
            // A store must not move ahead of one that it overwrites.
            let is_overwritten =
                |&other: &usize| other != number && maps[other].as_ref().is_some_and(|it| may_meet(it, map));
            let from = groups.iter().rposition(|(_, stores)| stores.iter().any(is_overwritten)).unwrap_or(0);
            match groups[from..].iter_mut().find(|(known, _)| *known == inverse) {
                Some((_, stores)) => stores.push(number),
                None => groups.push((inverse, vec![number])),
            }
        }
        (groups.len() <= MAX_PIECES).then_some(()).ok_or(Refusal::TooManyPieces)?;
    }
    Ok(groups)
}

fn require_no_read_back(sites: &Sites, maps: &[Option<AccessMap>]) -> Result<(), Refusal> {
    for (number, (site, map)) in sites.sites.iter().zip(maps).enumerate() {
        let Some(load) = map.as_ref().filter(|map| map.loads) else { continue };
        let earlier = if site.loops.is_empty() { &maps[..number] } else { maps };
        if earlier.iter().flatten().any(|store| store.stores && may_meet(store, load)) {
            return Err(Refusal::ReadsOwnStores(load.binding, site.span));
        }
    }
    Ok(())
}

/// A kernel on the grid, which runs the body's thread that an inverse gives, with only some of its stores to buffers.
fn on_grid(body: &Body, inverse: &Inverse, stores: &[usize], size: Size, params: &ParamTable) -> Sketch {
    let mut sketch = Sketch { kernel: Kernel::new(None), grid: size.map(Count::Fixed), lengths: body.lengths.clone() };
    sketch.kernel.rebuild(|cursor, _| {
        inverse.emit(cursor, body.fixed_grid().unwrap_or([1; 3]), |cursor, ids| {
            let (own, mut numbers) = (cursor.import(&body.kernel, Kernel::binding_memory), 0..);
            let (own, ()) = cursor.nested(|cursor| {
                cursor.rewrite(own, &mut |cursor, kind| {
                    let is_dropped = kind.access().zip(kind.access().and_then(|_| numbers.next())).is_some_and(
                        |(access, number)| {
                            kind.writes()
                                && cursor.kernel().binding_of(access.memory).is_some()
                                && !stores.contains(&number)
                        },
                    );
                    if !is_dropped {
                        cursor.push(kind);
                    }
                });
            });
            cursor.with_global_id(own, ids);
        });
    });
    simplify(&mut sketch, params);
    sketch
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
        for (site, binding) in
            sites.sites.iter().filter(|site| site.reads).filter_map(|site| Some((site, sketch.binding(site)?)))
        {
            loaded[binding] += site.frequency * site.access.ty.size() as f64;
        }
        let (operations, tests_position) = arithmetic(&sketch.kernel);
        Ok(Piece { sketch, region: region.rounded(), taps, loaded, operations, tests_position })
    }

    pub fn has_loop(&self) -> bool {
        any_stmt(&self.sketch.kernel.body, &|kind| matches!(kind, StmtKind::Loop(_)))
    }
}

/// The cost of the statements that do not follow from the position alone, and whether any of them tests it.
fn arithmetic(kernel: &Kernel) -> (f64, bool) {
    let (mut is_positional, mut cost, mut tests_position) = (kernel.types.table(false), 0.0, false);
    walk(&kernel.body, &mut |Stmt { kind, .. }| {
        let mut follows = true;
        kind.for_each_operand(|operand| follows &= is_positional[operand]);
        match *kind {
            StmtKind::Let(value, op)
                if follows && op.is_pure() && !matches!(op, Op::Param(_)) && !kernel.types[value].is_float() =>
            {
                is_positional[value] = true;
            }
            _ => {
                kind.for_each_operand(|used| tests_position |= is_positional[used] && kernel.types[used] == Type::Bool);
                cost += if kind.access().is_some() || matches!(kind, StmtKind::If(_)) {
                    0.0
                } else {
                    operations(kind, kernel)
                };
            }
        }
    });
    (cost, tests_position)
}
