//! Walks a kernel, and maps the threads of each access to the cells of its array.

use super::cases::{Case, Splitter};
use super::{Bounds, Layout};
use crate::analysis::interval::WRAP;
use crate::analysis::{Form, Interval, Site, Sites};
use crate::ir::{Builtin, Kernel, Op, Stmt, StmtKind, Value};

/// A condition that would split the threads into more cases than this is ignored.
const MAX_CASES: usize = 32;

/// One statement's access to an array.
#[derive(Clone, Debug)]
pub struct AccessMap {
    pub binding: usize,
    pub loads: bool,
    pub stores: bool,
    /// Whenever a thread performs the access, one of these describes it.
    pub reaches: Vec<Reach>,
}

/// What an access does in a box of threads.
#[derive(Clone, Debug)]
pub struct Reach {
    pub threads: Bounds,
    pub channels: Vec<u32>,
    /// The positions of the elements that they may touch.
    pub cells: Bounds,
    /// The position of that element, less the thread's id.
    pub offsets: Bounds,
    /// Whether it is sure to touch every one of those elements, in its one channel.
    pub is_dense: bool,
}

impl AccessMap {
    /// That of a load which reads each element's first channel from its own position.
    pub fn load_of_all(binding: usize, layout: &Layout) -> AccessMap {
        let (all, offsets) = (layout.bounds(), Bounds::by_axis(|_| Interval::point(0)));
        let reach = Reach { threads: all, channels: vec![0], cells: all, offsets, is_dense: false };
        AccessMap { binding, loads: true, stores: false, reaches: vec![reach] }
    }
}

/// One map for each of the kernel's sites that goes to a binding with a layout.
pub fn access_maps(kernel: &Kernel, sites: &Sites, layouts: &[Option<Layout>]) -> Vec<Option<AccessMap>> {
    spaced_access_maps(kernel, sites, layouts, [1; 3])
}

/// The same for threads that stand `spacing` positions apart, so that offsets count from `spacing * id`.
pub fn spaced_access_maps(
    kernel: &Kernel,
    sites: &Sites,
    layouts: &[Option<Layout>],
    spacing: [u32; 3],
) -> Vec<Option<AccessMap>> {
    let ids = [0, 1, 2].map(|axis| sites.id(Builtin::GlobalId(axis)));
    let mut walker =
        Walker { kernel, sites, layouts, spacing, splitter: Splitter::new(&sites.facts, ids), maps: Vec::new() };
    let is_exact = kernel.workgroup.is_none() && sites.domain.grid.iter().all(|extent| *extent > Some(0));
    walker.block(&kernel.body, &[Case { ranges: Vec::new(), relations: Vec::new(), is_exact }], is_exact);
    walker.maps
}

struct Walker<'a> {
    kernel: &'a Kernel,
    sites: &'a Sites,
    layouts: &'a [Option<Layout>],
    spacing: [u32; 3],
    splitter: Splitter<'a>,
    maps: Vec<Option<AccessMap>>,
}

/// An index that is being split, from its innermost dimension outwards.
struct Split {
    case: Case,
    /// The coordinates that have been taken off, each with its range, and with its form if it is affine.
    coordinates: Vec<(Option<Form>, Interval)>,
    /// The index in the remaining dimensions is `rest` plus some number in `carry`.
    rest: Form,
    carry: Interval,
}

