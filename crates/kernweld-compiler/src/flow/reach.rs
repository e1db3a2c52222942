//! How far into its buffers a launch goes, with the params of one run.
//!
//! A plan holds for all params, so its footprints take a launch whose length is a param to fill its buffers. Before a run
//! the params are numbers, and the same analysis gives the bytes that are live.

use std::sync::{Arc, Mutex, PoisonError};

use super::{Body, Count, ParamTable, Sketch, Slot};
use crate::analysis::bytes_of;
use crate::ir::{Op, StmtKind, steering_values, walk, walk_mut};
use crate::{Arena, Id};

#[derive(Debug)]
pub struct Reach {
    body: Arc<Body>,
    /// The params that its grid and its addresses depend on.
    inputs: Vec<Slot>,
    /// Their last values, and what those gave.
    last: Mutex<Option<(Vec<u64>, Ends)>>,
}

/// For each binding, the end of the bytes that are read and of those that are written.
type Ends = Vec<[u64; 2]>;

/// The end of the bytes of one buffer that matter to a run.
#[derive(Clone, Debug, Default)]
pub struct LiveEnd {
    /// Whatever the params are.
    pub least: u64,
    /// Launches, each with its binding of the buffer, and whether its stores count or else its loads.
    pub uses: Vec<(Arc<Reach>, usize, bool)>,
}

impl Reach {
    pub fn of(body: &Arc<Body>, params: &ParamTable) -> Reach {
        let mut inputs: Vec<Slot> = body
            .grid
            .iter()
            .filter_map(|extent| if let Count::Param(slot) = *extent { Some(slot) } else { None })
            .collect();
        let steers = steering_values(&body.kernel, |_| true);
        walk(&body.kernel.body, &mut |stmt| match stmt.kind {
            StmtKind::Let(value, Op::Param(slot)) if steers[value] && !body.kernel.types[value].is_float() => {
                inputs.push(Slot::new(slot as usize));
            }
            _ => {}
        });
        inputs.retain(|&slot| params.counter_name(slot).is_none());
        Reach { body: Arc::clone(body), inputs, last: Mutex::default() }
    }

    pub fn follows_params(&self) -> bool {
        !self.inputs.is_empty()
    }

    fn end(&self, binding: usize, writes: bool, bits: &Arena<Slot, u64>) -> u64 {
        let values = || self.inputs.iter().map(|&slot| bits[slot]);
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(known, _)| !known.iter().copied().eq(values()));
        last.get_or_insert_with(|| (values().collect(), self.ends(bits))).1[binding][usize::from(writes)]
    }

    fn ends(&self, bits: &Arena<Slot, u64>) -> Ends {
        let known = |slot: Slot| self.inputs.contains(&slot).then(|| bits[slot]);
        let mut sketch = Sketch::clone(&self.body);
        for extent in &mut sketch.grid {
            if let Count::Param(slot) = *extent {
                *extent = known(slot).map_or(*extent, |count| Count::Fixed(count as u32));
            }
        }
        let mut ends = vec![[0; 2]; sketch.lengths.len()];
        if sketch.grid.contains(&Count::Fixed(0)) {
            return ends;
        }
        walk_mut(&mut sketch.kernel.body, &mut |stmt| {
            if let StmtKind::Let(_, op) = &mut stmt.kind
                && let Op::Param(slot) = *op
            {
                *op = known(Slot::new(slot as usize)).map_or(*op, Op::Const);
            }
        });
        for site in sketch.sites().sites.iter().filter(|site| !site.cells.is_empty()) {
            let Some(binding) = sketch.binding(site) else { continue };
            let end = bytes_of(site.cells, site.access.ty).end.min(sketch.lengths[binding]);
            for (known, counts) in ends[binding].iter_mut().zip([site.reads, site.writes]) {
                *known = if counts { end.max(*known) } else { *known };
            }
        }
        ends
    }
}

impl LiveEnd {
    pub(super) fn value(&self, bits: &Arena<Slot, u64>) -> u64 {
        self.uses.iter().map(|(reach, binding, writes)| reach.end(*binding, *writes, bits)).fold(self.least, u64::max)
    }
}
