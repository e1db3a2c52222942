//! What names mean within one declaration.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Checker, builtin, redeclared, specifier, texture, unsupported};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::wgsl::syntax::{Name, Templated};
use crate::front::wgsl::tree::{Constant, Definition, Expression, ExpressionKind, GlobalId, LocalId};
use crate::front::wgsl::types::Type;

#[derive(Default)]
pub struct Scope<'a> {
    pub uses: BTreeSet<GlobalId>,
    /// The function's result type. Outside a function there is none, and only constants and overrides have values.
    pub result: Option<Type>,
    pub locals: usize,
    pub returns: usize,
    pub exits: Allowed,
    /// The locals whose declarations a `continue` may skip, while a `continuing` block is checked.
    pub skipped: Vec<Range<LocalId>>,
    /// Whether this is the right operand of a `&&` or `||` that a constant has decided. It then cannot overflow.
    pub is_unevaluated: bool,
    /// For each name, its declarations that are in scope, the innermost last.
    names: FxHashMap<&'a str, Vec<Local>>,
    /// The names that each open block declares.
    blocks: Vec<Vec<&'a str>>,
}

/// The statements that may leave the present block.
#[derive(Clone, Copy, Default)]
pub struct Allowed {
    pub breaks: bool,
    pub continues: bool,
    pub returns: bool,
}

struct Local {
    binding: Binding,
    ty: Type,
    span: Span,
    depth: usize,
}

#[derive(Clone)]
pub enum Binding {
    Constant(Constant),
    Value(LocalId),
    Variable(LocalId),
}

pub enum Meaning {
    Value(Expression),
    Type(Type),
    Function(GlobalId),
    /// The file does not declare it. WGSL may.
    Undeclared,
}

/// Where a name stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    Value,
    Type,
    Callee,
}

/// How the names of what kernweld lacks begin.
const LACKING: [(&str, Position, &[&str]); 13] = [
    ("cube textures", Position::Type, &["texture_cube", "texture_depth_cube"]),
    ("multisampled textures", Position::Type, &["texture_multisampled", "texture_depth_multisampled"]),
    ("external textures", Position::Type, &["texture_external"]),
    ("texel buffers", Position::Type, &["texel_buffer"]),
    ("texture atomics", Position::Callee, &["textureAtomic"]),
    ("multisampled textures", Position::Callee, &["textureNumSamples"]),
    ("binding arrays", Position::Type, &["binding_array"]),
    ("derivatives", Position::Callee, &["dpdx", "dpdy", "fwidth"]),
    ("cooperative matrices", Position::Type, &["coop_mat", "subgroup_matrix"]),
    ("cooperative matrices", Position::Callee, &["coop", "subgroupMatrix"]),
    ("ray queries", Position::Value, &["RAY_"]),
    ("ray queries", Position::Type, &["acceleration_structure", "ray_query", "hit_object", "RayDesc", "RayInters"]),
    (
        "ray queries",
        Position::Callee,
        &["rayQuery", "RayDesc", "RayInters", "hitObject", "traceRay", "reorderThread", "getCommitted", "getCandidate"],
    ),
];

impl<'a> Scope<'a> {
    pub fn next_local(&mut self) -> LocalId {
        self.locals += 1;
        self.locals - 1
    }

    pub fn declare(&mut self, name: Name<'a>, ty: Type, binding: Binding) -> Result<()> {
        let (shadowed, depth) = (self.names.entry(name.text).or_default(), self.blocks.len());
        if let Some(first) = shadowed.last().filter(|first| first.depth == depth) {
            return Err(redeclared(name, first.span));
        }
        shadowed.push(Local { binding, ty, span: name.span, depth });
        self.blocks.last_mut().into_iter().for_each(|block| block.push(name.text));
        Ok(())
    }

