//! Resolves names, checks types and evaluates constant expressions, by the rules of the WGSL specification.
//!
//! Declarations may stand in any order, so each is checked when it is first named. One that needs something that
//! kernweld lacks, such as a ray query, keeps that error in place of its definition and hands it on to those that name
//! it. The rest of the file stays usable.

mod access;
mod builtin;
mod call;
mod constant;
mod construct;
mod expression;
mod function;
mod memory;
mod operator;
mod overload;
mod print;
mod scope;
mod specifier;
mod statement;
mod structure;
mod texture;
mod variable;

use rustc_hash::FxHashMap;

use super::syntax::{self, Declaration, DeclarationKind, Name};
use super::tree::{Definition, Global, GlobalId, Role};
use super::{MAX_DEPTH, too_deep};
use crate::diagnostic::{Blame, Diagnostic, Result, Span};
use crate::front::common::code::Code;
use crate::{Arena, Id};
use scope::Scope;

struct Checker<'a> {
    declarations: &'a [Declaration<'a>],
    names: FxHashMap<&'a str, GlobalId>,
    states: Arena<GlobalId, State>,
    /// That of the declaration that is being checked.
    scope: Scope<'a>,
    depth: usize,
    /// How many scalars of constants have been converted.
    converted: u64,
    /// What known lanes refer to. Nothing is written to it.
    code: &'a Code,
    has_narrow_views: bool,
}

enum State {
    Unchecked,
    Checking,
    Checked(Box<Global>),
}

pub struct Checked {
    pub globals: Arena<GlobalId, Global>,
    /// Whether a `bufferView` reaches a 16-bit scalar.
    pub has_narrow_views: bool,
}

pub fn check(declarations: &[Declaration<'_>]) -> Result<Checked> {
    let mut names = FxHashMap::default();
    for (index, Declaration { name, .. }) in declarations.iter().enumerate() {
        if let Some(first) = names.insert(name.text, GlobalId::new(index)).filter(|_| !name.text.is_empty()) {
            return Err(redeclared(*name, declarations[first.index()].name.span));
        }
    }
    let mut checker = Checker {
        declarations,
        names,
        states: declarations.iter().map(|_| State::Unchecked).collect(),
        scope: Scope::default(),
        depth: 0,
        converted: 0,
        code: &Code::new(Span::NONE),
        has_narrow_views: false,
    };
    checker.states.ids().try_for_each(|id| checker.check_global(id, Span::NONE))?;
    let states = checker.states.items_mut().iter_mut().map(|state| std::mem::replace(state, State::Unchecked));
    let globals = states.filter_map(|state| if let State::Checked(global) = state { Some(*global) } else { None });
    Ok(Checked { globals: globals.collect(), has_narrow_views: checker.has_narrow_views })
}

fn redeclared(name: Name<'_>, first: Span) -> Diagnostic {
    Diagnostic::input(name.span, format!("`{}` is declared twice", name.text)).label(first, "first declared here")
}

fn unsupported(span: Span, feature: &str) -> Diagnostic {
    Diagnostic::unsupported(span, format!("{feature} are not supported"))
}

fn role(declaration: &Declaration<'_>) -> Role {
    match &declaration.kind {
        DeclarationKind::Function(_) if declaration.attributes.get("compute").is_some() => Role::Kernel,
        DeclarationKind::Function(_) => Role::Function,
        DeclarationKind::Value(value) => match (value.keyword.name.text, value.keyword.arguments.first()) {
            ("override", _) => Role::Override,
            ("var", space) if !matches!(space.and_then(word), Some("private" | "workgroup")) => Role::Binding,
            _ => Role::Other,
        },
        _ => Role::Other,
    }
}

/// The text of an expression that is one plain name.
fn word<'a>(expression: &syntax::Expression<'a>) -> Option<&'a str> {
    match &expression.kind {
        syntax::ExpressionKind::Named(named) if named.arguments.is_empty() => Some(named.name.text),
        _ => None,
    }
}

impl<'a> Checker<'a> {
    /// Runs one level of a recursion that the input drives.
    fn deeper<T>(&mut self, span: Span, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep(span));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// The definition of a declaration that the present one names at `span`.
    fn definition(&mut self, id: GlobalId, span: Span) -> Result<&Definition> {
        self.scope.uses.insert(id);
        self.deeper(span, |this| this.check_global(id, span))?;
        let State::Checked(global) = &self.states[id] else { unreachable!("it was just checked") };
        global.definition.as_ref().map_err(|error| match global.role {
            Role::Binding => error.clone().label(span, format!("`{}` is used here", global.name)),
            _ => error.clone(),
        })
    }

    fn check_global(&mut self, id: GlobalId, named_at: Span) -> Result<()> {
        let declaration = &self.declarations[id.index()];
        let Name { text, span: name_span } = declaration.name;
        match self.states[id] {
            State::Checked(_) => return Ok(()),
            State::Checking => {
                return Err(Diagnostic::input(named_at, format!("`{text}` depends on itself"))
                    .label(name_span, "declared here")
                    .note("WGSL has no recursion"));
            }
            State::Unchecked => self.states[id] = State::Checking,
        }
        let outer = std::mem::take(&mut self.scope);
        let definition = match self.define(declaration) {
            Err(error) if error.blame != Blame::Unsupported || text.is_empty() => return Err(error),
            definition => definition,
        };
        let uses = std::mem::replace(&mut self.scope, outer).uses;
        let (span, role) = (declaration.span, role(declaration));
        self.states[id] = State::Checked(Global { name: text.into(), span, name_span, role, definition, uses }.into());
        Ok(())
    }

    fn define(&mut self, declaration: &'a Declaration<'a>) -> Result<Definition> {
        match &declaration.kind {
            DeclarationKind::Value(value) => self.global_value(value),
            DeclarationKind::Alias(specifier) => self.specified(specifier).map(Definition::Type),
            DeclarationKind::Struct(fields) => self.structure(declaration.name, fields).map(Definition::Type),
            DeclarationKind::Assert(claim) => self.assert(claim).map(|()| Definition::Nothing),
            DeclarationKind::Function(_) if declaration.attributes.is_other_stage() => Ok(Definition::Nothing),
            DeclarationKind::Function(function) => self.function(declaration, function).map(Definition::Function),
        }
    }
}
