//! Expressions that have no control flow.

use super::call::Frame;
use super::syntax::{Callee, Expr, Intrinsic, Kind, Operator, Range};
use super::value::{self, Operand, Value};
use super::{Importer, Outcome, refuse, shaped};
use crate::diagnostic::Result;
use crate::front::common::code::Code;
use crate::front::common::item::Item;
use crate::front::common::scalar_value::ScalarValue;
use crate::front::common::types::{self, Ty};
use crate::ir::Unary;

impl<'k> Importer<'k> {
    pub fn value(&mut self, frame: &mut Frame<'_, 'k>, expr: &Expr) -> Outcome<Value<'k>> {
        self.located(frame, expr, |this, frame| Ok(this.evaluate(frame, expr)?.read()?))
    }

    pub fn operand(&mut self, frame: &mut Frame<'_, 'k>, expr: &Expr) -> Outcome<Operand<'k>> {
        self.located(frame, expr, |this, frame| this.evaluate(frame, expr))
    }

    pub fn lane(&mut self, frame: &mut Frame<'_, 'k>, expr: &Expr) -> Outcome<ScalarValue<'k>> {
        Ok(self.value(frame, expr)?.lane(self.code)?)
    }

    /// Attributes what `work` emits to an expression.
    fn located<'f, T>(
        &mut self,
        frame: &mut Frame<'f, 'k>,
        &Expr((line, column), _): &Expr,
        work: impl FnOnce(&mut Self, &mut Frame<'f, 'k>) -> Outcome<T>,
    ) -> Outcome<T> {
        let outer = self.code.span();
        if !frame.instance.syntax.tracks_caller {
            self.code.locate(self.sources.point(frame.instance.syntax.file, line, column));
        }
        self.code.spend(1)?;
        let outcome = work(self, frame);
        self.code.locate(outer);
        outcome
    }

    fn values(&mut self, frame: &mut Frame<'_, 'k>, list: &[Expr]) -> Outcome<Vec<Value<'k>>> {
        list.iter().map(|expr| self.value(frame, expr)).collect()
    }

    fn evaluate(&mut self, frame: &mut Frame<'_, 'k>, Expr(_, kind): &Expr) -> Outcome<Operand<'k>> {
        let (code, instance) = (self.code, frame.instance);
        Ok(Operand::Value(match *kind {
            Kind::Local(local) => return frame.locals[local].clone().ok_or(super::Stop::Diverged),
            Kind::Deref(of) => return Ok(self.operand(frame, of)?.dereferenced()),
            Kind::Field(of, name) => return Ok(self.operand(frame, of)?.dereferenced().field(code, name)?),
            Kind::Index(list, index) => {
                let list = self.operand(frame, list)?.dereferenced();
                let index = self.value(frame, index)?;
                return Ok(match list {
                    Operand::Place(array) if array.shape().is_some() => {
                        Operand::Place(array.item_at(&shaped::coordinates(code, index)?))
                    }
                    list => self.item(list, index.lane(code)?)?,
                });
            }
            Kind::Slice(list, ref range) => return self.slice(frame, list, range),

            Kind::Constant(constant) => frame.constant(code, constant)?,
            Kind::Discard => Value::unit(),
            Kind::Print(arguments, placeholders, end) => {
                let lanes = self.values(frame, arguments)?.into_iter().map(|argument| argument.lane(code));
                let lanes: Vec<ScalarValue<'k>> = lanes.collect::<Result<_>>()?;
                let values =
                    placeholders.iter().map(|&(text, at, style)| (text.to_owned(), style, lanes[at].value())).collect();
                crate::ir::print_line(&mut *code.builder(), values, end.to_string());
                Value::unit()
            }
            Kind::Tuple(parts) => Value::tuple(self.values(frame, parts)?),
            Kind::Array(items) => {
                let items = self.values(frame, items)?.into_iter().map(|item| item.data(code));
                let (types, items): (Vec<Ty>, Vec<_>) = items.collect::<Result<_>>()?;
                Value::Data(
                    value::array(code, types[0].clone(), Some(items.len() as u64))?,
                    items.into_iter().collect(),
                )
            }
            Kind::Repeat(item, count) => {
                let count = frame.constant(code, count)?.lane(code)?.known_bits().unwrap_or_default();
                repeated(code, self.value(frame, item)?, count)?
            }
            Kind::Struct(ty, members, base) => self.structure(frame, ty, members, base)?,
            Kind::Borrow { is_mutable: false, of } => self.operand(frame, of)?.by_reference(),
            Kind::Borrow { is_mutable: true, of } => self.operand(frame, of)?.by_mutable_reference(code)?,
            Kind::Neg(of, callee) | Kind::Not(of, callee) => {
                let (op, of) =
                    (if matches!(kind, Kind::Neg(..)) { Unary::Neg } else { Unary::Not }, self.value(frame, of)?);
                self.unary(frame, op, callee, of)?
            }
            Kind::Binary(operator, left, right) => {
                let operands = [self.value(frame, left)?, self.value(frame, right)?];
                self.binary(frame, operator, operands)?
            }
            Kind::Cast(of, ty) => {
                let to = value::shape(code, &instance.types[ty])?;
                super::method::convert(code, self.value(frame, of)?, to)?
            }
            Kind::Assign(operator, target, source) => {
                let source = self.value(frame, source)?;
                self.assign(frame, operator, target, source)?;
                Value::unit()
            }
            Kind::Let(pattern, source) => {
                let source = self.value(frame, source)?;
                self.bind(frame, pattern, source)?.into()
            }
            Kind::Block(statements) => {
                statements.iter().try_fold(Value::unit(), |_, statement| self.value(frame, statement))?
            }
            Kind::Call { callee, is_method, arguments, result } => {
                self.call(frame, callee, is_method, arguments, result)?
            }
            Kind::And(left, right) => self.short_circuit(frame, left, true, right)?.into(),
            Kind::Or(left, right) => self.short_circuit(frame, left, false, right)?.into(),
            Kind::Branch(arms, otherwise) => self.branch(frame, arms, otherwise)?,
            Kind::Scope(label, body) => self.scope(frame, label, body)?,
            Kind::Loop(label, body) => self.repeat(frame, label, |this, frame| this.value(frame, body).map(drop))?,
            Kind::For(label, pattern, sequence, body) => self.for_each(frame, label, pattern, sequence, body)?,
            Kind::Break(label, result) => return self.leave(frame, label, result),
        }))
    }

    /// `list[index]`
    pub fn item(&mut self, list: Operand<'k>, index: ScalarValue<'k>) -> Result<Operand<'k>> {
        list.require_list(self.code)?;
        match list {
            Operand::Place(place) => Ok(Operand::Place(place.item(index))),
            Operand::Value(list) => {
                let (ty, list) = list.data(self.code)?;
                let item = self.code.index(&list, ty.clone(), index)?;
                Ok(Operand::Value(Value::Data(ty.part(0).clone(), item)))
            }
        }
    }

    fn slice(&mut self, frame: &mut Frame<'_, 'k>, list: &Expr, range: &Range) -> Outcome<Operand<'k>> {
        let list = self.operand(frame, list)?.dereferenced();
        list.require_list(self.code)?;
        let start = range.start.map_or(Ok(self.code.u32(0)), |start| self.lane(frame, start))?;
        let end = range.end.map(|end| self.lane(frame, end)).transpose()?;
        let end = end.map(|end| if range.is_inclusive { end + 1 } else { end });
        Ok(Operand::Place(list.in_memory(self.code)?.range(start, end)))
    }

    fn structure(
        &mut self,
        frame: &mut Frame<'_, 'k>,
        ty: usize,
        written: &[(&str, Expr)],
        base: Option<&Expr>,
    ) -> Outcome<Value<'k>> {
        let (code, ty) = (self.code, value::shape(self.code, &frame.instance.types[ty])?);
        let values = written.iter().map(|(_, member)| self.value(frame, member)).collect::<Outcome<Vec<_>>>()?;
        let base = base.map(|base| self.operand(frame, base)).transpose()?;
        let member = |index: u32| {
            let name = match &ty.kind {
                types::Kind::Struct(members) => &members[index as usize].name,
                _ => ["x", "y", "z", "w"][index as usize],
            };
            let value = match (written.iter().position(|(written, _)| *written == name), &base) {
                (Some(position), _) => values[position].clone(),
                (None, Some(base)) => base.part(code, index)?.read()?,
                (None, None) => return Err(refuse(code, "call this function", "give it a name in lower case")),
            };
            Ok(value.data(code)?.1)
        };
        let item = (0..ty.parts()).map(member).collect::<Result<_>>()?;
        Ok(Value::Data(ty, item))
    }

    fn assign(
        &mut self,
        frame: &mut Frame<'_, 'k>,
        operator: Option<Operator>,
        target: &Expr,
        source: Value<'k>,
    ) -> Outcome<()> {
        let code = self.code;
        match target.1 {
            Kind::Discard => return Ok(()),
            Kind::Tuple(parts) | Kind::Array(parts) => {
                let source = Operand::Value(source);
                let mut parts = parts.iter().zip(0..);
                return parts
                    .try_for_each(|(part, index)| self.assign(frame, None, part, source.part(code, index)?.read()?));
            }
            // The first assignment to a variable that was declared with no value.
            Kind::Local(local) if frame.locals[local].is_none() => {
                frame.locals[local] = Some(Operand::Place(source.spill(code)?));
                return Ok(());
            }
            _ => {}
        }
        let Operand::Place(place) = self.operand(frame, target)? else {
            return Err(refuse(code, "change what a reference refers to", "bind the new one with `let`").into());
        };
        match operator {
            Some(operator) => self.update(frame, operator, place, source),
            None => Ok(source.store(code, &place)?),
        }
    }
}

