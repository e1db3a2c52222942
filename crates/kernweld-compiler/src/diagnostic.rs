//! Source files, places in them, and the messages that point there.

use std::ops::Range;
use std::sync::Arc;

use codespan_reporting::files::{Files, SimpleFiles};
use codespan_reporting::{diagnostic as codespan, term};

/// A range of bytes in one of the [`Sources`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub file: FileId,
    start: u32,
    end: u32,
}

crate::arena::id!(
    /// One of the [`Sources`].
    FileId,
    "file"
);

impl Span {
    /// The span of code that nobody wrote.
    pub const NONE: Span = Span { file: FileId(u32::MAX), start: 0, end: 0 };

    pub fn new(file: FileId, range: Range<usize>) -> Span {
        Span { file, start: range.start as u32, end: range.end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// This span, or `fallback` if it points nowhere.
    pub fn or(self, fallback: Span) -> Span {
        if self == Span::NONE { fallback } else { self }
    }
}

/// Every text that a graph was made from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: SimpleFiles<String, Arc<str>>,
}

impl Sources {
    /// Adds a file without its byte-order mark and with `\n` line ends. Parse [`Sources::text`], so that spans agree.
    pub fn add(&mut self, name: impl Into<String>, text: &str) -> FileId {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        FileId(self.files.add(name.into(), text.into()) as u32)
    }

    pub fn text(&self, file: FileId) -> Arc<str> {
        self.files.get(file.0 as usize).map_or_else(|_| "".into(), |file| file.source().clone())
    }

    /// `file:line`, if the span points somewhere.
    pub fn place(&self, span: Span) -> Option<String> {
        let file = span.file.0 as usize;
        let line = self.files.location(file, span.start as usize).ok()?.line_number;
        Some(format!("{}:{line}", self.files.name(file).ok()?))
    }

    /// The message with its source lines, as a compiler prints it, less the leading `error: ` or `warning: `.
    pub fn render(&self, diagnostic: &Diagnostic) -> String {
        let labels =
            diagnostic.labels.iter().filter(|(span, _)| *span != Span::NONE).enumerate().map(|(n, (span, text))| {
                let style = if n == 0 { codespan::LabelStyle::Primary } else { codespan::LabelStyle::Secondary };
                codespan::Label::new(style, span.file.0 as usize, span.range()).with_message(text)
            });
        let report = codespan::Diagnostic::error()
            .with_message(&diagnostic.message)
            .with_labels_iter(labels)
            .with_notes(diagnostic.notes.clone());
        match term::emit_into_string(&term::Config::default(), &self.files, &report) {
            Ok(text) => text.trim_start_matches("error: ").trim_end().to_owned(),
            Err(_) => diagnostic.message.clone(),
        }
    }
}

/// Whose problem a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The graph or kernel is wrong.
    Input,
    /// It is valid, but past what this device or kernweld can do.
    Unsupported,
    /// kernweld is wrong.
    Bug,
}

/// An error or a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub blame: Blame,
    pub message: String,
    /// The culprit first.
    pub labels: Vec<(Span, String)>,
    pub notes: Vec<String>,
}

pub type Result<T> = std::result::Result<T, Diagnostic>;

impl Diagnostic {
    pub fn input(span: Span, message: impl Into<String>) -> Self {
        Self { blame: Blame::Input, message: message.into(), labels: vec![(span, String::new())], notes: Vec::new() }
    }

    pub fn unsupported(span: Span, message: impl Into<String>) -> Self {
        Self { blame: Blame::Unsupported, ..Self::input(span, message) }
    }

    pub fn bug(span: Span, message: impl Into<String>) -> Self {
        Self { blame: Blame::Bug, ..Self::input(span, message) }.note("this is a bug in kernweld")
    }

    pub fn label(mut self, span: Span, text: impl Into<String>) -> Self {
        self.labels.push((span, text.into()));
        self
    }

    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.notes.push(text.into());
        self
    }

    /// Suggests the known name nearest to `unknown`, if any is near.
    pub fn suggest<'a>(self, unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let distances = known.into_iter().map(|name| (strsim::damerau_levenshtein(unknown, name), name));
        match distances.min_by_key(|(distance, _)| *distance) {
            Some((distance, name)) if distance <= unknown.len().max(name.len()).div_ceil(2) => {
                self.note(format!("did you mean `{name}`?"))
            }
            _ => self,
        }
    }
}
