//! Expressions.

use std::sync::Arc;

use super::Importer;
use crate::diagnostic::Result;
use crate::front::common::item::Item;
use crate::front::common::place::Place;
use crate::front::common::scalar::Scalar;
use crate::front::common::scalar_value::ScalarValue;
use crate::front::wgsl::compute::known;
use crate::front::wgsl::tree::{Constant, Definition, Expression, ExpressionKind, Intrinsic};
use crate::front::wgsl::types::{Space, Type};
use crate::ir::print_line;

/// A reference is a pointer, or for a swizzle a pointer to each of its lanes.
pub fn load<'k>(reference: &Item<'k>) -> Result<Item<'k>> {
    match reference {
        Item::Parts(lanes) => lanes.iter().map(load).collect(),
        place => place.pointer().load(),
    }
}

pub fn store<'k>(reference: &Item<'k>, value: &Item<'k>) -> Result<()> {
    match reference {
        Item::Parts(lanes) => lanes.iter().zip(value.parts()).try_for_each(|(lane, value)| store(lane, value)),
        place => place.pointer().store(value),
    }
}

/// Whether evaluating it changes nothing, is never out of bounds, and races with nothing.
fn is_harmless(expression: &Expression) -> bool {
    match &expression.kind {
        ExpressionKind::Constant(_) | ExpressionKind::Override(_) | ExpressionKind::Variable(_) => true,
        ExpressionKind::Local(_) => !matches!(expression.ty, Type::Reference(_)),
        ExpressionKind::Global(_) => {
            let (Type::Reference(view) | Type::Pointer(view)) = &expression.ty else { return false };
            matches!(view.space, Space::Uniform | Space::Immediate | Space::Private)
        }
        ExpressionKind::Load(base) | ExpressionKind::Part(base, _) | ExpressionKind::Swizzle(base, _) => {
            is_harmless(base)
        }
        ExpressionKind::Apply(_, arguments) => arguments.iter().all(is_harmless),
        ExpressionKind::ShortCircuit { left, right, .. } => is_harmless(right) && is_harmless(left),
        ExpressionKind::Intrinsic(intrinsic, arguments) => {
            *intrinsic == Intrinsic::ArrayLength && arguments.iter().all(is_static_pointer)
        }
        ExpressionKind::Index(..) | ExpressionKind::Call(..) | ExpressionKind::Print(..) => false,
    }
}

/// Whether working it out takes no index and no call.
fn is_static_pointer(expression: &Expression) -> bool {
    match &expression.kind {
        ExpressionKind::Part(base, _) => is_static_pointer(base),
        other => matches!(other, ExpressionKind::Global(_) | ExpressionKind::Local(_)),
    }
}

impl<'k> Importer<'k> {
    pub fn evaluate(&mut self, expression: &Expression) -> Result<Item<'k>> {
        self.code.spend(1)?;
        self.deeper(|this| this.evaluate_here(expression))
    }

    /// Evaluates operands from left to right, and attributes what follows to the expression that has them.
    fn operands<'e>(
        &mut self,
        of: &Expression,
        operands: impl IntoIterator<Item = &'e Expression>,
    ) -> Result<Vec<Item<'k>>> {
        let items = operands.into_iter().map(|operand| self.evaluate(operand)).collect();
        self.code.locate(of.span);
        items
    }

    fn evaluate_here(&mut self, expression: &Expression) -> Result<Item<'k>> {
        let code = self.code;
        match &expression.kind {
            ExpressionKind::Constant(constant) => self.constant(constant, &expression.ty),
            ExpressionKind::Override(id) => self.override_value(*id),
            ExpressionKind::Global(id) => Ok(self.globals[id].clone()),
            ExpressionKind::Variable(id) | ExpressionKind::Local(id) => Ok(self.frame.local(*id)),
            ExpressionKind::Load(reference) => load(&self.operands(expression, [&**reference])?[0]),
            ExpressionKind::Part(base, index) => self.operands(expression, [&**base])?[0].part(code, *index),
            ExpressionKind::Swizzle(vector, lanes) => {
                let vector = &self.operands(expression, [&**vector])?[0];
                lanes.iter().map(|&lane| vector.part(code, lane)).collect()
            }
            ExpressionKind::Index(list, index) => match &self.operands(expression, [&**list, index])?[..] {
                [Item::Pointer(place), index] => Ok(Item::Pointer(place.item(index.lane()))),
                items => {
                    let ty = self.ty(&list.ty)?;
                    code.index(&items[0], ty, items[1].lane())
                }
            },
            ExpressionKind::Apply(operation, arguments) => Ok(operation.apply(&self.operands(expression, arguments)?)),
            ExpressionKind::ShortCircuit { decides, left, right } => {
                let left = self.operands(expression, [&**left])?[0].lane();
                self.short_circuit(expression, *decides, left, right)
            }
            ExpressionKind::Call(id, arguments) => {
                let Definition::Function(function) = self.module.definition(*id)? else {
                    unreachable!("not a function")
                };
                let arguments = self.operands(expression, arguments)?;
                self.inline(function, arguments)
            }
            &ExpressionKind::Intrinsic(Intrinsic::Texture(call), ref arguments) => {
                let Type::Texture(declared) = arguments[0].ty else { unreachable!("the first argument is a texture") };
                let arguments = self.operands(expression, arguments)?;
                self.texture_call(call, declared, &arguments)
            }
            ExpressionKind::Intrinsic(intrinsic, arguments) => {
                let arguments = self.operands(expression, arguments)?;
                self.intrinsic(*intrinsic, &arguments, &expression.ty)
            }
            ExpressionKind::Print(format, arguments) => {
                let values = self.operands(expression, arguments)?.into_iter().map(|value| value.lane().value());
                let pieces =
                    format.before.iter().zip(values).map(|((text, style), value)| (text.clone(), *style, value));
                let pieces = pieces.collect();
                print_line(&mut *code.builder(), pieces, format.end.clone());
                Ok(Item::nothing())
            }
        }
    }

    fn constant(&mut self, constant: &Constant, ty: &Type) -> Result<Item<'k>> {
        let parts = match constant {
            _ if ty.component().is_some() => return Ok(known(self.code, constant, ty)),
            Constant::Parts(parts) => parts,
            _ => return Ok(Item::zero(self.code, &self.ty(ty)?)),
        };
        let address = Arc::as_ptr(parts).cast();
        if !self.constants.contains_key(&address) {
            let item =
                parts.iter().enumerate().map(|(n, part)| self.constant(part, &ty.part(n))).collect::<Result<_>>()?;
            self.constants.insert(address, item);
        }
        Ok(self.constants[&address].clone())
    }

    /// Where evaluating the right operand anyway is harmless, this is one operation, which the analysis can read.
    fn short_circuit(
        &mut self,
        whole: &Expression,
        decides: bool,
        left: ScalarValue<'k>,
        right: &Expression,
    ) -> Result<Item<'k>> {
        let code = self.code;
        match left.known_bits() {
            Some(truth) if truth == u64::from(decides) => return Ok(left.into()),
            Some(_) => return self.evaluate(right),
            None if is_harmless(right) => {
                let right = self.operands(whole, [right])?[0].lane();
                return Ok(if decides { left | right } else { left & right }.into());
            }
            None => {}
        }
        let result = Place::private(code, self.ty(&Scalar::Bool.into())?);
        code.begin_if(if decides { !left } else { left });
        result.store(&self.evaluate(right)?)?;
        code.builder().begin_else();
        result.store(&code.bool(decides).into())?;
        code.builder().end();
        result.load()
    }
}
