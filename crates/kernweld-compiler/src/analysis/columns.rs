//! Ownership within a row, for an access whose row only the run decides.
//!
//! ```text
//! a[N * t + i] = x[i]            thread i touches column i of some row
//! y[i] = a[N * s + i]            and so does thread i here
//! ```
//!
//! Over the whole buffer, thread `i` may touch any byte, so it has no useful [`Owner`]. But two accesses that meet in a byte
//! meet in its column, whatever `t` and `s` are. So it is enough to compare their owners modulo the row's length.
//! The same goes for threads that each walk down a column, with `t` a loop's counter.

use std::sync::Arc;

use super::{Form, Interval, Numbering, Owner, Site, Sites, Use, bytes_of};
use crate::graph::gcd;
use crate::ir::{Op, Type, Value};

/// How many operations deep a row's number is followed.
const DEPTH: u32 = 4;

/// The owners of an access, with offsets that count from the start of its row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Columns {
    /// Rows start at the multiples of so many bytes.
    row_bytes: u64,
    /// For threads, and for workgroups.
    owners: [Option<Owner>; 2],
}

impl Sites {
    pub(super) fn columns(&self, site: &Site, numbering: Option<&Numbering>) -> Option<Arc<Columns>> {
        let (mut column, mut pitch) = (site.index.clone(), 0);
        let is_id = |atom| matches!(self.facts.op(atom), Some(Op::Builtin(_)));
        let of_ids = site.index.terms().iter().filter(|(product, _)| product.factors().any(is_id));
        let width =
            of_ids.map(|&(product, coefficient)| site.evaluate(&Form::term(product, coefficient)).count()).max();
        for &(product, coefficient) in site.index.terms() {
            // A loop that steps over all the threads' cells walks down a column.
            let is_counter = product.as_atom().is_some_and(|atom| self.facts.op(atom).is_none());
            let walks_down = is_counter && width.is_some_and(|width| width <= coefficient.unsigned_abs().into());
            if walks_down || product.factors().all(|atom| self.picks_row(atom, DEPTH)) {
                column = column.plus(-1, &Form::term(product, coefficient));
                pitch = gcd(pitch, coefficient.unsigned_abs().into());
            }
        }
        // An index that wraps would land in another column.
        (pitch > 1 && site.evaluate(&site.index).is_within(Interval::of(Type::U32))).then_some(())?;
        let first = site.evaluate(&column).lo.div_euclid(pitch as i128) * pitch as i128;
        let index = column.offset(-i64::try_from(first).ok()?);
        let cells = Some(site.evaluate(&index)).filter(|cells| cells.hi < pitch as i128)?;
        let (within, bytes) = (Site { index, cells, ..site.clone() }, bytes_of(cells, site.access.ty));
        let owners = [self.owner(&within, numbering, &bytes), self.group_owner(&within, &bytes)];
        Some(Arc::new(Columns { row_bytes: pitch as u64 * site.access.ty.size(), owners }))
    }

    /// Whether an atom of an index may be the number of a row. The proof holds for any value, so this only has to leave
    /// out those that follow a thread's id or a loop's counter, which belong to the column.
    fn picks_row(&self, atom: Value, depth: u32) -> bool {
        match self.facts.op(atom) {
            None | Some(Op::Builtin(_)) => false,
            Some(Op::Load(access)) => self.picks_row(access.index, depth),
            Some(op) => {
                let mut all = true;
                op.for_each_operand(|operand| all = all && (depth == 0 || self.picks_row(operand, depth - 1)));
                all
            }
        }
    }
}

impl Use {
    /// Whether a column that both touch belongs to the same thread in both, or with `of_workgroups` to the same workgroup.
    pub(super) fn agrees_by_columns(&self, other: &Use, of_workgroups: bool) -> bool {
        let Some(Columns { row_bytes, .. }) = self.columns.as_deref().or(other.columns.as_deref()) else {
            return false;
        };
        let [a, b] = [self, other].map(|found| found.owner_in_row(*row_bytes, usize::from(of_workgroups)));
        a.zip(b).is_some_and(|(a, b)| a.agrees_with(&b))
    }

    /// An access that has no [`Columns`] still has an owner there, if it keeps to one row.
    fn owner_in_row(&self, row_bytes: u64, which: usize) -> Option<Owner> {
        if let Some(columns) = self.columns.as_ref().filter(|columns| columns.row_bytes == row_bytes) {
            return columns.owners[which].clone();
        }
        let row = self.bytes.start / row_bytes * row_bytes;
        let Owner { stride, offsets } =
            [&self.owner, &self.group_owner][which].as_ref().filter(|_| self.bytes.end <= row + row_bytes)?;
        Some(Owner { stride: *stride, offsets: offsets.start - row as i64..offsets.end - row as i64 })
    }
}
