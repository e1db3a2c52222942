//! WESL: WGSL with imports and `@if`. The `wesl` crate parses and links the modules. Its tree then becomes ours, and
//! is never printed, so that each span still points into the user's own file.

mod tree;

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use wesl::syntax::{Attribute, AttributeNode, GlobalDeclaration, ImportContent, PathOrigin, TranslationUnit};
use wesl::{CompileOptions, Error, Feature, Features, ImportError, ModulePath, ResolveError};

use super::token::{Kind, Lexer};
use crate::diagnostic::{Diagnostic, FileId, Result, Sources, Span};
use crate::front::wgsl::{MAX_DEPTH, too_deep};

/// The most modules that one file may reach. The crate counts a module once for each chain of packages that leads to it.
const MAX_MODULES: usize = 2_000;

/// A module that has an entry point, and where its imports come from.
pub struct Package<'a> {
    /// The module's path within the package, such as `["passes", "blur"]`.
    pub root: Vec<String>,
    pub file: FileId,
    /// The features of `@if` that are on. All others are off.
    pub features: Vec<String>,
    /// Adds the module at a path to the sources. Another package's name comes first in the path.
    pub load: Load<'a>,
}

pub type Load<'a> = &'a mut dyn FnMut(&[String], &mut Sources) -> Result<FileId>;

/// The declarations that the root needs. Those of other modules have their paths in their names.
pub struct Linked {
    unit: TranslationUnit,
    texts: Texts,
    names: typed_arena::Arena<u8>,
}

/// A span of the crate's does not name its file. So each text is parsed as if all the others came before it.
#[derive(Default)]
struct Texts(Vec<(usize, FileId, Arc<str>)>);

impl Texts {
    fn start_of(&mut self, file: FileId, sources: &Sources) -> Result<usize> {
        if let Some((start, ..)) = self.0.iter().find(|text| text.1 == file) {
            return Ok(*start);
        }
        let (start, text) = (self.0.last().map_or(0, |(start, _, text)| start + text.len() + 1), sources.text(file));
        require_shallow(&text, file)?;
        self.0.push((start, file, text));
        Ok(start)
    }

    fn locate(&self, range: Range<usize>) -> (Span, &str) {
        let Some((start, file, text)) = self.0.iter().rfind(|text| text.0 <= range.start) else {
            return (Span::NONE, "");
        };
        let range = (range.start - start).min(text.len())..range.end.saturating_sub(*start).min(text.len());
        (Span::new(*file, range.clone()), text.get(range).unwrap_or_default())
    }

    /// Where a word first stands in a range of the texts, or else the range.
    fn find(&self, word: &str, range: Range<usize>) -> Span {
        let (span, text) = self.locate(range);
        let is_part = |letter: char| unicode_ident::is_xid_continue(letter);
        let mut starts = text.match_indices(word).map(|(at, _)| at);
        let start = starts.find(|&at| !text[..at].ends_with(is_part) && !text[at + word.len()..].starts_with(is_part));
        start.map_or(span, |at| Span::new(span.file, span.range().start + at..span.range().start + at + word.len()))
    }

    /// The crate's errors about imports have no span. This is the last file's path that has a word, such as `a::word`.
    fn find_in_path(&self, word: &str) -> Span {
        let in_text = |(_, file, text): &(usize, FileId, Arc<str>)| {
            let mut lexer = Lexer::default();
            lexer.read(text, |range| Span::new(*file, range)).ok()?;
            let statements = lexer.tokens.split(|token| token.text == ";");
            let mut paths =
                statements.filter(|tokens| tokens.windows(2).any(|two| two.iter().all(|token| token.text == ":")));
            paths.find_map(|tokens| Some(tokens.iter().find(|token| token.text == word)?.span))
        };
        self.0.iter().rev().find_map(in_text).unwrap_or(Span::NONE)
    }
}

