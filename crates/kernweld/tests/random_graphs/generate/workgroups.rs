//! Launches whose threads work together, and what follows a reduction.

use super::Generator;
use super::kernel::{Kernel, Layout};
use super::spellings::{REPEATING_VISITS, ROW_VISITS, SKIPPING_VISITS, VISITS, Visit, fill_in};
use crate::case::Node;

impl Generator<'_> {
    pub(super) fn reduction_and_tail(&mut self) -> Vec<Node> {
        let (size, by_rows) = (self.dice.pick(&[4, 16, 16, 64]), self.dice.percent(35));
        let mut nodes = Vec::new();
        if self.dice.percent(50) {
            let target = self.target();
            nodes.push(self.elementwise(target));
        }
        nodes.push(if by_rows {
            self.reduction(size, ROW_VISITS, "n", "h")
        } else {
            self.reduction(size, VISITS, "n", "8")
        });
        if by_rows && self.dice.percent(40) {
            nodes.push(self.reduction(size, ROW_VISITS, "n", "h"));
        } else if !by_rows && self.dice.percent(60) {
            nodes.push(self.reduction(size, &VISITS[2..3], "8", "1"));
            for _ in 0..self.dice.roll(..3) {
                let target = self.target_of(self.element(), "1");
                nodes.push(self.scalar(target));
            }
        }
        if self.dice.percent(50) {
            let target = self.target();
            nodes.push(self.elementwise(target));
        }
        nodes
    }

    /// Leaves a result for each workgroup, and may also store to the elements that it visits.
    pub(super) fn reduction(&mut self, size: u32, visits: &[Visit], count: &str, results: &'static str) -> Node {
        let repeats = self.odd() && self.dice.percent(40);
        let (groups, visit) = self.dice.pick(if repeats {
            REPEATING_VISITS
        } else if self.odd() || self.dice.percent(10) {
            SKIPPING_VISITS
        } else {
            visits
        });
        let target = self.target_of(self.element(), results);
        let updated = (!repeats && self.dice.percent(25)).then(|| self.target()).filter(|&updated| updated != target);
        let mut kernel = Kernel::new(self);
        let output = kernel.claim(target, Layout::Scalar, None);
        let updated = updated.map(|updated| kernel.claim(updated, Layout::Scalar, Some("i")));
        let combine = self.dice.pick(&["A + B", "A + B", "A + B", "max(A, B)"]);
        let combine = |a: &str, b: &str| combine.replace('A', a).replace('B', b);
        let term = kernel.value(self.dice.roll(..2));
        let mut work = format!("sum = {};", combine("sum", &term));
        if let Some(updated) = updated {
            let store = kernel.statement(&updated, "i");
            work = if self.dice.percent(50) { work + &store } else { store + &work };
        }
        kernel.declare(format!("var<workgroup> scratch{size}: array<f32, {size}>;"));
        let (own, other) = (format!("scratch{size}[lane]"), format!("scratch{size}[lane + gap]"));
        let result = kernel.convert(format!("wrap(scratch{size}[0])"), output.element);
        let body = format!(
            "var sum = 0.0; let lane = ids.local.x; {}\n    {own} = sum; workgroupBarrier();\n    \
             for (var gap = {size}u / 2u; gap > 0u; gap /= 2u) {{ if (lane < gap) {{ {own} = {}; }} workgroupBarrier(); }}\n    \
             if (lane == {}u) {{ {}[ids.group.x] = {result}; }}",
            fill_in(&visit.replace("%%", &size.to_string()), &work),
            combine(&own, &other),
            self.dice.pick(&[0, 0, size - 1]),
            output.name,
        );
        let grid = format!("groups = ['{}']", groups.replace("%%", &size.to_string()));
        let finished = kernel.finish(&size.to_string(), &grid, count, body);
        self.launch(finished)
    }

    /// Threads pass their values to others of their workgroup.
    pub(super) fn shared_tile(&mut self, size: u32) -> Node {
        let target = self.target();
        let mut kernel = Kernel::new(self);
        let output = kernel.claim(target, Layout::Scalar, Some("i"));
        kernel.declare(format!("var<workgroup> scratch{size}: array<f32, {size}>;"));
        // A cell that no thread writes has to read as zero, whatever ran before in the same workgroup.
        let shares = if self.odd() { kernel.condition() } else { "i < n".into() };
        let (shared, own) = (kernel.value(1), kernel.value(0));
        let other =
            self.dice.pick(&["%% - 1u - lane", "lane + 1u", "lane ^ 1u", "0"]).replace("%%", &format!("{size}u"));
        let value = kernel.convert(format!("wrap(scratch{size}[{other}] - {own})"), output.element);
        let work = format!(
            "if ({shares}) {{ scratch{size}[lane] = {shared}; }} workgroupBarrier(); if (i < n) {{ {}[i] = {value}; }}",
            output.name
        );
        let body = fill_in("let i = id.x; let lane = ids.local.x; @", &work);
        let finished = kernel.finish(&size.to_string(), "threads = ['#']", "n", body);
        self.launch(finished)
    }
}
