//! Loop fission for a boundary kernel that works in several places.
//!
//! A stage of a band is at one row at a time. A kernel that sets both the floor and the lid, or a source that has fused
//! with a receiver, therefore becomes a stage for each place:
//!
//! ```text
//! p[x] = p[w + x]                  =>    stage at row 0:        p[x] = p[w + x]
//! p[(h - 1) * w + x] = 0                 stage at row h - 1:    p[(h - 1) * w + x] = 0
//! ```
//!
//! No piece touches the bytes that another stores to, so their order does not matter.

use std::sync::Arc;

use crate::flow::{Body, ParamTable, Sketch};
use crate::ir::{Emit, StmtKind, any_stmt, walk};
use crate::passes::simplify::simplify;

/// Each store is analyzed apart, so a larger kernel stays whole.
const MAX_STORES: usize = 24;
const MAX_SIZE: usize = 400;

/// Bodies that together do the work of one, through the same bindings.
pub fn pieces(body: &Arc<Body>, params: &ParamTable) -> Vec<Arc<Body>> {
    let mut stores = 0;
    walk(&body.kernel.body, &mut |stmt| stores += usize::from(matches!(stmt.kind, StmtKind::Store(..))));
    let is_simple = body.kernel.workgroup.is_none()
        && body.kernel.private_bytes() == 0
        && !any_stmt(&body.kernel.body, &StmtKind::is_atomic);
    if !(is_simple && (2..=MAX_STORES).contains(&stores) && body.size <= MAX_SIZE) {
        return vec![Arc::clone(body)];
    }
    let alone: Vec<Body> = (0..stores).map(|store| with_stores(body, &[store], params)).collect();
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for store in 0..stores {
        let joins = |group: &mut Vec<usize>| group.iter().any(|&other| belong_together(&alone[store], &alone[other]));
        let group = groups.extract_if(.., joins).flatten().chain([store]).collect();
        groups.push(group);
    }
    match groups.len() {
        1 => vec![Arc::clone(body)],
        _ => groups.iter().map(|group| Arc::new(with_stores(body, group, params))).collect(),
    }
}

/// Whether their order matters, or they store to the same place of different fields.
fn belong_together(a: &Body, b: &Body) -> bool {
    let stored = |body: &Body| {
        let mut uses = body.footprints.iter().flat_map(|footprint| &footprint.uses);
        uses.find(|found| found.writes).map(|found| found.bytes.clone())
    };
    let mut pairs = a.footprints.iter().zip(&b.footprints);
    stored(a) == stored(b) || pairs.any(|(a, b)| a.uses.iter().any(|a| b.uses.iter().any(|b| a.conflicts_with(b))))
}

/// The body with only some of its stores, by their numbers.
fn with_stores(body: &Body, kept: &[usize], params: &ParamTable) -> Body {
    let (mut sketch, mut numbers) = (Sketch::clone(body), 0..);
    sketch.kernel.rewrite(|cursor, kind| {
        if !matches!(kind, StmtKind::Store(..)) || numbers.next().is_some_and(|number| kept.contains(&number)) {
            cursor.push(kind);
        }
    });
    simplify(&mut sketch, params);
    sketch.analyze()
}
