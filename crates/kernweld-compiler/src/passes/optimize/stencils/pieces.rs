//! Splits a launch into pieces, and finds the position at which each piece runs each of the launch's threads.
//!
//! A thread has to run where it stores. Usually the store's [inverse](super::inverse) says which thread that is. A few
//! threads whose cells only the run decides are tried at every position instead, as [points](super::point). A store to a
//! [sink](super::sinks) has no position, so it takes that of an access to a field, its *anchor*.

use super::inverse::Inverse;
use super::point::Point;
use super::sinks::SinkWrite;
use super::{Refusal, Size};
use crate::analysis::{AccessMap, Interval, Layout, Site, Sites};
use crate::flow::{Body, Count, ParamTable, Sketch};
use crate::ir::{Block, Builtin, Cursor, Emit, Kernel};
use crate::passes::simplify::simplify;

const MAX_PIECES: usize = 40;

/// Which thread runs at a position.
#[derive(Clone, PartialEq)]
enum Finder {
    Inverse(Inverse),
    Point(Point),
}

/// The finder of a piece, with the numbers of its stores among the sites.
type Group = (Finder, Vec<usize>);

/// A launch, with what the analyses found of each of its accesses.
pub(super) struct Launch<'a> {
    pub body: &'a Body,
    pub sites: &'a Sites,
    pub maps: &'a [Option<AccessMap>],
    pub layouts: &'a [Option<Layout>],
    pub size: Size,
}

