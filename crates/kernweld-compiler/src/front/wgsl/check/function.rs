//! Functions, and what makes one a compute entry point.

use super::scope::Binding;
use super::{Checker, unsupported, word};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::syntax::{self, Attributes, Declaration, Field};
use crate::front::wgsl::tree::{Function, Input, Kernel, Statement, StatementKind};
use crate::front::wgsl::types::Type;

/// The built-in values of a compute shader, each with its number of `u32` lanes.
const INPUTS: [(&str, Input, u32); 11] = [
    ("global_invocation_id", Input::GlobalId, 3),
    ("global_invocation_index", Input::GlobalIndex, 1),
    ("local_invocation_id", Input::LocalId, 3),
    ("local_invocation_index", Input::LocalIndex, 1),
    ("workgroup_id", Input::WorkgroupId, 3),
    ("workgroup_index", Input::WorkgroupIndex, 1),
    ("num_workgroups", Input::WorkgroupCount, 3),
    ("subgroup_invocation_id", Input::SubgroupLane, 1),
    ("subgroup_size", Input::SubgroupSize, 1),
    ("subgroup_id", Input::SubgroupId, 1),
    ("num_subgroups", Input::SubgroupCount, 1),
];

fn builtin_name<'a>(attributes: &Attributes<'a>) -> Option<&'a str> {
    attributes.get("builtin")?.arguments.first().and_then(word)
}

/// The built-in value of a compute shader that these attributes ask for, if any.
pub fn input(attributes: &Attributes<'_>, ty: &Type) -> Result<Option<Input>> {
    let found = attributes.get("builtin").zip(INPUTS.into_iter().find(|each| Some(each.0) == builtin_name(attributes)));
    let Some((attribute, (name, input, lanes))) = found else { return Ok(None) };
    match Type::of_lanes(lanes, Scalar::U32.into()) {
        own if own == *ty => Ok(Some(input)),
        own => Err(Diagnostic::input(attribute.name.span, format!("`{name}` is `{own}`, not `{ty}`"))),
    }
}

impl<'a> Checker<'a> {
    pub fn function(&mut self, declaration: &Declaration<'a>, function: &syntax::Function<'a>) -> Result<Function> {
        let parameters = function.parameters.iter().map(|field| self.parameter(field)).collect::<Result<Vec<_>>>()?;
        let result = function.result.as_ref().map_or(Ok(Type::Void), |specifier| self.specified(specifier))?;
        if let Some(specifier) = function.result.as_ref().filter(|_| !result.traits().is_constructible) {
            return Err(Diagnostic::input(specifier.name.span, format!("a function cannot return `{result}`")));
        }
        let is_kernel = declaration.attributes.get("compute").is_some();
        let kernel = is_kernel.then(|| self.kernel(declaration, function, &parameters)).transpose()?;

        (self.scope.result, self.scope.exits.returns) = (Some(result.clone()), true);
        for (field, ty) in function.parameters.iter().zip(&parameters) {
            let id = self.scope.next_local();
            self.scope.declare(field.name, ty.clone(), Binding::Value(id))?;
        }
        let (body, behavior) = self.statements(&function.body)?;
        if behavior.goes_on && result != Type::Void {
            let message = format!("`{}` can reach its end without returning `{result}`", declaration.name.text);
            return Err(Diagnostic::input(declaration.name.span, message));
        }
        let ends_in_return = matches!(body.last(), Some(Statement { kind: StatementKind::Return(_), .. }));
        Ok(Function {
            must_use: declaration.attributes.get("must_use").is_some(),
            locals: self.scope.locals,
            returns_early: self.scope.returns != usize::from(ends_in_return) || result != Type::Void && !ends_in_return,
            parameters,
            result,
            body,
            kernel,
        })
    }

    fn parameter(&mut self, field: &Field<'a>) -> Result<Type> {
        match self.specified(&field.ty)? {
            ty if ty.traits().is_constructible || ty.is_handle() || matches!(ty, Type::Pointer(_)) => Ok(ty),
            ty => Err(Diagnostic::input(field.ty.name.span, format!("`{ty}` can only be passed by a pointer"))),
        }
    }

    fn kernel(&mut self, entry: &Declaration<'a>, function: &syntax::Function<'a>, types: &[Type]) -> Result<Kernel> {
        if let Some(result) = &function.result {
            return Err(Diagnostic::input(result.name.span, "a compute entry point returns nothing"));
        }
        if let Some(attribute) = entry.attributes.get("subgroup_size") {
            return Err(unsupported(attribute.name.span, "entry points that choose their subgroup size"));
        }
        let extents = entry.attributes.get("workgroup_size").map_or(&[][..], |attribute| &attribute.arguments);
        if !(1..=3).contains(&extents.len()) {
            let message = "a compute entry point needs `@workgroup_size`, with one to three numbers";
            return Err(Diagnostic::input(entry.name.span, message));
        }
        let workgroup_size = extents.iter().map(|extent| self.integer(extent)).collect::<Result<Vec<_>>>()?;
        for extent in workgroup_size.iter().filter(|extent| extent.constant().is_some()) {
            self.positive(extent, "a workgroup size")?;
        }
        let inputs =
            function.parameters.iter().zip(types).map(|(field, ty)| match (input(&field.attributes, ty)?, ty) {
                (None, Type::Struct(inputs)) if inputs.members.iter().all(|member| member.input.is_some()) => Ok(None),
                (None, _) => {
                    let message = format!("`{}` is not a built-in value of a compute shader", field.name.text);
                    let asked = builtin_name(&field.attributes).unwrap_or_default();
                    Err(Diagnostic::input(field.name.span, message).suggest(asked, INPUTS.map(|(name, ..)| name)))
                }
                (input, _) => Ok(input),
            });
        Ok(Kernel { workgroup_size, inputs: inputs.collect::<Result<_>>()? })
    }
}