/// The crate recurses along expressions and blocks with no limit of its own.
fn require_shallow(text: &str, file: FileId) -> Result<()> {
    let (mut lexer, mut outer, mut depth) = (Lexer::default(), vec![0], 0);
    lexer.read(text, |range| Span::new(file, range))?;
    for token in &lexer.tokens {
        depth += 1;
        match token.text {
            _ if depth > MAX_DEPTH => return Err(too_deep(token.span)),
            "(" | "[" | "{" => outer.push(depth),
            "<" if token.kind == Kind::TemplateStart => outer.push(depth),
            ")" | "]" if outer.len() > 1 => depth = outer.pop().unwrap_or(0),
            ">" if token.kind == Kind::TemplateEnd && outer.len() > 1 => depth = outer.pop().unwrap_or(0),
            "}" | "," | ";" => {
                outer.truncate((outer.len() - usize::from(token.text == "}")).max(1));
                depth = outer[outer.len() - 1];
            }
            _ => {}
        }
    }
    Ok(())
}

/// The crate's lexer skips a number that it cannot convert, such as `0x1p-24f`. We read each number from the user's text,
/// so the crate gets one of the same length that it is sure to take.
fn with_plain_numbers(text: &str, file: FileId) -> Result<String> {
    let (mut lexer, mut plain) = (Lexer::default(), text.as_bytes().to_vec());
    lexer.read(text, |range| Span::new(file, range))?;
    for token in lexer.tokens.iter().filter(|token| token.kind == Kind::Number && token.text.len() > 1) {
        let digits = &mut plain[token.span.range()];
        digits.fill(b'0');
        digits[1] = b'.';
    }
    Ok(String::from_utf8_lossy(&plain).into_owned())
}

/// A name that is imported twice, or imported and declared, whatever the features are. The crate would take the first.
fn ambiguous(unit: &TranslationUnit) -> Option<String> {
    fn imported(content: &ImportContent) -> Vec<String> {
        match content {
            ImportContent::Item(item) => vec![item.rename.as_ref().unwrap_or(&item.ident).to_string()],
            ImportContent::Collection(imports) => imports.iter().flat_map(|import| imported(&import.content)).collect(),
        }
    }
    let is_certain = |attributes: &[AttributeNode]| {
        !attributes.iter().any(|it| matches!(it.node(), Attribute::If(_) | Attribute::Elif(_) | Attribute::Else))
    };
    let declared = unit.global_declarations.iter().filter_map(|declaration| match declaration.node() {
        GlobalDeclaration::Declaration(it) => Some((&it.ident, &it.attributes)),
        GlobalDeclaration::TypeAlias(it) => Some((&it.ident, &it.attributes)),
        GlobalDeclaration::Struct(it) => Some((&it.ident, &it.attributes)),
        GlobalDeclaration::Function(it) => Some((&it.ident, &it.attributes)),
        _ => None,
    });
    let mut names: FxHashSet<_> = declared.filter(|it| is_certain(it.1)).map(|it| it.0.to_string()).collect();
    let imports = unit.imports.iter().filter(|import| is_certain(&import.attributes));
    imports.flat_map(|import| imported(&import.content)).find(|name| !names.insert(name.clone()))
}

/// A path with no regard to the packages that led to it.
fn words(path: &ModulePath) -> Vec<String> {
    let package = if let PathOrigin::Package(chain) = &path.origin { chain.rsplit('/').next() } else { None };
    package.map(str::to_owned).into_iter().chain(path.components.iter().cloned()).collect()
}

fn spelled(path: &ModulePath) -> String {
    let own = (!matches!(path.origin, PathOrigin::Package(_))).then(|| "package".to_owned());
    own.into_iter().chain(words(path)).collect::<Vec<_>>().join("::")
}

struct FullPaths;

impl wesl::Mangler for FullPaths {
    fn mangle(&self, path: &ModulePath, item: &str) -> String {
        format!("{}::{item}", spelled(path))
    }
}

struct Loader<'a, 'b> {
    package: Package<'a>,
    sources: &'b mut Sources,
    texts: Texts,
    modules: usize,
    /// What went wrong, where that was not the crate's finding.
    failure: Option<Diagnostic>,
}

