//! The kernels of one graph. Each WGSL text is parsed once, and each entry point imported once for each set of
//! overrides and textures, so that launches share their bodies.

use std::any::TypeId;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, FileId, Result, Sources, Span};
use kernweld_compiler::front::rust::Shapes;
use kernweld_compiler::front::wgsl::{Entry, Module, Overrides, Package, Textures};
use kernweld_compiler::graph::{Function, Layout, Leaf, Texture};
use kernweld_compiler::ir::MAX_STATEMENTS;

use super::Constant;
use super::document::{self, unsupported};
use super::expression::is_name;
use super::imports::Imports;

/// Of all the distinct kernels of one graph together.
const MAX_GRAPH_STATEMENTS: usize = 10 * MAX_STATEMENTS;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WgslText {
    File(PathBuf),
    Given {
        name: String,
        text: Arc<str>,
    },
    /// The WESL module `constants`, which kernweld writes from a launch's defines.
    Defines(Arc<str>),
}

/// Texts that are joined, and declarations of kernweld's making.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WgslSource {
    pub texts: Vec<WgslText>,
    pub generated: String,
    /// For WESL: the folder that `package` is, where that is not the last text's own, and the features that are on.
    pub package: Option<PathBuf>,
    pub features: Vec<String>,
}

impl WgslSource {
    pub fn new(texts: Vec<WgslText>, package: Option<PathBuf>) -> WgslSource {
        WgslSource { texts, generated: String::new(), package, features: Vec::new() }
    }

    pub fn define(&mut self, name: &str, constant: Constant, span: Span) -> Result<()> {
        let literal = match constant {
            _ if !is_name(name) => return Err(Diagnostic::input(span, format!("`{name}` cannot name a constant"))),
            Constant::Number(number) if !number.to_f64().is_finite() => {
                return Err(Diagnostic::input(
                    span,
                    format!("the constant `{name}` is {number}, which WGSL cannot write"),
                ));
            }
            Constant::Number(number) => number.to_string(),
            Constant::Bool(truth) => truth.to_string(),
        };
        self.features.extend((constant == Constant::Bool(true)).then(|| name.to_owned()));
        self.generated += &format!("const {name} = {literal};\n");
        Ok(())
    }
}

pub(crate) struct EntryPoint {
    pub name: String,
    pub module: Arc<Module>,
    /// The names of the overrides that it reaches.
    pub overrides: Vec<String>,
    /// The names of its textures, and their declarations.
    pub textures: Vec<(String, Span)>,
    entry: Entry,
    /// Among the graph's entry points.
    number: usize,
}

impl EntryPoint {
    /// As it is for textures of one texel.
    pub fn import(&self, overrides: &Overrides) -> Result<Function> {
        self.module.import(self.entry, overrides, &Textures::new())
    }

    /// Its kernel as text, to compare with another's. If an override has no default, all are taken to be 1.
    pub fn code(&self) -> Option<String> {
        let ones = || self.overrides.iter().map(|name| (name.clone(), (1.into(), Span::NONE))).collect();
        let function = self.import(&Overrides::new()).or_else(|_| self.import(&ones())).ok()?;
        Some(function.kernel.to_string())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    /// The type of what described it, and for an `expr!` its constants, which may be variables of the host.
    Rust(TypeId, Vec<Leaf>, Shapes),
    /// An entry point's number, the name and value of each override, and its textures.
    Wgsl(usize, Vec<(String, Leaf)>, Vec<Texture>),
}

#[derive(Clone, Default)]
pub(crate) struct Kernels {
    files: HashMap<WgslText, FileId>,
    imported: Vec<FileId>,
    modules: HashMap<WgslSource, Arc<Module>>,
    entry_points: HashMap<(WgslSource, String), Arc<EntryPoint>>,
    functions: HashMap<Identity, Arc<Function>>,
    statements: usize,
}

impl Kernels {
    /// `span` is the place that names it.
    pub fn entry_point(
        &mut self,
        source: WgslSource,
        name: &str,
        span: Span,
        sources: &mut Sources,
    ) -> Result<Arc<EntryPoint>> {
        let key = (source, name.to_owned());
        if let Some(known) = self.entry_points.get(&key) {
            return Ok(known.clone());
        }
        let module = self.module(&key.0, span, sources)?;
        let entry = module.entry(name, span)?;
        let overrides = module.overrides(entry).into_iter().map(str::to_owned).collect();
        let textures = module.textures(entry).into_iter().map(|(name, span)| (name.to_owned(), span)).collect();
        let number = self.entry_points.len();
        let found = Arc::new(EntryPoint { name: name.into(), module, overrides, textures, entry, number });
        self.entry_points.insert(key, found.clone());
        Ok(found)
    }

    fn module(&mut self, source: &WgslSource, span: Span, sources: &mut Sources) -> Result<Arc<Module>> {
        if !self.modules.contains_key(source) {
            let module = self.parse(source, span, sources)?;
            self.modules.insert(source.clone(), Arc::new(module));
        }
        Ok(self.modules[source].clone())
    }

