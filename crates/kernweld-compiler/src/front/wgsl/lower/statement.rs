//! Statements and inlined calls.

use super::Importer;
use super::expression::store;
use crate::diagnostic::Result;
use crate::front::common::item::Item;
use crate::front::common::place::Place;
use crate::front::common::scalar_value::ScalarValue;
use crate::front::wgsl::tree::{Block, Expression, Function, LocalId, Loop, Statement, StatementKind};
use crate::front::wgsl::types::Type;
use crate::ir::Label;

/// One inlined call.
#[derive(Default)]
pub struct Frame<'k> {
    locals: Vec<Option<Item<'k>>>,
    on_break: Option<Label>,
    on_continue: Option<Label>,
    /// With the variable that takes the result. `None` if the function returns only at its end.
    on_return: Option<(Label, Option<Place<'k>>)>,
    /// What such a function returns.
    result: Option<Item<'k>>,
}

impl<'k> Frame<'k> {
    pub fn local(&self, id: LocalId) -> Item<'k> {
        self.locals[id].clone().expect("a local is declared before it is used")
    }
}

impl<'k> Importer<'k> {
    pub fn inline(&mut self, function: &Function, arguments: Vec<Item<'k>>) -> Result<Item<'k>> {
        let mut locals: Vec<_> = arguments.into_iter().map(Some).collect();
        locals.resize(function.locals, None);
        // A call that soon returns still takes time in its number of locals.
        self.code.spend(function.locals as u64 / 64)?;
        let caller = std::mem::replace(&mut self.frame, Frame { locals, ..Frame::default() });
        if function.returns_early {
            let ty = (function.result != Type::Void).then(|| self.ty(&function.result)).transpose()?;
            let variable = ty.map(|ty| Place::private(self.code, ty));
            self.frame.on_return = Some((self.code.builder().begin_scope(), variable.clone()));
            self.block(&function.body)?;
            self.code.builder().end();
            self.frame.result = variable.map(Place::snapshot).transpose()?;
        } else {
            self.block(&function.body)?;
        }
        Ok(std::mem::replace(&mut self.frame, caller).result.unwrap_or_else(Item::nothing))
    }

    fn block(&mut self, block: &Block) -> Result<()> {
        self.deeper(|this| block.iter().try_for_each(|statement| this.statement(statement)))
    }

    /// Evaluates an expression of a statement, and attributes what follows to the statement again.
    fn part_of(&mut self, statement: &Statement, expression: &Expression) -> Result<Item<'k>> {
        let item = self.evaluate(expression);
        self.code.locate(statement.span);
        item
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        self.code.locate(statement.span);
        self.code.spend(1)?;
        match &statement.kind {
            StatementKind::Let(id, value) => self.frame.locals[*id] = Some(self.evaluate(value)?),
            StatementKind::Var(id, initial) => {
                let (value, place) =
                    (self.part_of(statement, initial)?, Place::private(self.code, self.ty(&initial.ty)?));
                place.store(&value)?;
                self.frame.locals[*id] = Some(Item::Pointer(place));
            }
            StatementKind::Assign(target, value) => store(&self.evaluate(target)?, &self.part_of(statement, value)?)?,
            StatementKind::Evaluate(value) => drop(self.evaluate(value)?),
            StatementKind::If(arms, otherwise) => self.branch(statement, arms, otherwise)?,
            StatementKind::Switch(selector, cases, default) => {
                let selector = self.part_of(statement, selector)?.lane();
                self.switch(selector, cases, default)?;
            }
            StatementKind::Loop(parts) => self.repeat(parts)?,
            StatementKind::Break => self.exit(self.frame.on_break),
            StatementKind::Continue => self.exit(self.frame.on_continue),
            StatementKind::Return(value) => {
                self.frame.result = value.as_ref().map(|value| self.part_of(statement, value)).transpose()?;
                if let (Some((_, Some(variable))), Some(result)) = (&self.frame.on_return, &self.frame.result) {
                    variable.store(result)?;
                }
                self.exit(self.frame.on_return.as_ref().map(|(label, _)| *label));
            }
        }
        Ok(())
    }

    fn exit(&self, label: Option<Label>) {
        if let Some(label) = label {
            self.code.builder().exit(label);
        }
    }

    /// `if condition { block; exit }`
    fn arm(&mut self, condition: ScalarValue<'k>, block: &Block, end: Label) -> Result<()> {
        self.code.begin_if(condition);
        self.block(block)?;
        self.code.builder().exit(end);
        self.code.builder().end();
        Ok(())
    }

    /// The arms of an `else if` chain follow each other in one scope, so that a long chain does not nest.
    fn branch(&mut self, statement: &Statement, arms: &[(Expression, Block)], otherwise: &Block) -> Result<()> {
        if let [(condition, then)] = arms {
            self.code.begin_if(self.part_of(statement, condition)?.lane());
            self.block(then)?;
            self.code.builder().begin_else();
        } else {
            let end = self.code.builder().begin_scope();
            for (condition, then) in arms {
                let truth = self.evaluate(condition)?.lane();
                self.code.locate(condition.span);
                self.arm(truth, then, end)?;
            }
        }
        self.block(otherwise)?;
        self.code.builder().end();
        Ok(())
    }

    fn switch(&mut self, selector: ScalarValue<'k>, cases: &[(Vec<u64>, Block)], default: &Block) -> Result<()> {
        let end = self.code.builder().begin_scope();
        let outer = self.frame.on_break.replace(end);
        for (values, block) in cases {
            let matches = values.iter().map(|&bits| selector.eq(ScalarValue::known(self.code, selector.scalar, bits)));
            self.arm(matches.reduce(|any, next| any | next).unwrap_or(self.code.bool(false)), block, end)?;
        }
        self.block(default)?;
        self.frame.on_break = outer;
        self.code.builder().end();
        Ok(())
    }

    fn repeat(&mut self, parts: &Loop) -> Result<()> {
        let outer = (self.frame.on_break, self.frame.on_continue);
        let end = self.code.builder().begin_loop();
        self.frame.on_break = Some(end);
        self.block(&parts.always)?;
        self.frame.on_continue = Some(self.code.builder().begin_scope());
        self.block(&parts.skippable)?;
        self.code.builder().end();
        self.block(&parts.continuing)?;
        if let Some(condition) = &parts.break_if {
            self.code.exit_if(self.evaluate(condition)?.lane(), end);
        }
        self.code.builder().end();
        (self.frame.on_break, self.frame.on_continue) = outer;
        Ok(())
    }
}
