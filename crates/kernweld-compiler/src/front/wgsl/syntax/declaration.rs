//! Parses directives, declarations and attributes.

use super::parser::Parser;
use super::{Attribute, Attributes, Declaration, DeclarationKind, Field, Function, Name, Value};
use crate::diagnostic::{Diagnostic, Result};

pub(super) const OTHER_STAGES: [&str; 8] =
    ["vertex", "fragment", "mesh", "task", "ray_generation", "any_hit", "closest_hit", "miss"];

/// Those of the specification, and those that wgpu adds. Most mean nothing to a kernel.
const ATTRIBUTES: [&str; 21] = [
    "align",
    "binding",
    "blend_src",
    "builtin",
    "coherent",
    "compute",
    "diagnostic",
    "early_depth_test",
    "group",
    "id",
    "incoming_payload",
    "interpolate",
    "invariant",
    "location",
    "must_use",
    "payload",
    "per_primitive",
    "size",
    "subgroup_size",
    "volatile",
    "workgroup_size",
];

const WESL: &str = "imports and `@if` are WESL, and need a file whose name ends in `.wesl`";

impl<'s> Parser<'s> {
    /// Gives `None` for a directive. Every feature is always on, and one that is missing is refused where it is used.
    pub fn declaration(&mut self) -> Result<Option<Declaration<'s>>> {
        if self.eat("enable") || self.eat("requires") {
            return self.list(";", Self::word).map(|_| None);
        }
        if self.eat("diagnostic") {
            self.expect("(")?;
            self.list(")", Self::expression)?;
            return self.expect(";").map(|()| None);
        }
        if self.eat(";") {
            return Ok(None);
        }
        self.height = 0;
        let (attributes, start) = (self.attributes()?, self.peek().span);
        let (name, kind) = match self.peek().text {
            "const" | "override" | "var" => self.value().map(|value| (value.name, DeclarationKind::Value(value)))?,
            _ if self.eat("alias") => {
                let name = self.name()?;
                self.expect("=")?;
                (name, DeclarationKind::Alias(self.templated()?))
            }
            _ if self.eat("struct") => {
                let name = self.name()?;
                self.expect("{")?;
                (name, DeclarationKind::Struct(self.list("}", Self::field)?))
            }
            _ if self.eat("fn") => (self.name()?, DeclarationKind::Function(self.function()?)),
            _ if self.eat("const_assert") => {
                (Name { text: "", span: start }, DeclarationKind::Assert(self.expression()?))
            }
            word => {
                let error = self.expected("`const`, `override`, `var`, `alias`, `struct` or `fn`");
                return Err(if word == "import" { error.note(WESL) } else { error });
            }
        };
        if !matches!(kind, DeclarationKind::Struct(_) | DeclarationKind::Function(_)) {
            self.expect(";")?;
        }
        Ok(Some(Declaration { name, span: self.since(start), attributes, kind }))
    }

    pub fn value(&mut self) -> Result<Value<'s>> {
        let keyword = self.word()?;
        let keyword = self.template_of(keyword)?;
        if let Some(argument) = keyword.arguments.first().filter(|_| keyword.name.text != "var") {
            return Err(Diagnostic::input(argument.span, "only a `var` has an address space"));
        }
        let name = self.name()?;
        let ty = self.eat(":").then(|| self.templated()).transpose()?;
        let initializer = self.eat("=").then(|| self.expression()).transpose()?;
        Ok(Value { keyword, name, ty, initializer })
    }

    fn field(&mut self) -> Result<Field<'s>> {
        let (attributes, name) = (self.attributes()?, self.name()?);
        self.expect(":")?;
        Ok(Field { attributes, name, ty: self.templated()? })
    }

    fn function(&mut self) -> Result<Function<'s>> {
        self.expect("(")?;
        let parameters = self.list(")", Self::field)?;
        let result = self.eat("->").then(|| self.attributes().and_then(|_| self.templated())).transpose()?;
        Ok(Function { parameters, result, body: self.block()? })
    }

    pub fn attributes(&mut self) -> Result<Attributes<'s>> {
        let mut attributes = Attributes::default();
        while self.eat("@") {
            let name @ Name { text, span } = self.word()?;
            if !ATTRIBUTES.contains(&text) && !OTHER_STAGES.contains(&text) {
                let error = Diagnostic::input(span, format!("there is no attribute `@{text}`"));
                return Err(if text == "if" { error.note(WESL) } else { error.suggest(text, ATTRIBUTES) });
            }
            if text != "diagnostic" && attributes.get(text).is_some() {
                return Err(Diagnostic::input(span, format!("`@{text}` is given twice")));
            }
            let arguments = if self.eat("(") { self.list(")", Self::expression)? } else { Vec::new() };
            attributes.0.push(Attribute { name, arguments });
        }
        Ok(attributes)
    }
}
