//! The access analysis: for each load and store, its index in normal form and the threads that perform it.

use super::{Domain, Facts, Form, Induction, Interval, LoopShape, is_index};
use crate::diagnostic::Span;
use crate::ir::{
    Access, Binary, Builtin, Compare, Fence, If, Kernel, Loop, Merge, Op, Stmt, StmtKind, Type, Unary, Value, any_stmt,
};

/// One statement that accesses memory.
#[derive(Clone, Debug)]
pub struct Site {
    pub access: Access,
    pub reads: bool,
    pub writes: bool,
    pub atomic: bool,
    pub span: Span,
    /// Equal to the index modulo 2^32.
    pub index: Form,
    /// The indices that it can reach.
    pub cells: Interval,
    /// The range here of each thread id, each loop counter around it, and each atom of its index.
    pub ranges: Vec<(Value, Interval)>,
    /// Conditions that hold whenever it runs, with `&&` taken apart.
    pub conditions: Vec<Value>,
    /// How many branches and loops around it do more than narrow the range of one id or counter. With none, it runs
    /// for every combination of their `ranges`.
    pub opaque_conditions: usize,
    /// The counters of the loops around it that run through a fixed range.
    pub counters: Vec<Value>,
    /// The loops around it, outermost first.
    pub loops: Vec<Option<Stride>>,
    /// How many of `conditions` come from branches and loops, and not from its guard; `None` if those are not all.
    pub control_conditions: Option<usize>,
    pub segment: usize,
    /// An estimate of how often one thread runs it.
    pub frequency: f64,
}

/// A loop's only test is `counter < bound`, and each pass adds a constant to the counter.
#[derive(Clone, Debug, PartialEq)]
pub struct Stride {
    pub counter: Value,
    pub initial: Form,
    pub step: i64,
}

/// What the cost model takes a loop to run, where the analysis cannot tell.
const TYPICAL_PASSES: f64 = 16.0;

/// Code between two barriers.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// The latest segment that has always run, and been followed by a barrier, before this one.
    pub after: Option<usize>,
    /// Those around the segment itself. All threads of a workgroup agree on them.
    pub opaque_conditions: usize,
}

pub struct Sites {
    /// In the order of the statements.
    pub sites: Vec<Site>,
    pub segments: Vec<Segment>,
    /// What holds of each value where it is defined.
    pub facts: Facts,
    /// The thread ids that the kernel uses.
    pub ids: Vec<(Builtin, Value)>,
    pub domain: Domain,
    /// An estimate of one thread's work, in simple operations.
    pub operations: f64,
}

impl Site {
    pub fn range(&self, atom: Value) -> Interval {
        self.ranges
            .iter()
            .find(|(known, _)| *known == atom)
            .map_or(Interval::new(i32::MIN, u32::MAX), |(_, range)| *range)
    }

    /// The range of a form over the atoms of the index, as an integer.
    pub fn evaluate(&self, form: &Form) -> Interval {
        form.terms().iter().fold(Interval::point(form.constant), |sum, &(monomial, coefficient)| {
            sum + monomial.factors().fold(Interval::point(coefficient), |product, atom| product * self.range(atom))
        })
    }
}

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

    pub fn id(&self, builtin: Builtin) -> Option<Value> {
        self.ids.iter().find(|(id, _)| *id == builtin).map(|(_, value)| *value)
    }

    /// An estimate of the operations that a CPU adds for one thread's strided accesses, since its vectors hold
    /// neighbours along x. A short stride takes a load and a shuffle for each further vector, and a long one a gather.
    pub fn shuffles(&self) -> f64 {
        const GATHER: f64 = 16.0;
        let along_x = [Builtin::GlobalId(0), Builtin::LocalId(0)].map(|builtin| self.id(builtin));
        let added = |site: &Site| match along_x.iter().flatten().map(|&id| site.index.coefficient(id)).sum() {
            -1..=1_i64 => 0.0,
            stride @ 2..=4 => 2.0 * (stride - 1) as f64,
            _ => GATHER,
        };
        self.sites.iter().map(|site| site.frequency * added(site)).sum()
    }

    /// The same for a GPU, whose cache serves a warp one line at a time, in the time of four operations. Cells whose
    /// stride allows it are taken to go four to an access.
    pub fn cache_turns(&self) -> f64 {
        let lines = |site: &Site| match self.id(Builtin::GlobalId(0)).map_or(0, |id| site.index.coefficient(id).abs()) {
            stride if stride % 4 == 0 => stride.min(32) / 4,
            stride => stride.min(32),
        };
        self.sites.iter().map(|site| 4.0 * site.frequency * lines(site) as f64).sum()
    }

    /// The values that an id has among the threads that perform an access.
    pub fn id_range(&self, site: &Site, builtin: Builtin) -> Interval {
        let all = self.domain.range(builtin);
        self.id(builtin).map_or(all, |id| site.range(id).intersect(all))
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
    defined: crate::Arena<Value, bool>,
}