impl Loader<'_, '_> {
    fn text(&mut self, path: &ModulePath) -> Result<String> {
        let words = words(path);
        let named_at = |texts: &Texts| words.last().map_or(Span::NONE, |word| texts.find_in_path(word));
        self.modules += 1;
        if self.modules > MAX_MODULES {
            let message = format!("the imports reach more than {MAX_MODULES} modules, which is the limit");
            return Err(Diagnostic::unsupported(named_at(&self.texts), message).note("they may be circular"));
        }
        let is_root = path.origin == PathOrigin::Absolute && words == self.package.root;
        let file = if is_root { Ok(self.package.file) } else { (self.package.load)(&words, self.sources) };
        let file = file.map_err(|error| {
            error.placed(named_at(&self.texts)).note(format!("it is imported as `{}`", spelled(path)))
        })?;
        let start = self.texts.start_of(file, self.sources)?;
        Ok(" ".repeat(start) + &with_plain_numbers(&self.sources.text(file), file)?)
    }
}

struct Resolver<'a, 'b>(RefCell<Loader<'a, 'b>>);

impl Resolver<'_, '_> {
    fn fail(&self, path: &ModulePath, failure: Diagnostic) -> ResolveError {
        self.0.borrow_mut().failure = Some(failure);
        ResolveError::ModuleNotFound(path.clone(), String::new())
    }
}

impl wesl::Resolver for Resolver<'_, '_> {
    fn resolve_source<'a>(&'a self, path: &ModulePath) -> std::result::Result<Cow<'a, str>, ResolveError> {
        let text = self.0.borrow_mut().text(path);
        text.map(Cow::Owned).map_err(|failure| self.fail(path, failure))
    }

    fn resolve_module(&self, path: &ModulePath) -> std::result::Result<TranslationUnit, ResolveError> {
        let unit: TranslationUnit = self.resolve_source(path)?.parse().map_err(wesl::Diagnostic::from)?;
        if let Some(name) = ambiguous(&unit) {
            let span = self.0.borrow().texts.find_in_path(&name);
            let failure = Diagnostic::input(span, format!("`{name}` is imported where that name is already taken"));
            return Err(self.fail(path, failure.note("give it another with `as`")));
        }
        // The crate would follow a circle of these for ever.
        let mut attributes = unit.imports.iter().flat_map(|import| &import.attributes);
        let Some(publish) = attributes.find(|attribute| matches!(attribute.node(), Attribute::Publish)) else {
            return Ok(unit);
        };
        let span = self.0.borrow().texts.locate(publish.span().range()).0;
        let failure = Diagnostic::unsupported(span, "`@publish` is not supported");
        Err(self.fail(path, failure.note("import the item from the module that declares it")))
    }
}

pub fn link(package: Package<'_>, sources: &mut Sources) -> Result<Linked> {
    let flags = package.features.iter().map(|name| (name.clone(), Feature::Enable)).collect();
    let features = Features { default: Feature::Disable, flags };
    // Our own checker says more, and the root keeps its other bindings, whose names a node may mention.
    let options = CompileOptions { validate: false, lower: false, keep_root: true, features, ..Default::default() };
    let root = ModulePath::new(PathOrigin::Absolute, package.root.clone());
    let resolver = Resolver(Loader { package, sources, texts: Texts::default(), modules: 0, failure: None }.into());
    let linked = wesl::compile(&root, &resolver, &FullPaths, &options);
    let Loader { texts, failure, .. } = resolver.0.into_inner();
    match linked {
        Ok(linked) => Ok(Linked { unit: linked.syntax, texts, names: typed_arena::Arena::new() }),
        Err(error) => Err(failure.unwrap_or_else(|| explained(error.into(), &texts))),
    }
}

fn explained(wesl::Diagnostic { error, detail }: wesl::Diagnostic<Error>, texts: &Texts) -> Diagnostic {
    match *error {
        Error::ImportError(ImportError::MissingDecl(path, item)) => Diagnostic::input(
            texts.find_in_path(&item),
            format!("the module `{}` does not declare `{item}`", spelled(&path)),
        ),
        Error::ImportError(ImportError::Private(item, path)) => {
            let message = format!("the module `{}` only imports `{item}`, and does not declare it", spelled(&path));
            Diagnostic::input(texts.find_in_path(&item), message)
                .note("import it from the module that declares it; if none does, the imports are circular")
        }
        // Its own text would begin with offsets into all the modules.
        Error::ParseError(it) => Diagnostic::input(texts.locate(it.span.range()).0, it.error.to_string()),
        other => {
            Diagnostic::input(detail.span.map_or(Span::NONE, |span| texts.locate(span.range()).0), other.to_string())
        }
    }
}