/// Whether evaluating it where it would have been skipped changes nothing, and touches no buffer's items.
pub(super) fn is_harmless(frame: &Frame<'_, '_>, Expr(_, kind): &Expr) -> bool {
    let harmless = |expr| is_harmless(frame, expr);
    match *kind {
        Kind::Constant(_) | Kind::Local(_) => true,
        Kind::Neg(_, callee) | Kind::Not(_, callee) | Kind::Binary(Operator::Arithmetic(_, callee), ..)
            if !matches!(frame.instance.callees[callee](), Callee::BuiltIn) =>
        {
            false
        }
        Kind::Field(of, _) | Kind::Neg(of, _) | Kind::Not(of, _) | Kind::Cast(of, _) => harmless(of),
        Kind::Binary(_, left, right) | Kind::And(left, right) | Kind::Or(left, right) => {
            harmless(left) && harmless(right)
        }
        Kind::Call { callee, arguments, .. } => {
            let is_pure = match frame.instance.callees[callee]() {
                Callee::Method(method) => !method.stores() && method.edge().is_none(),
                Callee::Swizzle(_) => true,
                Callee::Intrinsic(Intrinsic::Builtin(_) | Intrinsic::LocalIndex) => true,
                _ => false,
            };
            is_pure && arguments.iter().all(harmless)
        }
        _ => false,
    }
}

fn repeated<'k>(code: &'k Code, item: Value<'k>, count: u64) -> Result<Value<'k>> {
    fn is_zero(item: &Item<'_>) -> bool {
        match item {
            Item::ScalarValue(lane) => lane.known_bits() == Some(0),
            Item::Parts(parts) => parts.iter().all(is_zero),
            other => matches!(other, Item::Zero(_)),
        }
    }
    let (ty, item) = item.data(code)?;
    let ty = value::array(code, ty, Some(count))?;
    if is_zero(&item) {
        return Ok(Value::Data(ty.clone(), Item::Zero(ty)));
    }
    code.spend(count)?;
    Ok(Value::Data(ty, (0..count).map(|_| item.clone()).collect()))
}