impl Launch<'_> {
    /// A kernel on the grid for each piece, and the writes to sinks.
    pub fn pieces(&self, params: &ParamTable) -> Result<(Vec<Sketch>, Vec<SinkWrite>), Refusal> {
        let (mut groups, mut sinks) = (Vec::<Group>::new(), Vec::new());
        let sites = self.body.kernel.accesses().into_iter().zip(&self.sites.sites).enumerate();
        for (number, (statement, site)) in sites.filter(|(_, (_, site))| site.writes) {
            let Some(binding) = self.body.binding(site) else { continue };
            let finders = match self.layouts[binding] {
                Some(_) => self.of_store(site).ok_or(Refusal::Scatter(binding, site.span))?,
                None => self.of_sink(number).ok_or(Refusal::OffGrid(binding))?,
            };
            if self.layouts[binding].is_none() {
                let inverse = |finder: &Finder| if let Finder::Inverse(it) = finder { Some(*it) } else { None };
                sinks.push(SinkWrite::new(binding, statement, site, self.sites, finders.iter().map(inverse).collect()));
            }
            finders.into_iter().for_each(|finder| self.add_to_group(number, finder, &mut groups));
            (groups.len() <= MAX_PIECES).then_some(()).ok_or(Refusal::TooManyPieces)?;
        }
        if groups.len() > 1 {
            self.require_no_read_back()?;
        }
        Ok((groups.iter().map(|(finder, stores)| self.on_grid(finder, stores, params)).collect(), sinks))
    }

    pub fn layout(&self, site: &Site) -> Option<Layout> {
        self.layouts[self.body.binding(site)?]
    }

    /// The ids of the threads that may perform an access.
    pub fn threads(&self, site: &Site) -> [Interval; 3] {
        [0, 1, 2].map(|axis| self.sites.id_range(site, Builtin::GlobalId(axis)))
    }

    fn add_to_group(&self, store: usize, finder: Finder, groups: &mut Vec<Group>) {
        // A store must not move ahead of one that it overwrites.
        let is_overwritten = |&other: &usize| other != store && self.may_meet(other, store);
        let from = groups.iter().rposition(|(_, stores)| stores.iter().any(is_overwritten)).unwrap_or(0);
        match groups[from..].iter_mut().find(|(known, _)| *known == finder) {
            Some((_, stores)) => stores.push(store),
            None => groups.push((finder, vec![store])),
        }
    }

    fn of_store(&self, store: &Site) -> Option<Vec<Finder>> {
        self.inverses(store).or_else(|| self.points(store, store))
    }

    /// The finders of a write to a sink. Its anchor is a store by the same threads,
    /// so that the two share their work, or else the latest access before it.
    fn of_sink(&self, number: usize) -> Option<Vec<Finder>> {
        let (sites, sink) = (&self.sites.sites, &self.sites.sites[number]);
        let is_single = self.threads(sink).iter().all(|ids| ids.count() == 1);
        let stores = sites.iter().filter(|site| site.writes && !is_single && self.threads(site) == self.threads(sink));
        stores.chain(sites[..number].iter().rev()).find_map(|anchor| {
            // Every thread that stores to the sink needs a position, also one that skips the anchor.
            let (layout, widened) = (self.layout(anchor)?, Site { ranges: sink.ranges.clone(), ..anchor.clone() });
            let is_inside = widened.evaluate(&widened.index).is_within(Interval::new(0, layout.cells() - 1));
            is_inside.then(|| self.inverses(&widened)).flatten().or_else(|| self.points(anchor, sink))
        })
    }

    fn inverses(&self, site: &Site) -> Option<Vec<Finder>> {
        let alike = self.sites.sites.iter().filter(|other| other.writes && other.access.memory == site.access.memory);
        let like = alike.max_by_key(|other| other.index.terms().len()).unwrap_or(site);
        let inverses = Inverse::of(site, like, self.sites, &self.layout(site)?, self.size)?;
        Some(inverses.into_iter().map(Finder::Inverse).collect())
    }

    fn points(&self, anchor: &Site, store: &Site) -> Option<Vec<Finder>> {
        Some(Point::of(anchor, self.threads(store), self.layout(anchor)?)?.into_iter().map(Finder::Point).collect())
    }

    /// Whether one thread may touch one cell through two sites.
    fn may_meet(&self, a: usize, b: usize) -> bool {
        let is_one_memory = self.sites.sites[a].access.memory == self.sites.sites[b].access.memory;
        let (Some(a), Some(b)) = (&self.maps[a], &self.maps[b]) else { return is_one_memory };
        let mut pairs = a.reaches.iter().flat_map(|a| b.reaches.iter().map(move |b| (a, b)));
        is_one_memory
            && pairs.any(|(a, b)| {
                a.cells.meets(b.cells)
                    && a.threads.meets(b.threads)
                    && a.channels.iter().any(|own| b.channels.contains(own))
            })
    }

    fn require_no_read_back(&self) -> Result<(), Refusal> {
        let sites = &self.sites.sites;
        for (number, (site, map)) in sites.iter().zip(self.maps).enumerate() {
            let Some(load) = map.as_ref().filter(|map| map.loads) else { continue };
            let mut earlier = 0..if site.loops.is_empty() { number } else { sites.len() };
            if earlier.any(|other| sites[other].writes && self.may_meet(other, number)) {
                return Err(Refusal::ReadsOwnStores(load.binding, site.span));
            }
        }
        Ok(())
    }

    /// A kernel on the grid, which runs the thread that a finder gives, with only some of its stores to buffers.
    fn on_grid(&self, finder: &Finder, stores: &[usize], params: &ParamTable) -> Sketch {
        let (grid, lengths) = (self.size.map(Count::Fixed), self.body.lengths.clone());
        let mut sketch = Sketch { kernel: Kernel::new(None), grid, lengths };
        sketch.kernel.rebuild(|cursor, _| {
            let (body, sites) = self.with_only(stores, cursor);
            match finder {
                Finder::Inverse(inverse) => {
                    let threads = self.body.fixed_grid().unwrap_or([1; 3]);
                    inverse.emit(cursor, threads, |cursor, ids| cursor.with_global_id(body, ids));
                }
                Finder::Point(point) => point.emit(cursor, body, &sites, self),
            }
        });
        simplify(&mut sketch, params);
        sketch
    }

    /// A copy of the launch's statements without its other stores to buffers, and the sites that are left.
    fn with_only(&self, stores: &[usize], cursor: &mut Cursor<'_>) -> (Block, Vec<&Site>) {
        let body = cursor.import(&self.body.kernel, Kernel::binding_memory);
        let (mut sites, mut kept) = (self.sites.sites.iter().enumerate(), Vec::new());
        let (body, ()) = cursor.nested(|cursor| {
            cursor.rewrite(body, &mut |cursor, kind| match kind.access().and_then(|_| sites.next()) {
                Some((number, site))
                    if site.writes && self.body.binding(site).is_some() && !stores.contains(&number) => {}
                site => {
                    kept.extend(site.map(|(_, site)| site));
                    cursor.push(kind);
                }
            });
        });
        (body, kept)
    }
}