    fn parse(&mut self, source: &WgslSource, span: Span, sources: &mut Sources) -> Result<Module> {
        let imports = Imports::of(source);
        let joined = source.texts.iter().filter(|text| imports.is_none() || !text.is_wesl());
        let files = joined.map(|text| self.file(text, span, sources)).collect::<Result<Vec<_>>>()?;
        let generated = (&*source.generated, span);
        let Some(imports) = imports else { return Module::parse(sources, &files, generated, None) };
        let file = self.file(imports.root, span, sources)?;
        let mut load = |path: &[String], sources: &mut Sources| {
            let text = imports.find(path);
            let file = self.file(&text, Span::NONE, sources)?;
            // The defines follow the sizes, which may change.
            let is_written = !matches!(text, WgslText::Defines(_));
            self.imported.extend(Some(file).filter(|file| is_written && !self.imported.contains(file)));
            Ok(file)
        };
        let package = Package { root: imports.root_path(), file, features: source.features.clone(), load: &mut load };
        Module::parse(sources, &files, generated, Some(package))
    }

    /// The WESL modules that were imported, in order.
    pub fn imported(&self) -> &[FileId] {
        &self.imported
    }

    fn file(&mut self, text: &WgslText, span: Span, sources: &mut Sources) -> Result<FileId> {
        let file = match (self.files.get(text), text) {
            (Some(&known), _) => return Ok(known),
            (None, WgslText::File(path)) => document::read(path, "kernel file", span, sources)?,
            (None, WgslText::Given { name, text }) => sources.add(name, text),
            (None, WgslText::Defines(text)) => sources.add("defines", text),
        };
        self.files.insert(text.clone(), file);
        Ok(file)
    }

    /// How an array of a WGSL type is laid out, as a kernel that binds one would see it.
    pub fn array_of(
        &mut self,
        mut source: WgslSource,
        name: &str,
        span: Span,
        sources: &mut Sources,
    ) -> Result<Layout> {
        if !is_name(name) {
            return Err(Diagnostic::input(span, format!("`{name}` cannot name a struct")));
        }
        let module = self.module(&source, span, sources)?;
        if module.is_unsized(name) {
            return Err(Diagnostic::input(span, format!("`{name}` ends in a runtime-sized array, so it has no size"))
                .note("give the buffer the type of that array's items, or `u8` if other members come before it"));
        }
        source.generated += &format!(
            "var<storage> kernweld_items: array<{name}>;
            @compute @workgroup_size(1) fn kernweld_count() {{ let count = arrayLength(&kernweld_items); }}"
        );
        // The file is valid by itself, so the error would be about the lines above, which the user did not write.
        let entry_point = self.entry_point(source, "kernweld_count", span, sources).map_err(|_| {
            Diagnostic::input(span, format!("`{name}` is not a struct that a buffer can hold"))
                .suggest(name, module.type_names().filter(|&known| known != name))
                .note("its file must declare it, with no `bool` and no runtime-sized array in it")
        })?;
        let bindings = &self.function(&entry_point, &Overrides::new(), &Textures::new(), span)?.bindings;
        bindings
            .first()
            .map(|binding| binding.layout.clone())
            .ok_or_else(|| Diagnostic::bug(span, "no array was bound"))
    }

    /// `span` is the launch that asks for it.
    pub fn function(
        &mut self,
        entry_point: &EntryPoint,
        overrides: &Overrides,
        textures: &Textures,
        span: Span,
    ) -> Result<Arc<Function>> {
        let values = overrides.iter().map(|(name, (number, _))| (name.clone(), Leaf::Number(*number)));
        let identity =
            Identity::Wgsl(entry_point.number, values.collect(), textures.values().map(|(it, _)| it.clone()).collect());
        self.once(identity, span, || entry_point.module.import(entry_point.entry, overrides, textures))
    }

    /// The kernel files that were read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().filter_map(|text| if let WgslText::File(path) = text { Some(&**path) } else { None })
    }

    pub fn file_at(&self, path: &Path) -> Option<FileId> {
        self.files.get(&WgslText::File(path.into())).copied()
    }

    pub fn known(&self, identity: &Identity) -> Option<Arc<Function>> {
        self.functions.get(identity).cloned()
    }

    pub(super) fn once(
        &mut self,
        identity: Identity,
        span: Span,
        make: impl FnOnce() -> Result<Function>,
    ) -> Result<Arc<Function>> {
        if let Some(known) = self.known(&identity) {
            return Ok(known);
        }
        let function = Arc::new(make().map_err(|error| error.label(span, "in this launch"))?);
        self.statements += function.kernel.size();
        if self.statements > MAX_GRAPH_STATEMENTS {
            return Err(unsupported(
                span,
                &format!("graphs whose kernels have over {MAX_GRAPH_STATEMENTS} operations"),
            ));
        }
        self.functions.insert(identity, function.clone());
        Ok(function)
    }
}
