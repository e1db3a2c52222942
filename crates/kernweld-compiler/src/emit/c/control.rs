//! `if` and loops: plain branches where the threads agree, and masks where they may not.

use super::facts::cost;
use super::grid_stride;
use super::memory::or_every_lane;
use super::shape::{Level, Shape};
use super::writer::Writer;
use crate::ir::{Carry, If, Loop, Merge, Op, Stmt, StmtKind, Value, any_stmt};

/// Up to this cost, arithmetic that no lane wants is cheaper than a branch around it that may be mispredicted.
const MAX_FLATTENED_COST: u64 = 12;
/// The same for a further test in a filter, whose branch would first wait for memory and then be mispredicted.
const MAX_FLATTENED_IN_FILTER: u64 = 32;

impl Writer<'_> {
    pub(super) fn block(&mut self, block: &[Stmt]) {
        if self.fission.is_under_way() {
            self.collective_block(block);
        } else {
            block.iter().for_each(|stmt| self.stmt(stmt));
        }
    }

    /// Whether the condition is one scalar for all the threads that run the statement.
    fn is_agreed(&self, condition: Value) -> bool {
        let shape = self.shapes[condition];
        if self.fission.is_under_way() { shape == Shape::Shared } else { shape.is_uniform() }
    }

    fn open(&mut self, head: impl std::fmt::Display) {
        self.go_to(Shape::Shared);
        self.code.open(head);
    }

    fn close(&mut self) {
        self.go_to(Shape::Shared);
        self.code.close();
    }

    pub(super) fn branch(&mut self, branch: &If) {
        let If { condition, ref merges, .. } = *branch;
        self.shared_first(merges, |merge| merge.result).for_each(|merge| self.declare(merge.result));
        let mut sides = [(true, &branch.then), (false, &branch.otherwise)];
        // The first side's results need no blending, and an empty side needs no branch.
        if branch.otherwise.is_empty() {
            sides.reverse();
        }
        let sides = sides.into_iter().filter(|(_, block)| !block.is_empty() || !merges.is_empty());
        for (order, (truth, block)) in sides.enumerate() {
            let write_side = |this: &mut Self| {
                this.block(block);
                for &Merge { result, then, otherwise } in this.shared_first(merges, |merge| merge.result).rev() {
                    let source = if truth { then } else { otherwise };
                    this.merge(result, source, order > 0 && this.is_vector(condition));
                }
            };
            if self.is_agreed(condition) {
                let test = format!("if ({}{})", if truth { "" } else { "!" }, self.scalar(condition));
                self.open(if order == 0 { &test } else { "else" });
                write_side(self);
                self.close();
                continue;
            }
            let lanes = self.narrowed(format!("{}{}", if truth { "" } else { "~" }, self.vector(condition)));
            let mask = self.define_mask(lanes);
            let follows_data = self.is_vector(condition) && self.shapes.follows_data[condition];
            let is_flat = !self.fission.is_under_way()
                && (is_cheap(block) || self.is_filtered && follows_data && self.is_cheap_in_filter(block));
            if !is_flat {
                let any = self.any_in_scope(&mask);
                self.open(format_args!("if ({any})"));
            }
            let outer = self.is_filtered;
            self.is_filtered |= follows_data;
            self.under(mask, condition, write_side);
            self.is_filtered = outer;
            if !is_flat {
                self.close();
            }
        }
    }

    /// Whether a block is short, and does nothing without a lane to do it for.
    fn is_cheap_in_filter(&self, block: &[Stmt]) -> bool {
        let needs_a_lane = |kind: &StmtKind| match *kind {
            StmtKind::Let(_, Op::Load(access)) => {
                self.shapes[access.index] != Shape::Linear(1) || access.ty.size() != 4
            }
            StmtKind::Let(_, op) => !op.is_pure(),
            _ => !matches!(kind, StmtKind::If(_)),
        };
        cost(block) <= MAX_FLATTENED_IN_FILTER && !any_stmt(block, &needs_a_lane)
    }

    pub(super) fn repeat(&mut self, repeat: &Loop) {
        let Loop { condition, ref carried, .. } = *repeat;
        for carry in self.shared_first(carried, |carry| carry.current) {
            self.define(carry.current, self.operand(carry.initial, carry.current));
        }
        // The variables go on changing after some threads have left, so the results are set aside in each iteration.
        let diverges = !self.is_agreed(condition);
        let mask = diverges.then(|| {
            carried.iter().for_each(|carry| self.declare(carry.result));
            self.define_mask(or_every_lane(self.mask.clone()))
        });
        self.iterate(repeat, mask);
        if !diverges {
            for carry in self.shared_first(carried, |carry| carry.result) {
                self.define(carry.result, self.operand(carry.current, carry.result));
            }
        }
    }

    /// Writes the loop itself, from what its variables hold. One that diverges has a `mask` of the lanes that are in it.
    pub(super) fn iterate(&mut self, repeat: &Loop, mask: Option<String>) {
        let Loop { condition, ref carried, .. } = *repeat;
        self.open("for (;;)");
        // Finite loops can still take years when they are nested.
        if !repeat.finite || any_stmt(&repeat.body, &|kind| matches!(kind, StmtKind::Loop(_))) {
            self.line("if (RARELY(*stop)) return;");
        }
        match mask {
            None => {
                self.block(&repeat.test);
                self.go_to(Shape::Shared);
                self.line(format!("if (!{}) break;", self.scalar(condition)));
                self.iteration(repeat);
            }
            Some(mask) => self.under(mask.clone(), condition, |this| {
                this.finish_one_by_one(repeat, &mask);
                this.block(&repeat.test);
                carried.iter().for_each(|carry| this.merge(carry.result, carry.current, this.is_vector(condition)));
                this.go_to(Shape::Varying);
                this.line(format!("{mask} &= {};", this.vector(condition)));
                let any = this.any_in_scope(&mask);
                this.line(format!("if (!{any}) break;"));
                this.iteration(repeat);
            }),
        }
        self.close();
    }

    /// The body, and then each variable's next value. The gangs' go first, since they may read the shared ones.
    fn iteration(&mut self, repeat: &Loop) {
        let step = grid_stride::step(repeat, self.facts).filter(|&step| self.shapes.levels[step] == Level::Launch);
        let step = step.map(|step| self.scalar(step));
        let outer = std::mem::replace(&mut self.next_iteration, step);
        self.loops += 1;
        self.block(&repeat.body);
        (self.next_iteration, self.loops) = (outer, self.loops - 1);
        let (shared, own): (Vec<&Carry>, _) =
            repeat.carried.iter().partition(|carry| self.shapes[carry.current] == Shape::Shared);
        for carried in [own, shared] {
            for &&Carry { current, next, .. } in &carried {
                self.go_to(self.shapes[current]);
                self.line(format!(
                    "{} next_{} = {};",
                    self.c_type(current),
                    self.name(current),
                    self.operand(next, current)
                ));
            }
            carried.iter().for_each(|carry| self.assign(carry.current, format!("next_{}", self.name(carry.current))));
        }
    }

    /// Sets `result`, in the running lanes only if the others already hold something.
    fn merge(&mut self, result: Value, source: Value, blend: bool) {
        let source = self.operand(source, result);
        match self.mask.clone().filter(|_| blend) {
            Some(mask) => {
                self.assign(
                    result,
                    format!("select_{}({mask}, {source}, {})", self.c_type(result), self.variable(result)),
                );
            }
            None => self.assign(result, source),
        }
    }

    /// An order that goes into the loop over gangs only once.
    fn shared_first<'t, T>(&self, items: &'t [T], value: impl Fn(&T) -> Value) -> std::vec::IntoIter<&'t T> {
        let mut items: Vec<&T> = items.iter().collect();
        items.sort_by_key(|item| self.shapes[value(item)] != Shape::Shared);
        items.into_iter()
    }

    fn define_mask(&mut self, lanes: String) -> String {
        self.go_to(Shape::Varying);
        let name = self.fresh_name("mask");
        self.define_variable("vtruth", &self.numbered(name), self.fission.is_under_way(), lanes)
    }

    /// Writes code for the lanes in `mask`, which `condition` chose.
    fn under(&mut self, mask: String, condition: Value, write: impl FnOnce(&mut Self)) {
        let outer = self.mask.clone();
        if self.is_vector(condition) {
            self.mask = Some(mask.clone());
        }
        self.skipping_gangs_outside(&mask, write);
        self.mask = outer;
    }
}

fn is_cheap(block: &[Stmt]) -> bool {
    block.iter().all(|stmt| matches!(stmt.kind, StmtKind::Let(_, op) if op.is_pure()))
        && cost(block) <= MAX_FLATTENED_COST
}