/// Whether the threads of a workgroup wait for each other here.
pub fn is_group_barrier(kind: &StmtKind) -> bool {
    matches!(kind, StmtKind::Barrier(Fence::Workgroup | Fence::Storage))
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
    fn reach(&mut self) -> (usize, Vec<(Value, Interval)>) {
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
                    let reach = (!branch.otherwise.is_empty()).then(|| walker.reach());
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
        let (opaque, ranges) = self.reach();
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

    /// Estimates the passes of a loop over a short run, which may start anywhere in a long range.
    fn passes_of_run(&mut self, repeat: &Loop, stride: &Stride) -> Option<f64> {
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
        // A barrier in a loop publishes one pass at a time, so the counter's whole range says nothing there.
        let synchronizes = any_stmt(&repeat.body, &is_group_barrier);
        let (mut ranges, mut passes, mut stride) = (Vec::new(), None, None);
        for carry in &repeat.carried {
            let induction = shape.induction(carry, &mut self.found.facts, |value| self.defined[value].then_some(value));
            let counts = induction.as_ref().is_some_and(|induction| induction.step == Some(1));
            let tested = repeat.test.iter().any(|stmt| {
                matches!(stmt.kind, StmtKind::Let(test, Op::Compare(Compare::Lt | Compare::Le, a, _)) if test == repeat.condition && a == carry.current)
            });
            if counts && tested && !synchronizes && self.found.facts.constant(carry.initial).is_some() {
                self.counters.push(carry.current);
            }
            if let Some(Induction { range, step: Some(step), ends_loop: true }) = &induction {
                passes = passes.or(Some((range.count() / step.abs()) as f64).filter(|_| range.count() < 1 << 31));
            }
            if let Some(step) =
                shape.stride(carry, |value| self.found.facts.constant(self.defined[value].then_some(value)?))
            {
                stride = Some(Stride { counter: carry.current, initial: self.found.facts.form(carry.initial), step });
            }
            if let Some(own) = stride.as_ref().filter(|stride| stride.counter == carry.current) {
                passes = passes.into_iter().chain(self.passes_of_run(repeat, own)).reduce(f64::min);
            }
            ranges.push(induction.map_or(Interval::of(self.kernel.types[carry.current]), |induction| induction.range));
        }
        repeat.carried.iter().zip(&ranges).for_each(|(carry, &range)| self.declare(carry.current, range));
        let uncounted = usize::from(self.counters.len() == counters);
        let frequency = self.frequency;
        self.frequency *= passes.unwrap_or(TYPICAL_PASSES);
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

/// What a load or a store costs.
pub const ACCESS_OPERATIONS: f64 = 2.0;

/// What a statement costs, without those inside it.
pub fn operations(kind: &StmtKind, kernel: &Kernel) -> f64 {
    match kind {
        _ if kind.is_atomic() => 20.0,
        _ if kind.access().is_some() => ACCESS_OPERATIONS,
        StmtKind::Let(_, Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Bitcast(_) | Op::Uniform(_)) => 0.0,
        StmtKind::Let(
            _,
            Op::Unary(Unary::Sqrt | Unary::InverseSqrt, _) | Op::Binary(Binary::Div | Binary::Rem, ..),
        ) => 6.0,
        StmtKind::Let(_, op) if !op.is_exact() => 16.0,
        // Most of these end up in an address, for nothing.
        StmtKind::Let(value, Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..))
            if is_index(kernel.types[*value]) =>
        {
            0.3
        }
        StmtKind::Let(_, Op::Subgroup(..)) | StmtKind::Barrier(_) => 8.0,
        _ => 1.0,
    }
}

/// The bytes that these cells take.
pub fn bytes_of(cells: Interval, ty: Type) -> std::ops::Range<u64> {
    let start = cells.lo.clamp(0, u32::MAX.into()) as u64;
    start * ty.size()..(cells.hi + 1).clamp(start.into(), 1 << 32) as u64 * ty.size()
}
