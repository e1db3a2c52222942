//! Loads at fixed distances from each other, as those of a stencil or of a struct's fields are.
//!
//! Indices wrap, so the C compiler cannot tell that two of them are neighbours. A [run](super::runs) ends before any
//! does. Within it the neighbours share one address, and the fields of a record share their vectors.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::memory::MAX_SHUFFLED_STRIDE;
use super::records::Records;
use super::runs::away_from_edges;
use super::shape::{Level, Shape, Shapes};
use crate::analysis::{Domain, Form, Site, Sites};
use crate::ir::{Access, Op, Stmt, StmtKind, Value};

/// The most cells between two neighbours. Their indices then wrap differently only at the very end of the largest
/// buffer.
const MAX_DISTANCE: i64 = 1 << 24;

pub(super) const MAX_STRIDE: u32 = 1 << 20;

/// The form that each index has within a run.
pub(super) type Forms = FxHashMap<Value, Form>;

/// Loads that run together, with the same stride.
pub(super) struct Neighbourhood {
    /// The first of them. Offsets count from its index.
    pub anchor: Access,
    pub stride: u32,
    pub offsets: BTreeSet<i64>,
}

/// A cell of the record that each thread loads from. Its first and last cells are loaded, so all are in bounds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Field {
    pub stride: u32,
    pub cell: u32,
    pub last: u32,
}

#[derive(Clone, Copy)]
pub(super) struct FieldAddress {
    pub anchor: Value,
    /// The cells from the anchor to the record.
    pub offset: i64,
    pub field: Field,
}

/// The maps are keyed by the result of a load.
#[derive(Default)]
pub(super) struct Neighbours {
    pub anchors: FxHashMap<Value, Neighbourhood>,
    pub places: FxHashMap<Value, FieldAddress>,
    pub records: Records,
    /// Whether a vector loads cells that the one before it stores to, as in a red-black sweep.
    pub loads_behind_stores: bool,
}

impl Neighbours {
    pub fn in_run(shapes: &Shapes<'_>, lanes: u32) -> Neighbours {
        let kernel = shapes.facts.kernel;
        let sites = Sites::new(&away_from_edges(shapes), Domain { workgroup: None, grid: [None; 3] }).sites;
        let is_just_behind = |store: &Site, load: &Site| {
            (load.access.memory, load.index.terms()) == (store.access.memory, store.index.terms())
                && (1..lanes.into()).contains(&(store.index.constant - load.index.constant))
        };
        let mut stores =
            sites.iter().filter(|site| site.writes && matches!(shapes[site.access.index], Shape::Linear(_)));
        let loads_behind_stores =
            stores.any(|store| sites.iter().any(|load| load.reads && is_just_behind(store, load)));
        let forms = sites.into_iter().map(|site| (site.access.index, site.index)).collect();
        let mut neighbours = Neighbours { loads_behind_stores, ..Neighbours::default() };
        neighbours.search(&kernel.body, shapes, &forms);
        neighbours.records.search(&kernel.body, shapes, &forms, lanes);
        neighbours
    }

    /// Looks in the blocks that all of a run's threads take, or none.
    fn search(&mut self, block: &[Stmt], shapes: &Shapes<'_>, forms: &Forms) {
        // What follows a loop may never run.
        for stretch in block.split(|stmt| matches!(stmt.kind, StmtKind::Loop(_))) {
            let mut groups = FxHashMap::<_, Vec<(Value, Access, i64)>>::default();
            for stmt in stretch {
                match stmt.kind {
                    StmtKind::If(ref branch) if shapes.is_settled(branch.condition) => {
                        stmt.kind.blocks().for_each(|inner| self.search(inner, shapes, forms));
                    }
                    StmtKind::Let(result, Op::Load(access))
                        if let Some(stride @ ..=MAX_SHUFFLED_STRIDE) = stream_stride(shapes, access) =>
                    {
                        let form = &forms[&access.index];
                        let key = (stride, access.memory, access.ty, access.guard, form.terms(), region(form));
                        groups.entry(key).or_default().push((result, access, form.constant));
                    }
                    _ => {}
                }
            }
            for ((stride, ..), loads) in
                groups.into_iter().filter(|((stride, ..), loads)| *stride > 1 || loads.len() > 1)
            {
                self.add(stride, &loads);
            }
        }
    }

    /// Each load comes with the constant term of its index.
    fn add(&mut self, stride: u32, loads: &[(Value, Access, i64)]) {
        let (first, anchor, origin) = loads[0];
        let offsets: BTreeSet<i64> = loads.iter().map(|(.., constant)| constant - origin).collect();
        let (mut places, mut rest) = (FxHashMap::default(), offsets.iter().copied().peekable());
        while let Some(&offset) = rest.peek() {
            let record: Vec<i64> =
                std::iter::from_fn(|| rest.next_if(|&next| next < offset + i64::from(stride))).collect();
            let last = (record[record.len() - 1] - offset) as u32;
            for member in record {
                let field = Field { stride, cell: (member - offset) as u32, last };
                places.insert(member, FieldAddress { anchor: anchor.index, offset, field });
            }
        }
        self.places.extend(loads.iter().map(|&(result, _, constant)| (result, places[&(constant - origin)])));
        self.anchors.insert(first, Neighbourhood { anchor, stride, offsets });
    }
}

/// Indices with the same terms and the same region are near enough to be neighbours.
pub(super) fn region(form: &Form) -> i64 {
    (form.constant + MAX_DISTANCE / 2).div_euclid(MAX_DISTANCE)
}

/// The stride of an access that a whole run makes to a buffer, if whole vectors can serve it.
pub(super) fn stream_stride(shapes: &Shapes<'_>, access: Access) -> Option<u32> {
    let Shape::Linear(stride @ ..=MAX_STRIDE) = shapes[access.index] else { return None };
    let is_stream = shapes.levels[access.index] == Level::Run
        && shapes.facts.is_buffer(access.memory)
        && access.guard.is_none_or(|guard| shapes.is_settled(guard))
        && (stride == 1 || access.ty.size() == 4);
    is_stream.then_some(stride)
}
