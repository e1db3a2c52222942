//! WESL: WGSL with imports and `@if`. The `wesl` crate parses and links the modules. Its tree then becomes ours, and
//! is never printed, so that each span still points into the user's own file.

mod conditions;
mod tree;

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use wesl::syntax::{Attribute, ImportContent, PathOrigin, TranslationUnit};
use wesl::{CompileOptions, Error, ImportError, ModulePath, ResolveError};
use wgsl_parse::SyntaxNode;

use super::token::{Kind, Lexer, Token};
use crate::diagnostic::{Diagnostic, FileId, Result, Sources, Span};
use crate::front::wgsl::{MAX_DEPTH, too_deep};
use conditions::{Braces, Conditions};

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
struct Texts {
    all: Vec<Text>,
    braces: Braces,
}

struct Text {
    start: usize,
    file: FileId,
    written: Arc<str>,
    /// What the crate gets in its place, with each token where it was.
    plain: String,
}

impl Texts {
    /// A file is lexed and made plain once, however many chains of packages lead to it.
    fn of(&mut self, file: FileId, sources: &Sources) -> Result<&Text> {
        if let Some(known) = self.all.iter().position(|text| text.file == file) {
            return Ok(&self.all[known]);
        }
        let start = self.all.last().map_or(0, |last| last.start + last.written.len() + 1);
        let (written, mut lexer) = (sources.text(file), Lexer::default());
        lexer.read(&written, |range| Span::new(file, range))?;
        require_shallow(&lexer.tokens)?;
        let mut plain = written.as_bytes().to_vec();
        make_numbers_plain(&lexer.tokens, &mut plain);
        conditions::dissolve_blocks(&lexer.tokens, &mut plain, start, &mut self.braces)?;
        Ok(self.all.push_mut(Text { start, file, written, plain: String::from_utf8_lossy(&plain).into_owned() }))
    }

    fn locate(&self, range: Range<usize>) -> (Span, &str) {
        let Some(Text { start, file, written, .. }) = self.all.iter().rfind(|text| text.start <= range.start) else {
            return (Span::NONE, "");
        };
        let range = (range.start - start).min(written.len())..range.end.saturating_sub(*start).min(written.len());
        (Span::new(*file, range.clone()), written.get(range).unwrap_or_default())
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
        let in_text = |text: &Text| {
            let mut lexer = Lexer::default();
            lexer.read(&text.written, |range| Span::new(text.file, range)).ok()?;
            let statements = lexer.tokens.split(|token| token.text == ";");
            let mut paths =
                statements.filter(|tokens| tokens.windows(2).any(|two| two.iter().all(|token| token.text == ":")));
            paths.find_map(|tokens| Some(tokens.iter().find(|token| token.text == word)?.span))
        };
        self.all.iter().rev().find_map(in_text).unwrap_or(Span::NONE)
    }
}

/// The crate recurses along expressions and blocks with no limit of its own.
fn require_shallow(tokens: &[Token<'_>]) -> Result<()> {
    let (mut outer, mut depth) = (vec![0], 0);
    for token in tokens {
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
fn make_numbers_plain(tokens: &[Token<'_>], plain: &mut [u8]) {
    for token in tokens.iter().filter(|token| token.kind == Kind::Number && token.text.len() > 1) {
        let digits = &mut plain[token.span.range()];
        digits.fill(b'0');
        digits[1] = b'.';
    }
}

/// A name that is imported twice, or imported and declared. The crate would take the first.
fn ambiguous(unit: &TranslationUnit) -> Option<String> {
    fn imported(content: &ImportContent) -> Vec<String> {
        match content {
            ImportContent::Item(item) => vec![item.rename.as_ref().unwrap_or(&item.ident).to_string()],
            ImportContent::Collection(imports) => imports.iter().flat_map(|import| imported(&import.content)).collect(),
        }
    }
    let declared = unit.global_declarations.iter().filter_map(SyntaxNode::ident);
    let mut names: FxHashSet<_> = declared.map(|name| name.to_string()).collect();
    unit.imports.iter().flat_map(|import| imported(&import.content)).find(|name| !names.insert(name.clone()))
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
        let text = self.texts.of(file, self.sources)?;
        Ok(" ".repeat(text.start) + &text.plain)
    }

    /// Leaves what the features choose of a module, and refuses what the crate would link wrongly.
    fn prepare(&self, mut unit: TranslationUnit) -> Result<TranslationUnit> {
        Conditions { features: &self.package.features, texts: &self.texts }.settle(&mut unit)?;
        if let Some(name) = ambiguous(&unit) {
            let message = format!("`{name}` is imported where that name is already taken");
            return Err(Diagnostic::input(self.texts.find_in_path(&name), message).note("give it another with `as`"));
        }
        // The crate would follow a circle of these for ever.
        let mut attributes = unit.imports.iter().flat_map(|import| &import.attributes);
        let Some(publish) = attributes.find(|attribute| matches!(attribute.node(), Attribute::Publish)) else {
            return Ok(unit);
        };
        Err(Diagnostic::unsupported(self.texts.locate(publish.span().range()).0, "`@publish` is not supported")
            .note("import the item from the module that declares it"))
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
        let prepared = self.0.borrow().prepare(unit);
        prepared.map_err(|failure| self.fail(path, failure))
    }
}

pub fn link(package: Package<'_>, sources: &mut Sources) -> Result<Linked> {
    // Our own checker says more, and the root keeps its other bindings, whose names a node may mention.
    let options =
        CompileOptions { validate: false, lower: false, keep_root: true, condcomp: false, ..Default::default() };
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
