//! Walks a kernel with the facts in force, and notes each access.

use super::sites::{Segment, Stride};
use super::{Domain, Facts, Induction, Interval, LoopShape, Site, Sites, is_group_barrier, is_index, operations};
use crate::Arena;
use crate::ir::{Access, Binary, Builtin, Compare, If, Kernel, Loop, Merge, Op, Stmt, StmtKind, Value, any_stmt};

/// What the cost model takes a loop to run, where the analysis cannot tell.
const TYPICAL_ITERATIONS: f64 = 16.0;

impl Sites {
    /// Analyzes a simplified kernel.
    pub fn new(kernel: &Kernel, domain: Domain) -> Sites {
        let found = Sites {
            sites: Vec::new(),
            segments: vec![Segment { after: None, opaque_conditions: 0 }],
            facts: Facts::new(domain),
            ids: Vec::new(),
            domain,
            operations: 0.0,
        };
        let mut walker = Walker {
            kernel,
            found,
            conditions: Vec::new(),
            opaque: 0,
            counters: Vec::new(),
            loops: Vec::new(),
            unlisted: 0,
            frequency: 1.0,
            defined: kernel.types.table(false),
        };
        walker.found.facts.reserve(kernel.types.len());
        walker.block(&kernel.body);
        walker.found
    }
}

struct Walker<'a> {
    kernel: &'a Kernel,
    found: Sites,
    conditions: Vec<Value>,
    opaque: usize,
    counters: Vec<Value>,
    loops: Vec<Option<Stride>>,
    /// The conditions in force that are not in `conditions`.
    unlisted: usize,
    frequency: f64,
    defined: Arena<Value, bool>,
}

