//! Branches, switches, loops and the exits from them.

use naga::{AddressSpace, Block, Expression, Handle, Statement, SwitchCase, SwitchValue};

use super::import::Importer;
use super::reach::inner_blocks;
use super::statement::Frame;
use crate::diagnostic::Result;
use crate::front::lane::Lane;
use crate::ir::Label;

impl<'k> Importer<'k> {
    pub fn exit(&self, label: Option<Label>) {
        if let Some(label) = label {
            self.code.builder().exit(label);
        }
    }

    /// `if condition { block; exit }`
    fn arm(&mut self, frame: &mut Frame<'k>, condition: Lane<'k>, block: &'k Block, end: Label) -> Result<()> {
        self.code.begin_if(condition);
        self.block(frame, block)?;
        self.code.builder().exit(end);
        self.code.builder().end();
        Ok(())
    }

    /// The arms of an `else if` chain follow each other in one scope, so that a long chain does not nest.
    pub fn branch(
        &mut self,
        frame: &mut Frame<'k>,
        condition: Handle<Expression>,
        accept: &'k Block,
        mut reject: &'k Block,
    ) -> Result<()> {
        let condition = self.get(frame, condition)?.lane();
        if !matches!(reject.last(), Some(Statement::If { .. })) {
            self.code.begin_if(condition);
            self.block(frame, accept)?;
            self.code.builder().begin_else();
        } else {
            let end = self.code.builder().begin_scope();
            self.arm(frame, condition, accept, end)?;
            while let [before @ .., (Statement::If { condition, accept, reject: rest }, span)] =
                &reject.span_iter().collect::<Vec<_>>()[..]
            {
                self.statements(frame, before)?;
                self.locate(**span);
                let condition = self.get(frame, *condition)?.lane();
                self.arm(frame, condition, accept, end)?;
                reject = rest;
            }
        }
        self.block(frame, reject)?;
        self.code.builder().end();
        Ok(())
    }

    /// naga writes `a && b` and `a || b` as an `if` that sets a nameless variable. Where evaluating `b` anyway changes
    /// nothing, this makes it one operation again, which the analysis can read. Returns whether it did.
    pub fn short_circuit(
        &mut self,
        frame: &mut Frame<'k>,
        condition: Handle<Expression>,
        accept: &'k Block,
        reject: &Block,
    ) -> Result<bool> {
        let expressions = &frame.function.expressions;
        let accept: Vec<_> = accept.span_iter().collect();
        let (&[ref before @ .., (&Statement::Store { pointer, value }, _)], &[Statement::Store { value: decided, .. }]) =
            (&accept[..], &reject[..])
        else {
            return Ok(false);
        };
        let is_nameless = |local: Handle<naga::LocalVariable>| frame.function.local_variables[local].name.is_none();
        let is_harmless = |(statement, _): &(&Statement, _)| {
            matches!(statement, Statement::Emit(range) if range.clone().all(|handle| match expressions[handle] {
                Expression::Load { pointer } => self.is_always_readable(frame, pointer),
                Expression::Access { .. } => false,
                _ => true,
            }))
        };
        if !matches!(expressions[pointer], Expression::LocalVariable(local) if is_nameless(local))
            || !before.iter().all(is_harmless)
        {
            return Ok(false);
        }
        self.statements(frame, before)?;
        let [undecided, right, decided] = [condition, value, decided].map(|handle| self.get(frame, handle));
        let (undecided, right) = (undecided?.lane(), right?.lane());
        let result = if decided?.lane().known_bits() == Some(0) { undecided & right } else { !undecided | right };
        self.get(frame, pointer)?.pointer().store(&result.into())?;
        Ok(true)
    }

    /// Whether a load through this pointer is in bounds and races with nothing.
    fn is_always_readable(&self, frame: &Frame<'k>, pointer: Handle<Expression>) -> bool {
        match frame.function.expressions[pointer] {
            Expression::AccessIndex { base, .. } => self.is_always_readable(frame, base),
            Expression::LocalVariable(_) => true,
            Expression::GlobalVariable(global) => matches!(
                self.module.naga.global_variables[global].space,
                AddressSpace::Uniform | AddressSpace::Immediate | AddressSpace::Private
            ),
            _ => false,
        }
    }

    pub fn switch(
        &mut self,
        frame: &mut Frame<'k>,
        selector: Handle<Expression>,
        cases: &'k [SwitchCase],
    ) -> Result<()> {
        let selector = self.get(frame, selector)?.lane();
        let end = self.code.builder().begin_scope();
        let outer = frame.on_break.replace(end);
        let mut default = None;
        // In WGSL a case falls through only to share the next one's body, and has none of its own.
        for clause in cases.split_inclusive(|case| !case.fall_through) {
            let body = &clause[clause.len() - 1].body;
            let selects = |case: &SwitchCase| match case.value {
                SwitchValue::I32(value) => Some(selector.eq(value as u64)),
                SwitchValue::U32(value) => Some(selector.eq(u64::from(value))),
                SwitchValue::Default => None,
            };
            match clause.iter().map(selects).reduce(|any, next| Some(any? | next?)).flatten() {
                Some(condition) => self.arm(frame, condition, body, end)?,
                None => default = Some(body),
            }
        }
        default.map_or(Ok(()), |body| self.block(frame, body))?;
        frame.on_break = outer;
        self.code.builder().end();
        Ok(())
    }

    pub fn repeat(
        &mut self,
        frame: &mut Frame<'k>,
        body: &'k Block,
        continuing: &'k Block,
        break_if: Option<Handle<Expression>>,
    ) -> Result<()> {
        let outer = (frame.on_break, frame.on_continue);
        let end = self.code.builder().begin_loop();
        frame.on_break = Some(end);
        // `continuing` may use what is declared before the first `continue`, so that stays outside the scope it leaves.
        let body: Vec<_> = body.span_iter().collect();
        let (always, skippable) = body.split_at(body.iter().take_while(|(each, _)| !continues(each)).count());
        self.statements(frame, always)?;
        let visible = frame.defined.len();
        frame.on_continue = Some(self.code.builder().begin_scope());
        self.statements(frame, skippable)?;
        self.code.builder().end();
        for handle in frame.defined.drain(visible..) {
            frame.values.remove(&handle);
        }
        self.block(frame, continuing)?;
        if let Some(condition) = break_if {
            self.code.exit_if(self.get(frame, condition)?.lane(), end);
        }
        self.code.builder().end();
        (frame.on_break, frame.on_continue) = outer;
        Ok(())
    }
}

/// Whether it has a `continue` of the loop around it.
fn continues(statement: &Statement) -> bool {
    match statement {
        Statement::Continue => true,
        Statement::Loop { .. } => false,
        other => inner_blocks(other).into_iter().flatten().any(continues),
    }
}