    fn local(&self, Name { text, span }: Name<'a>) -> Option<Result<Expression>> {
        let local = self.names.get(text)?.last()?;
        let kind = match local.binding.clone() {
            Binding::Value(id) | Binding::Variable(id) if self.skipped.iter().any(|ids| ids.contains(&id)) => {
                let message = format!("a `continue` may skip the declaration of `{text}`");
                return Some(Err(Diagnostic::input(span, message).label(local.span, "declared here")));
            }
            Binding::Constant(constant) => ExpressionKind::Constant(constant),
            Binding::Value(id) => ExpressionKind::Local(id),
            Binding::Variable(id) => ExpressionKind::Variable(id),
        };
        Some(Ok(Expression { kind, ty: local.ty.clone(), span }))
    }
}

impl<'a> Checker<'a> {
    /// Runs `check` in a block, whose declarations end with it.
    pub fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scope.blocks.push(Vec::new());
        let checked = check(self);
        for name in self.scope.blocks.pop().unwrap_or_default() {
            self.scope.names.get_mut(name).and_then(Vec::pop);
        }
        checked
    }

    pub fn meaning(&mut self, named: &Templated<'a>) -> Result<Meaning> {
        let Name { text, span } = named.name;
        let meaning = match (self.scope.local(named.name), self.names.get(text)) {
            (Some(local), _) => Meaning::Value(local?),
            (None, Some(&id)) => self.global_meaning(id, named.name)?,
            (None, None) => return Ok(Meaning::Undeclared),
        };
        if !named.arguments.is_empty() {
            return Err(Diagnostic::input(span, format!("`{text}` takes no template arguments"))
                .note("if `<` and `>` are meant to compare, put parentheses around each comparison"));
        }
        Ok(meaning)
    }

    fn global_meaning(&mut self, id: GlobalId, Name { text, span }: Name<'a>) -> Result<Meaning> {
        let value = |kind, ty| Meaning::Value(Expression { kind, ty, span });
        Ok(match self.definition(id, span)? {
            Definition::Constant(ty, constant) => value(ExpressionKind::Constant(constant.clone()), ty.clone()),
            Definition::Override(scalar, _) => value(ExpressionKind::Override(id), (*scalar).into()),
            Definition::Variable(view, _) => {
                let reference = value(ExpressionKind::Global(id), Type::Reference(view.clone()));
                return self.require_function(text, span).map(|()| reference);
            }
            Definition::Handle(ty) => {
                let handle = value(ExpressionKind::Global(id), ty.clone());
                return self.require_function(text, span).map(|()| handle);
            }
            Definition::Type(ty) => Meaning::Type(ty.clone()),
            Definition::Function(function) if function.kernel.is_none() => Meaning::Function(id),
            _ => return Err(Diagnostic::input(span, format!("`{text}` is an entry point, which cannot be called"))),
        })
    }

    pub fn require_function(&self, name: &str, span: Span) -> Result<()> {
        let outside = || Diagnostic::input(span, format!("`{name}` is not constant, so only a function can use it"));
        self.scope.result.as_ref().map(drop).ok_or_else(outside)
    }

    /// The error for a name that means nothing where it stands.
    pub fn undeclared(&self, Name { text, span }: Name<'a>, position: Position) -> Diagnostic {
        let is_lacking =
            |(_, at, starts): &&(_, _, &[&str])| *at == position && starts.iter().any(|start| text.starts_with(start));
        if let Some((feature, ..)) = LACKING.iter().find(is_lacking) {
            return unsupported(span, feature);
        }
        let locals = self.scope.names.iter().filter(|(_, locals)| !locals.is_empty()).map(|(name, _)| *name);
        let mut known: Vec<&str> = locals.chain(self.names.keys().copied()).collect();
        match position {
            Position::Value => {}
            Position::Type => known.extend(specifier::COMMON),
            Position::Callee => {
                known.extend(specifier::COMMON.into_iter().chain(builtin::names()).chain(texture::names()))
            }
        }
        Diagnostic::input(span, format!("`{text}` is not declared")).suggest(text, known)
    }
}
