//! Struct declarations.

use rustc_hash::FxHashMap;

use super::function::input;
use super::specifier::{is_storable_part, within_limits};
use super::{Checker, redeclared};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::wgsl::syntax::{Field, Name};
use crate::front::wgsl::types::{Member, Traits, Type, Unplaced};

impl<'a> Checker<'a> {
    pub fn structure(&mut self, name: Name<'a>, fields: &[Field<'a>]) -> Result<Type> {
        if fields.is_empty() {
            return Err(Diagnostic::input(name.span, "a struct needs a member"));
        }
        let (mut members, mut names) = (Vec::new(), FxHashMap::default());
        for field in fields {
            if let Some(first) = names.insert(field.name.text, field.name.span) {
                return Err(redeclared(field.name, first));
            }
            members.push(self.member(field, members.len() + 1 == fields.len())?);
        }
        within_limits(Type::structure(name.text.into(), members, false), name.span)
    }

    fn member(&mut self, field: &Field<'a>, is_last: bool) -> Result<Unplaced> {
        let ty = self.specified(&field.ty)?;
        let Traits { size, align, is_unsized, .. } = ty.traits();
        if !is_storable_part(&ty) || is_unsized && matches!(ty, Type::Struct(_)) {
            return Err(Diagnostic::input(field.ty.name.span, format!("a struct cannot hold `{ty}`")));
        }
        if is_unsized && !is_last {
            return Err(Diagnostic::input(field.name.span, "only the last member can be a runtime-sized array"));
        }
        let size = self.at_least(field, "size", size)?;
        let align = self.at_least(field, "align", align)?;
        if !align.is_power_of_two() {
            return Err(Diagnostic::input(field.name.span, format!("`@align` needs a power of two, not {align}")));
        }
        let input = input(&field.attributes, &ty)?;
        Ok(Unplaced { member: Member { name: field.name.text.into(), ty, offset: 0, input }, size, align })
    }

    /// The value of `@size` or `@align`, which may not go below the type's own.
    fn at_least(&mut self, field: &Field<'a>, name: &str, own: u64) -> Result<u64> {
        let Some(attribute) = field.attributes.get(name) else { return Ok(own) };
        let [argument] = &attribute.arguments[..] else {
            return Err(Diagnostic::input(attribute.name.span, format!("`@{name}` takes one number")));
        };
        let given = self.integer(argument)?;
        match self.positive(&given, &format!("`@{name}`"))?.into() {
            bytes if bytes >= own => Ok(bytes),
            _ => Err(Diagnostic::input(given.span, format!("`@{name}` must be at least {own} for this type"))),
        }
    }
}
