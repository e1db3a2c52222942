//! The WGSL front end, in three steps.
//!
//! | step | gives |
//! | --- | --- |
//! | `syntax` | a syntax tree, for WESL by way of the `wesl` crate |
//! | `check` | a typed `tree`, with constant expressions evaluated |
//! | `lower` | scalar IR for one entry point, with its helpers inlined and its overrides fixed |
//!
//! The specification decides what a program means, and the tests compare that with Chrome's compiler. No library
//! does this job: naga miscomputes some constants and layouts and refuses valid programs, and the `wesl` crates cannot
//! evaluate every built-in function, nor parse the strings and built-in values that kernels use.
//!
//! All three steps recurse as deep as the limits allow, which takes more than a default stack.

mod check;
mod compute;
mod lower;
mod syntax;
mod tree;
mod types;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::Arena;
use crate::diagnostic::{Diagnostic, FileId, Result, Sources, Span};
use crate::graph::{Function, Number, Texture};
use check::Checked;
pub use syntax::wesl::Package;
use tree::{Definition, Global, GlobalId, Role};

/// How deep expressions, blocks, calls and definitions may lie within each other.
const MAX_DEPTH: usize = 20_000;

fn too_deep(span: Span) -> Diagnostic {
    let excess = format!("expressions, blocks, calls and definitions are nested more than {MAX_DEPTH} deep");
    Diagnostic::unsupported(span, format!("{excess}, which is the limit"))
}

/// Values for overrides, by name, each with the place that gave it. A `bool` takes 0 or 1.
pub type Overrides = BTreeMap<String, (Number, Span)>;

/// The textures of bindings, by name, each with the place that gave it. One that is left out has a single texel.
pub type Textures = BTreeMap<String, (Texture, Span)>;

/// A WGSL file that is known to be valid.
pub struct Module {
    globals: Arena<GlobalId, Global>,
    has_narrow_views: bool,
}

/// A compute entry point of a [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry(GlobalId);

/// A binding or an override of an imported module goes by its own name, unless another has that name too.
fn shorten_arguments(globals: &mut [Global]) {
    let own = |global: &Global| {
        let is_argument = matches!(global.role, Role::Binding | Role::Override);
        global.name.rsplit("::").next().filter(|_| is_argument).map(str::to_owned)
    };
    let mut counts = BTreeMap::<String, usize>::new();
    globals.iter().filter_map(own).for_each(|name| *counts.entry(name).or_default() += 1);
    for global in globals {
        if let Some(name) = own(global).filter(|name| counts[name] == 1) {
            global.name = name;
        }
    }
}

impl Module {
    /// Joins files, declarations that were generated for the place given with them, and a WESL module with its imports.
    pub fn parse(
        sources: &mut Sources,
        files: &[FileId],
        (generated, span): (&str, Span),
        wesl: Option<Package<'_>>,
    ) -> Result<Module> {
        let linked = wesl.map(|package| syntax::wesl::link(package, sources)).transpose()?;
        let texts: Vec<_> = files.iter().map(|&file| (file, sources.text(file))).collect();
        let mut lexer = syntax::Lexer::default();
        texts.iter().try_for_each(|(file, text)| lexer.read(text, |range| Span::new(*file, range)))?;
        lexer.read(generated, |_| span)?;
        let mut declarations = syntax::parse(lexer)?;
        if let Some(linked) = &linked {
            declarations.extend(linked.declarations()?);
        }
        let Checked { mut globals, has_narrow_views } = check::check(&declarations)?;
        shorten_arguments(globals.items_mut());
        Ok(Module { globals, has_narrow_views })
    }

    fn names(&self, wanted: impl Fn(&Global) -> bool) -> impl Iterator<Item = &str> {
        self.globals.items().iter().filter(move |global| wanted(global)).map(|global| &*global.name)
    }

    fn find(&self, name: &str) -> Option<(GlobalId, &Global)> {
        let named = || self.globals.iter().filter(|(_, global)| global.name == name);
        // An imported binding may have the name of one of the root's functions or types.
        named().find(|(_, global)| !matches!(global.role, Role::Binding | Role::Override)).or_else(|| named().next())
    }

    fn definition(&self, id: GlobalId) -> Result<&Definition> {
        self.globals[id].definition.as_ref().map_err(Diagnostic::clone)
    }

    /// The declarations that one names, directly or through others, in the file's order.
    fn dependencies(&self, from: GlobalId) -> BTreeSet<GlobalId> {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![from]);
        while let Some(id) = pending.pop() {
            pending.extend(self.globals[id].uses.iter().filter(|&&used| reached.insert(used)));
        }
        reached
    }

    /// The names of the compute entry points.
    pub fn entry_points(&self) -> impl Iterator<Item = &str> {
        self.names(|global| global.role == Role::Kernel)
    }

    /// Finds a compute entry point. `span` is the place that asks for it.
    pub fn entry(&self, name: &str, span: Span) -> Result<Entry> {
        match self.find(name) {
            Some((id, Global { role: Role::Kernel, .. })) => Ok(Entry(id)),
            Some((_, Global { role: Role::Function, name_span, .. })) => {
                Err(Diagnostic::input(span, format!("`{name}` is not a compute entry point"))
                    .label(*name_span, "it has no `@compute` attribute"))
            }
            _ => {
                let known: Vec<_> = self.entry_points().collect();
                let listed = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                Err(Diagnostic::input(span, format!("the kernel file has no entry point `{name}`"))
                    .suggest(name, known)
                    .note(format!("its compute entry points are: {listed}")))
            }
        }
    }

    /// The names of the file's bindings and overrides, whether or not an entry point reaches them.
    pub fn argument_names(&self) -> impl Iterator<Item = &str> {
        self.names(|global| matches!(global.role, Role::Binding | Role::Override))
    }

    /// The names of the overrides that an entry point reaches, also through the defaults of others.
    pub fn overrides(&self, entry: Entry) -> Vec<&str> {
        let reached = self.dependencies(entry.0).into_iter().map(|id| &self.globals[id]);
        reached.filter(|global| global.role == Role::Override).map(|global| &*global.name).collect()
    }

    /// The textures that an entry point reaches, each with its declaration.
    pub fn textures(&self, entry: Entry) -> Vec<(&str, Span)> {
        let reached = self.dependencies(entry.0).into_iter().map(|id| &self.globals[id]);
        let is_texture =
            |global: &&Global| matches!(global.definition, Ok(Definition::Handle(types::Type::Texture(_))));
        reached.filter(is_texture).map(|global| (&*global.name, global.span)).collect()
    }

    pub fn type_names(&self) -> impl Iterator<Item = &str> {
        self.names(|global| matches!(global.definition, Ok(Definition::Type(_))))
    }

    /// Whether it is the name of a type that is or ends in a runtime-sized array.
    pub fn is_unsized(&self, name: &str) -> bool {
        matches!(self.find(name), Some((_, Global { definition: Ok(Definition::Type(ty)), .. })) if ty.traits().is_unsized)
    }

    pub fn import(&self, entry: Entry, overrides: &Overrides, textures: &Textures) -> Result<Function> {
        lower::import(self, entry.0, overrides, textures)
    }
}
