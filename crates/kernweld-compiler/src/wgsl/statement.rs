//! Statements and inlined calls.

use naga::valid::FunctionInfo;
use naga::{Block, Expression, Handle, Statement};
use rustc_hash::{FxHashMap, FxHashSet};

use super::expression::Scope;
use super::import::Importer;
use super::reach::{each_statement, operands};
use crate::diagnostic::Result;
use crate::front::item::Item;
use crate::front::place::Place;
use crate::ir::Label;

/// One inlined call.
pub(super) struct Frame<'k> {
    pub function: &'k naga::Function,
    pub info: &'k FunctionInfo,
    pub arguments: Vec<Item<'k>>,
    pub locals: Vec<Place<'k>>,
    pub values: FxHashMap<Handle<Expression>, Item<'k>>,
    /// The keys of `values`, oldest first.
    pub defined: Vec<Handle<Expression>>,
    pub on_break: Option<Label>,
    pub on_continue: Option<Label>,
    /// With the variable that takes the result. `None` if the function returns only at its end.
    on_return: Option<(Label, Option<Place<'k>>)>,
    /// What such a function returns.
    result: Option<Item<'k>>,
}

impl<'k> Frame<'k> {
    pub fn define(&mut self, handle: Handle<Expression>, item: Item<'k>) {
        self.values.insert(handle, item);
        self.defined.push(handle);
    }
}

type Statements<'k> = [(&'k Statement, &'k naga::Span)];

impl<'k> Importer<'k> {
    pub fn get(&mut self, frame: &Frame<'k>, handle: Handle<Expression>) -> Result<Item<'k>> {
        self.operand(Scope::Function(frame), handle)
    }

    pub fn inline(
        &mut self,
        function: &'k naga::Function,
        info: &'k FunctionInfo,
        arguments: Vec<Item<'k>>,
    ) -> Result<Option<Item<'k>>> {
        let mut frame = Frame {
            function,
            info,
            arguments,
            locals: Vec::new(),
            values: FxHashMap::default(),
            defined: Vec::new(),
            on_break: None,
            on_continue: None,
            on_return: None,
            result: None,
        };
        let (mut returns, mut stores) = (0, FxHashSet::default());
        each_statement(&function.body, &mut |statement, span| match statement {
            Statement::Return { .. } => returns += 1,
            Statement::Store { .. } => drop(stores.insert(span.to_range())),
            _ => {}
        });
        for (handle, local) in function.local_variables.iter() {
            let span = function.local_variables.get_span(handle);
            self.locate(span);
            let place = Place::private(self.code, self.ty(local.ty)?);
            // Where a declaration must run, as in a loop, naga makes it a store with the same span.
            if !stores.contains(&span.to_range()) {
                let zero = Item::zero(self.code, &place.ty);
                place.store(&local.init.map_or(Ok(zero), |init| self.initializer(&mut frame, init))?)?;
            }
            frame.locals.push(place);
        }

        if returns == 1 && matches!(function.body.last(), Some(Statement::Return { .. })) {
            self.block(&mut frame, &function.body)?;
            return Ok(frame.result);
        }
        let result_type = function.result.as_ref().map(|result| self.ty(result.ty)).transpose()?;
        let result = result_type.map(|ty| Place::private(self.code, ty));
        frame.on_return = Some((self.code.builder().begin_scope(), result.clone()));
        self.block(&mut frame, &function.body)?;
        self.code.builder().end();
        result.map(Place::snapshot).transpose()
    }

    /// Evaluates a constant expression ahead of the statement that naga has for it.
    fn initializer(&mut self, frame: &mut Frame<'k>, handle: Handle<Expression>) -> Result<Item<'k>> {
        for operand in operands(&frame.function.expressions[handle]) {
            if !frame.values.contains_key(&operand) {
                let item = self.deeper(|this| this.initializer(frame, operand))?;
                frame.define(operand, item);
            }
        }
        self.evaluate(Scope::Function(frame), handle)
    }

    pub fn block(&mut self, frame: &mut Frame<'k>, block: &'k Block) -> Result<()> {
        self.statements(frame, &block.span_iter().collect::<Vec<_>>())
    }

    pub fn statements(&mut self, frame: &mut Frame<'k>, statements: &Statements<'k>) -> Result<()> {
        self.deeper(|this| {
            statements.iter().try_for_each(|&(statement, &span)| {
                this.locate(span);
                this.code.spend(1)?;
                this.statement(frame, statement)
            })
        })
    }

    fn statement(&mut self, frame: &mut Frame<'k>, statement: &'k Statement) -> Result<()> {
        match *statement {
            Statement::Emit(ref range) => {
                for handle in range.clone() {
                    self.locate(frame.function.expressions.get_span(handle));
                    let item = self.evaluate(Scope::Function(frame), handle)?;
                    frame.define(handle, item);
                }
            }
            Statement::Store { pointer, value } => {
                self.get(frame, pointer)?.pointer().store(&self.get(frame, value)?)?
            }
            Statement::Block(ref block) => self.block(frame, block)?,
            Statement::If { condition, ref accept, ref reject } => {
                if !self.short_circuit(frame, condition, accept, reject)? {
                    self.branch(frame, condition, accept, reject)?;
                }
            }
            Statement::Switch { selector, ref cases } => self.switch(frame, selector, cases)?,
            Statement::Loop { ref body, ref continuing, break_if } => self.repeat(frame, body, continuing, break_if)?,
            Statement::Break => self.exit(frame.on_break),
            Statement::Continue => self.exit(frame.on_continue),
            Statement::Return { value } => {
                frame.result = value.map(|value| self.get(frame, value)).transpose()?;
                if let (Some((_, Some(variable))), Some(result)) = (&frame.on_return, &frame.result) {
                    variable.store(result)?;
                }
                self.exit(frame.on_return.as_ref().map(|(label, _)| *label));
            }
            Statement::Call { function, ref arguments, result } => {
                let arguments = arguments.iter().map(|&argument| self.get(frame, argument)).collect::<Result<_>>()?;
                let returned =
                    self.inline(&self.module.naga.functions[function], &self.module.info[function], arguments)?;
                if let (Some(result), Some(item)) = (result, returned) {
                    frame.define(result, item);
                }
            }
            Statement::DebugPrintf { ref format, ref arguments } => {
                let values = arguments.iter().map(|&argument| Ok(self.get(frame, argument)?.lane().value()));
                let values = values.collect::<Result<_>>()?;
                super::printf::print(&mut *self.code.builder(), format, values);
            }
            Statement::ImageStore { image, .. } | Statement::ImageAtomic { image, .. } => {
                return self.get(frame, image).and(Err(self.refuse("textures")));
            }
            Statement::Kill => return Err(self.refuse("`discard` statements")),
            Statement::CooperativeStore { .. } => return Err(self.refuse("cooperative matrices")),
            Statement::RayQuery { .. } | Statement::RayPipelineFunction(_) | Statement::HitObject { .. } => {
                return Err(self.refuse("ray queries"));
            }
            _ => self.collective(frame, statement)?,
        }
        Ok(())
    }
}
