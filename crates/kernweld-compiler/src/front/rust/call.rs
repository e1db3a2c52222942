//! Calls. A helper is inlined.

use super::control::Target;
use super::syntax::{Callee, Expr, Instance, Receiver};
use super::value::{self, Operand, Value};
use super::{Importer, Outcome, refuse};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::common::code::Code;

/// How many calls may lie within each other.
const MAX_CALLS: usize = 200;

/// One inlined call.
pub(super) struct Frame<'f, 'k> {
    pub instance: &'f Instance,
    /// `None` until it has a value.
    pub locals: Vec<Option<Operand<'k>>>,
    pub targets: Vec<Option<Target<'k>>>,
}

impl<'k> Frame<'_, 'k> {
    pub fn constant(&self, code: &'k Code, constant: usize) -> Result<Value<'k>> {
        Value::constant(code, &self.instance.constants[constant])
    }
}

impl<'k> Importer<'k> {
    pub fn inline(&mut self, instance: &Instance, arguments: Vec<Value<'k>>) -> Outcome<Value<'k>> {
        let syntax = instance.syntax;
        if self.calls == MAX_CALLS {
            let what = format!("nest calls more than {MAX_CALLS} deep, as `{}` does", syntax.name);
            return Err(refuse(self.code, &what, "write recursion as a loop").into());
        }
        let targets = (0..syntax.labels).map(|_| None).collect();
        let mut frame = Frame { instance, locals: vec![None; syntax.locals], targets };
        for (pattern, argument) in syntax.parameters.iter().zip(arguments) {
            self.bind(&mut frame, pattern, argument)?;
        }
        self.calls += 1;
        let result = self.value(&mut frame, &syntax.body);
        self.calls -= 1;
        result
    }

    pub fn call(
        &mut self,
        frame: &mut Frame<'_, 'k>,
        callee: usize,
        is_method: bool,
        arguments: &[Expr],
        result: Option<usize>,
    ) -> Outcome<Value<'k>> {
        let (code, callee) = (self.code, frame.instance.callees[callee]());
        let receiver = match &callee {
            Callee::Helper(helper) => helper.syntax.receiver,
            Callee::Method(method) if method.is_of_lists() || method.is_of_shaped() => Receiver::Shared,
            _ => Receiver::Value,
        };
        let mut values = Vec::new();
        for argument in arguments {
            values.push(if is_method && values.is_empty() {
                let operand = self.operand(frame, argument)?.dereferenced();
                match receiver {
                    Receiver::Value => operand.read()?,
                    Receiver::Shared => operand.by_reference(),
                    Receiver::Mutable => operand.by_mutable_reference(code)?,
                }
            } else {
                self.value(frame, argument)?
            });
        }
        match callee {
            Callee::Helper(helper) => self.inline(&helper, values),
            Callee::Intrinsic(intrinsic) => Ok(self.intrinsic(&intrinsic, values)?),
            Callee::Method(method) => {
                let result = result.map(|ty| value::shape(code, &frame.instance.types[ty])).transpose()?;
                Ok(method.call(code, values, result)?)
            }
            Callee::Swizzle(lanes) => {
                let vector = values.remove(0).number(code)?.lanes();
                Ok(Value::numeric(lanes.into_iter().map(|lane| vector[lane as usize]).collect()))
            }
            Callee::Unmarked(what) => Err(unmarked(code, what).into()),
            Callee::BuiltIn => unreachable!("only an operator is built in"),
        }
    }
}

pub(super) fn unmarked(code: &Code, what: &str) -> Diagnostic {
    refuse(
        code,
        &format!("use {what} on this type"),
        "put `#[helper]` on its `impl` block, and on a trait that bounds the type",
    )
}