impl Walker<'_> {
    /// `cases` have the threads that run the block.
    fn block(&mut self, block: &[Stmt], cases: &[Case], is_fixed: bool) {
        for stmt in block {
            match &stmt.kind {
                kind if kind.access().is_some() => {
                    let map = self.map(&self.sites.sites[self.maps.len()], cases, is_fixed);
                    self.maps.push(map);
                }
                StmtKind::If(branch) => {
                    for (side, truth) in [(&branch.then, true), (&branch.otherwise, false)] {
                        let cases =
                            if side.is_empty() { Vec::new() } else { self.under(cases, branch.condition, truth) };
                        self.block(side, &cases, is_fixed);
                    }
                    let selects =
                        branch.merges.iter().map(|it| (it.result, Op::Select(branch.condition, it.then, it.otherwise)));
                    self.splitter.merges.extend(selects);
                }
                StmtKind::Loop(repeat) => {
                    let cases: Vec<Case> = cases.iter().cloned().map(Case::inexact).collect();
                    self.block(&repeat.test, &cases, false);
                    self.block(&repeat.body, &cases, false);
                }
                _ => {}
            }
        }
    }

    fn under(&mut self, cases: &[Case], condition: Value, truth: bool) -> Vec<Case> {
        self.splitter.refuel();
        let split: Vec<Case> =
            cases.iter().flat_map(|case| self.splitter.suppose(case.clone(), condition, truth)).collect();
        if split.len() > MAX_CASES { cases.iter().cloned().map(Case::inexact).collect() } else { split }
    }

    fn map(&mut self, site: &Site, cases: &[Case], is_fixed: bool) -> Option<AccessMap> {
        let binding = self.kernel.binding_of(site.access.memory)?;
        let layout = self.layouts[binding]?;
        let cases = match site.access.guard {
            // This also holds for a cell that both sides of a branch store to.
            _ if is_fixed && site.opaque_conditions == 0 => {
                let ranges: Vec<_> = self.splitter.ids.iter().flatten().map(|&id| (id, site.range(id))).collect();
                let runs = ranges.iter().all(|(_, range)| !range.is_empty());
                runs.then_some(Case { ranges, relations: Vec::new(), is_exact: true }).into_iter().collect()
            }
            Some(guard) => self.under(cases, guard, true),
            None => cases.to_vec(),
        };
        self.splitter.refuel();
        let mut reaches = Vec::new();
        for case in cases {
            for (case, index) in self.splitter.resolve(case, site.access.index) {
                // The coordinates of a coarser field are quotients, so there those stay.
                let index = if layout.scale == 1 { self.splitter.undivided(&case, &index).wrapped() } else { index };
                // The form equals the index modulo 2^32, and no other number in this range does that for a valid index.
                let unambiguous = Interval::new(i128::from(layout.cells()) - WRAP, WRAP - 1);
                let is_known = site.access.ty.size() == layout.cell.size()
                    && self.splitter.evaluate(&case, &index).is_within(unambiguous);
                let start = match is_known {
                    true => self.splitter.assume_within(case, &index, 0, layout.cells()).map(|case| (case, index, 0)),
                    false => Some((case, Form::default(), layout.cells() - 1)),
                };
                let Some((case, rest, most)) = start else { continue };
                let mut splits = vec![Split { case, coordinates: Vec::new(), rest, carry: Interval::new(0, most) }];
                for extent in layout.dimensions() {
                    splits = splits.into_iter().flat_map(|split| self.take_dimension(split, extent)).collect();
                }
                // An index with anything left over is outside the array.
                splits.retain(|split| {
                    Interval::point(0).is_within(self.splitter.evaluate(&split.case, &split.rest) + split.carry)
                });
                reaches.extend(splits.iter().map(|split| self.reach(split, &layout)));
            }
        }
        Some(AccessMap { binding, loads: site.reads, stores: site.writes, reaches })
    }

    /// Takes the coordinate `rest % extent` off an index. Where `x - 1` may borrow from the next dimension, that is a
    /// case of its own.
    fn take_dimension(&self, Split { case, coordinates, rest, carry }: Split, extent: i64) -> Vec<Split> {
        let (high, low) = rest.split(extent);
        let with = |coordinate| coordinates.iter().cloned().chain([coordinate]).collect();
        let known = carry.as_point().map(|carry| low.clone().offset(carry as i64));
        if let Some(low) = known.clone().filter(|low| extent == 1 || low.as_constant().is_some()) {
            let (quotient, remainder) = (low.constant.div_euclid(extent), low.constant.rem_euclid(extent));
            let coordinates = with((Some(Form::constant(remainder)), Interval::point(remainder)));
            return vec![Split { case, coordinates, rest: high.offset(quotient), carry: Interval::point(0) }];
        }
        if let Some((low, windows)) =
            known.and_then(|low| Some((low.clone(), self.splitter.windows(&case, &low, extent)?)))
        {
            let split = |(case, quotient): (Case, i64)| {
                let coordinate = low.clone().offset(-quotient * extent);
                let range = self.splitter.evaluate(&case, &coordinate).intersect(Interval::new(0, extent - 1));
                let coordinates = with((Some(coordinate), range));
                Split { case, coordinates, rest: high.clone().offset(quotient), carry: Interval::point(0) }
            };
            return windows.into_iter().map(split).collect();
        }
        let range = self.splitter.evaluate(&case, &low) + carry;
        let carry = Interval::new(range.lo.div_euclid(extent.into()), range.hi.div_euclid(extent.into()));
        let range = match carry.as_point() {
            Some(quotient) => range - Interval::point(quotient * i128::from(extent)),
            None => Interval::new(0, extent - 1),
        };
        vec![Split { coordinates: with((None, range)), case, rest: high, carry }]
    }

    fn reach(&self, Split { case, coordinates, .. }: &Split, layout: &Layout) -> Reach {
        let (splitter, ids) = (&self.splitter, self.splitter.ids);
        // A later dimension may have narrowed the case.
        let ranges: Vec<Interval> = (coordinates.iter())
            .map(|(form, range)| form.as_ref().map_or(*range, |form| range.intersect(splitter.evaluate(case, form))))
            .collect();
        let threads = Bounds::by_axis(|axis| {
            let all = self.sites.domain.range(Builtin::GlobalId(axis as u8));
            ids[axis].map_or(all, |id| splitter.range(case, id).intersect(all))
        });
        let cells = Bounds::by_axis(|axis| layout.positions(axis, ranges[axis + 1]));
        let offsets = Bounds::by_axis(|axis| {
            let widest = cells.0[axis] - threads.0[axis] * Interval::point(self.spacing[axis]);
            let Some((coordinate, id)) = coordinates[axis + 1].0.as_ref().zip(ids[axis]) else { return widest };
            let offset = Form::term(id, -i64::from(self.spacing[axis]))
                .plus(layout.scale.into(), coordinate)
                .offset(layout.origin[axis].into());
            widest.intersect(splitter.evaluate(case, &splitter.undivided(case, &offset)))
        });
        let [within, planes] = [ranges[0], ranges[4]].map(|range| range.lo as u32..(range.hi + 1).max(0) as u32);
        let channels: Vec<u32> =
            planes.flat_map(|plane| within.clone().map(move |cell| layout.channel(plane, cell))).collect();

        // The box is filled if each coordinate is a constant, or steps by one with an id that no other uses.
        let mut unused = ids;
        let is_filled = coordinates.iter().all(|(form, _)| match form.as_ref().map(Form::terms) {
            Some([]) => true,
            Some(&[(term, 1 | -1)]) => {
                unused.iter_mut().find(|id| id.is_some() && **id == term.as_atom()).map(Option::take).is_some()
            }
            _ => false,
        });
        let is_dense = case.is_exact && is_filled && channels.len() == 1;
        Reach { threads, channels, cells, offsets, is_dense }
    }
}
