//! WGSL import. naga parses and validates a file; each entry point is then written out as scalar IR, with its helpers
//! inlined and its overrides fixed.
//!
//! Parsing and importing recurse as deep as the limits allow, which takes more than a default stack.

mod bits;
mod collective;
mod control;
mod expression;
mod import;
mod limits;
mod linear;
mod math;
mod printf;
mod reach;
mod statement;
mod text;
mod types;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::error::Error;

use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, ShaderStage};

use crate::diagnostic::{Diagnostic, FileId, Result, Sources, Span};
use crate::graph::{Function, Number};
use reach::Reach;
use text::Origin;

/// Values for overrides, by name, each with the place that gave it. A `bool` takes 0 or 1.
pub type Overrides = BTreeMap<String, (Number, Span)>;

/// A WGSL file that is known to be valid.
pub struct Module {
    naga: naga::Module,
    info: ModuleInfo,
    origin: Origin,
    /// Where each function is named.
    functions: BTreeMap<String, Span>,
}

/// A compute entry point of a [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry(usize);

impl Module {
    /// Joins files, and declarations that were generated for the place given with them.
    pub fn parse(sources: &Sources, files: &[FileId], generated: (&str, Span)) -> Result<Module> {
        let (joined, origin) = text::join(sources, files, generated);
        limits::check(&joined, &origin)?;
        let text::Prepared { text, functions } = text::prepare(&joined, &origin);
        let mut naga = naga::front::wgsl::parse_str(&text).map_err(|error| {
            let mut diagnostic = origin.diagnostic(error.message(), error.labels());
            diagnostic.notes.extend(error.notes().map(str::to_owned));
            diagnostic
        })?;
        // Arguments are bound by name, so numbers that clash or are missing do no harm.
        for ((_, global), binding) in naga.global_variables.iter_mut().zip(0..) {
            if matches!(global.space, AddressSpace::Storage { .. } | AddressSpace::Uniform | AddressSpace::Handle) {
                global.binding = Some(naga::ResourceBinding { group: 0, binding });
            }
        }
        // Uniforms are read as storage is, so they need none of the stricter layout.
        let checks =
            ValidationFlags::all() - ValidationFlags::CONTROL_FLOW_UNIFORMITY - ValidationFlags::STRUCT_LAYOUTS;
        let info = Validator::new(checks, Capabilities::all()).validate(&naga).map_err(|error| {
            let causes = std::iter::successors(Some(error.as_inner() as &dyn Error), |&error| error.source());
            let mut causes: Vec<String> = causes.map(ToString::to_string).collect();
            // naga lists both from the outside in, and the innermost is the culprit.
            let mut spans: Vec<_> = error.spans().map(|&(span, _)| (span, "")).collect();
            spans.reverse();
            spans.truncate(1);
            let mut diagnostic = origin.diagnostic(&causes.pop().unwrap_or_default(), spans.into_iter());
            diagnostic.notes.extend(causes.into_iter().rev());
            diagnostic
        })?;
        Ok(Module { naga, info, origin, functions })
    }

    /// The names of the compute entry points.
    pub fn entry_points(&self) -> impl Iterator<Item = &str> {
        self.naga.entry_points.iter().filter(|entry| entry.stage == ShaderStage::Compute).map(|entry| &*entry.name)
    }

    /// Finds a compute entry point. `span` is the place that asks for it.
    pub fn entry(&self, name: &str, span: Span) -> Result<Entry> {
        let wanted = |entry: &naga::EntryPoint| entry.name == name && entry.stage == ShaderStage::Compute;
        if let Some(index) = self.naga.entry_points.iter().position(wanted) {
            return Ok(Entry(index));
        }
        Err(match self.functions.get(name) {
            Some(&function) => Diagnostic::input(span, format!("`{name}` is not a compute entry point"))
                .label(function, "it has no `@compute` attribute"),
            None => {
                let known: Vec<_> = self.entry_points().collect();
                let listed = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                Diagnostic::input(span, format!("the kernel file has no entry point `{name}`"))
                    .suggest(name, known)
                    .note(format!("its compute entry points are: {listed}"))
            }
        })
    }

    /// The names of the file's bindings and overrides, whether or not an entry point reaches them.
    pub fn argument_names(&self) -> impl Iterator<Item = &str> {
        let globals = self.naga.global_variables.iter().map(|(_, global)| global);
        let bindings =
            globals.filter(|global| !matches!(global.space, AddressSpace::Private | AddressSpace::WorkGroup));
        let overrides = self.naga.overrides.iter().map(|(_, declared)| &declared.name);
        bindings.map(|global| &global.name).chain(overrides).filter_map(Option::as_deref)
    }

    /// The names of the overrides that an entry point reaches, also through the defaults of others.
    pub fn overrides(&self, entry: Entry) -> Vec<&str> {
        let reach = Reach::of(&self.naga, &self.naga.entry_points[entry.0]);
        reach.overrides.iter().filter_map(|&handle| self.naga.overrides[handle].name.as_deref()).collect()
    }

    pub fn type_names(&self) -> impl Iterator<Item = &str> {
        self.naga.types.iter().filter_map(|(_, ty)| ty.name.as_deref())
    }

    /// Whether it is the name of a type that is or ends in a runtime-sized array.
    pub fn is_unsized(&self, name: &str) -> bool {
        let types = &self.naga.types;
        types.iter().any(|(_, ty)| ty.name.as_deref() == Some(name) && ty.inner.is_dynamically_sized(types))
    }

    pub fn import(&self, entry: Entry, overrides: &Overrides) -> Result<Function> {
        import::import(self, entry.0, overrides)
    }
}
