//! Barriers that some threads of a workgroup miss.

use super::findings::{Fault, Findings};
use super::moment::Group;
use crate::diagnostic::Span;

/// The first barrier that each lane has missed. It is empty while none has.
#[derive(Default)]
pub(super) struct Missed(Vec<Option<Span>>);

impl Missed {
    pub fn barrier(&mut self, group: Group, span: Span, running: &[usize]) {
        let lanes = group.shape.lanes();
        if running.len() < lanes {
            self.0.resize(lanes, None);
            for lane in (0..lanes).filter(|lane| running.binary_search(lane).is_err()) {
                self.0[lane].get_or_insert(span);
            }
        }
    }

    pub fn statement(&mut self, group: Group, span: Span, running: &[usize], findings: &mut Findings<'_>) {
        if !self.0.is_empty() {
            running.iter().for_each(|&lane| self.settle(group, lane, Some(span), findings));
        }
    }

    pub fn end_workgroup(&mut self, group: Group, findings: &mut Findings<'_>) {
        (0..self.0.len()).for_each(|lane| self.settle(group, lane, None, findings));
        self.0.clear();
    }

    /// `next` is what the lane goes on to do, unless it has ended.
    fn settle(&mut self, group: Group, lane: usize, next: Option<Span>, findings: &mut Findings<'_>) {
        let Some(barrier) = self.0[lane].take() else { return };
        let (fault, action) = match next {
            Some(_) => (Fault::DivergentBarrier, "misses it"),
            None => (Fault::SkippedBarrier, "has returned, and counts as arrived"),
        };
        findings.add(fault, [barrier; 2], |finding| {
            finding.message = format!("not all threads of a workgroup of `{}` reach this barrier", finding.node);
            finding.places.push(group.place(barrier, lane, action));
            finding.places.extend(next.map(|next| group.place(next, lane, "goes on")));
        });
    }
}
