//! Statements, control flow and inlined calls.

use naga::valid::FunctionInfo;
use naga::{AddressSpace, Block, Expression, Handle, Statement, SwitchCase, SwitchValue};
use rustc_hash::{FxHashMap, FxHashSet};

use super::expression::Scope;
use super::import::Importer;
use super::reach::{each_statement, inner_blocks, operands};
use crate::diagnostic::Result;
use crate::front::item::Item;
use crate::front::lane::Lane;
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
    defined: Vec<Handle<Expression>>,
    on_break: Option<Label>,
    on_continue: Option<Label>,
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

    fn block(&mut self, frame: &mut Frame<'k>, block: &'k Block) -> Result<()> {
        self.statements(frame, &block.span_iter().collect::<Vec<_>>())
    }

    fn statements(&mut self, frame: &mut Frame<'k>, statements: &Statements<'k>) -> Result<()> {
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

    fn exit(&self, label: Option<Label>) {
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
    fn branch(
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
    fn short_circuit(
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

    fn switch(&mut self, frame: &mut Frame<'k>, selector: Handle<Expression>, cases: &'k [SwitchCase]) -> Result<()> {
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

    fn repeat(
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