impl Walker<'_> {
    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            if let Some(access) = stmt.kind.access() {
                let control = (self.unlisted == 0).then_some(self.conditions.len());
                self.under(access.guard.map(|guard| (guard, true)), |walker| walker.site(stmt, access, control));
            }
            self.found.operations += self.frequency * operations(&stmt.kind, self.kernel);
            match &stmt.kind {
                StmtKind::Let(value, op) => {
                    self.found.facts.define(*value, self.kernel.types[*value], *op);
                    self.defined[*value] = true;
                    if let Op::Builtin(id @ (Builtin::GlobalId(_) | Builtin::LocalId(_) | Builtin::GroupId(_))) = *op {
                        self.found.ids.push((id, *value));
                    }
                }
                StmtKind::LoadWide(values, access) => {
                    values.iter().for_each(|&value| self.declare(value, Interval::of(access.ty)))
                }
                StmtKind::If(branch) => self.branch(branch),
                StmtKind::Loop(repeat) => self.repeat(repeat),
                kind if is_group_barrier(kind) => self.start_segment(Some(self.found.segments.len() - 1)),
                _ => {}
            }
        }
    }

    fn declare(&mut self, value: Value, range: Interval) {
        self.found.facts.declare(value, self.kernel.types[value], range);
        self.defined[value] = true;
    }

    fn start_segment(&mut self, after: Option<usize>) {
        self.found.segments.push(Segment { after, opaque_conditions: self.opaque });
    }

    fn site(&mut self, stmt: &Stmt, access: Access, control_conditions: Option<usize>) {
        let Sites { facts, ids, segments, sites, .. } = &mut self.found;
        let index = facts.form(access.index);
        let atoms = ids.iter().map(|(_, id)| *id).chain(self.counters.iter().copied()).chain(index.atoms());
        sites.push(Site {
            access,
            reads: stmt.kind.reads(),
            writes: stmt.kind.writes(),
            atomic: stmt.kind.is_atomic(),
            span: stmt.span,
            cells: facts.range(access.index),
            ranges: atoms.map(|atom| (atom, facts.range(atom))).collect(),
            index,
            conditions: self.conditions.clone(),
            opaque_conditions: self.opaque,
            counters: self.counters.clone(),
            loops: self.loops.clone(),
            control_conditions,
            frequency: self.frequency,
            segment: segments.len() - 1,
        });
    }

    /// Visits code that runs only when a condition has some value.
    fn under<T>(&mut self, condition: Option<(Value, bool)>, visit: impl FnOnce(&mut Self) -> T) -> T {
        let Some((condition, truth)) = condition else { return visit(self) };
        let (mark, conditions, opaque) = (self.found.facts.mark(), self.conditions.len(), self.opaque);
        let mut parts = vec![condition];
        let mut narrows = true;
        // The cap keeps a condition that shares its parts from being unfolded into a tree.
        for _ in 0..64 {
            let Some(part) = parts.pop() else { break };
            match self.found.facts.op(part) {
                Some(Op::Binary(Binary::And, a, b)) if truth => parts.extend([b, a]),
                _ => {
                    narrows &= self.only_narrows(part, truth);
                    self.conditions.extend(truth.then_some(part));
                    self.found.facts.assume(part, truth);
                }
            }
        }
        self.found.facts.assume(condition, truth);
        self.opaque += usize::from(!narrows || !parts.is_empty());
        let unlisted = usize::from(!truth || !parts.is_empty());
        self.unlisted += unlisted;
        let result = visit(self);
        self.unlisted -= unlisted;
        self.found.facts.reset(mark);
        self.conditions.truncate(conditions);
        self.opaque = opaque;
        result
    }

    /// Whether assuming a condition says all that there is to say about it, by narrowing one id or counter.
    fn only_narrows(&mut self, condition: Value, truth: bool) -> bool {
        let facts = &mut self.found.facts;
        if let Some(known) = facts.truth(condition) {
            return known == truth;
        }
        let Some(Op::Compare(op, a, b)) = facts.op(condition) else { return false };
        if !is_index(facts.ty(a)) || op == if truth { Compare::Ne } else { Compare::Eq } {
            return false;
        }
        let difference = facts.exact(a).plus(-1, &facts.exact(b));
        let [(monomial, _)] = difference.terms() else { return false };
        monomial
            .as_atom()
            .is_some_and(|atom| self.counters.contains(&atom) || self.found.ids.iter().any(|(_, id)| *id == atom))
    }

    /// Visits a block that may hold barriers, which then order nothing that comes after it.
    fn nested(&mut self, block: &[Stmt]) {
        let after = self.found.segments[self.found.segments.len() - 1].after;
        let splits = self.kernel.workgroup.is_some() && any_stmt(block, &is_group_barrier);
        if splits {
            self.start_segment(after);
        }
        self.block(block);
        if splits {
            self.start_segment(after);
        }
    }

    /// The code after a construct goes on in the segment that its last block started, at the outer depth.
    fn resume(&mut self) {
        let last = self.found.segments.len() - 1;
        let segment = &mut self.found.segments[last];
        segment.opaque_conditions = segment.opaque_conditions.min(self.opaque);
    }

    /// How sure it is that code here runs: the opaque conditions around it, and the range of each id and counter.
    fn reachability(&mut self) -> (usize, Vec<(Value, Interval)>) {
        let Sites { facts, ids, .. } = &mut self.found;
        (
            self.opaque,
            ids.iter().map(|(_, id)| id).chain(&self.counters).map(|&atom| (atom, facts.range(atom))).collect(),
        )
    }

    fn branch(&mut self, branch: &If) {
        let start = self.found.sites.len();
        let [(middle, then_reach, then), (_, otherwise_reach, otherwise)] =
            [(&branch.then, true), (&branch.otherwise, false)].map(|(block, truth)| {
                self.under(Some((branch.condition, truth)), |walker| {
                    let reach = (!branch.otherwise.is_empty()).then(|| walker.reachability());
                    walker.nested(block);
                    let merged =
                        |merge: &Merge| walker.found.facts.range(if truth { merge.then } else { merge.otherwise });
                    let ranges: Vec<Interval> = branch.merges.iter().map(merged).collect();
                    (walker.found.sites.len(), reach, ranges)
                })
            });
        self.resume();
        for ((merge, then), otherwise) in branch.merges.iter().zip(then).zip(otherwise) {
            self.declare(merge.result, then.hull(otherwise));
        }
        // A cell that both sides are sure to store to is stored to whatever the condition is.
        let Some((then_reach, otherwise_reach)) = then_reach.zip(otherwise_reach) else { return };
        let (opaque, ranges) = self.reachability();
        let (then, otherwise) = self.found.sites[start..].split_at_mut(middle - start);
        let is_sure = |site: &Site, (opaque, ranges): &(usize, Vec<(Value, Interval)>)| {
            site.writes
                && !site.reads
                && site.opaque_conditions == *opaque
                && site.counters == self.counters
                && site.ranges.starts_with(ranges)
        };
        let key = |site: &Site| (site.access.memory, site.access.ty, site.segment);
        for site in then.iter_mut().filter(|site| is_sure(site, &then_reach)) {
            if otherwise
                .iter()
                .any(|other| key(other) == key(site) && other.index == site.index && is_sure(other, &otherwise_reach))
            {
                site.opaque_conditions = opaque;
                site.ranges.splice(..ranges.len(), ranges.iter().copied());
            }
        }
    }

    /// Estimates the iterations of a loop over a short run, which may start anywhere in a long range.
    fn iterations_of_run(&mut self, repeat: &Loop, stride: &Stride) -> Option<f64> {
        let end = repeat.test.iter().find_map(|stmt| match stmt.kind {
            StmtKind::Let(test, Op::Compare(_, _, end)) if test == repeat.condition && self.defined[end] => Some(end),
            _ => None,
        })?;
        let facts = &mut self.found.facts;
        let ends = if let Some(Op::Binary(Binary::Min, a, b)) = facts.op(end) { [a, b] } else { [end; 2] };
        let length = ends
            .map(|end| facts.form(end).plus(-1, &stride.initial))
            .iter()
            .map(|length| facts.evaluate(length).hi)
            .min()?;
        (1..1 << 24).contains(&length).then(|| (length as f64 / stride.step as f64).ceil())
    }

    fn repeat(&mut self, repeat: &Loop) {
        let shape = LoopShape::new(repeat);
        let counters = self.counters.len();
        // A barrier in a loop publishes one iteration at a time, so the counter's whole range says nothing there.
        let synchronizes = any_stmt(&repeat.body, &is_group_barrier);
        let (mut ranges, mut iterations, mut stride) = (Vec::new(), None, None);
        for carry in &repeat.carried {
            let induction = shape.induction(carry, &mut self.found.facts, |value| self.defined[value].then_some(value));
            let step = induction.as_ref().and_then(|induction| induction.step);
            let counts_to_bound = repeat.test.iter().any(|stmt| match stmt.kind {
                StmtKind::Let(test, Op::Compare(Compare::Lt | Compare::Le, low, high)) if test == repeat.condition => {
                    step == Some(1) && low == carry.current || step == Some(-1) && high == carry.current
                }
                _ => false,
            });
            if counts_to_bound && !synchronizes && self.found.facts.constant(carry.initial).is_some() {
                self.counters.push(carry.current);
            }
            if let Some(Induction { range, step: Some(step), ends_loop: true, .. }) = &induction {
                iterations =
                    iterations.or(Some((range.count() / step.abs()) as f64).filter(|_| range.count() < 1 << 31));
            }
            if let Some(step) =
                shape.stride(carry, |value| self.found.facts.constant(self.defined[value].then_some(value)?))
            {
                stride = Some(Stride { counter: carry.current, initial: self.found.facts.form(carry.initial), step });
            }
            if let Some(own) = stride.as_ref().filter(|stride| stride.counter == carry.current) {
                iterations = iterations.into_iter().chain(self.iterations_of_run(repeat, own)).reduce(f64::min);
            }
            ranges.push(induction.map_or(Interval::of(self.kernel.types[carry.current]), |induction| induction.range));
        }
        repeat.carried.iter().zip(&ranges).for_each(|(carry, &range)| self.declare(carry.current, range));
        let uncounted = usize::from(self.counters.len() == counters);
        let frequency = self.frequency;
        self.frequency *= iterations.unwrap_or(TYPICAL_ITERATIONS);
        self.loops.push(stride);
        self.block(&repeat.test);
        self.opaque += uncounted;
        self.under(Some((repeat.condition, true)), |walker| walker.nested(&repeat.body));
        self.opaque -= uncounted;
        self.loops.pop();
        self.frequency = frequency;
        self.counters.truncate(counters);
        self.resume();
        repeat.carried.iter().zip(ranges).for_each(|(carry, range)| self.declare(carry.result, range));
    }
}
