//! Source files, places in them, and the messages that point there.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use codespan_reporting::files::{Files, SimpleFiles};
use codespan_reporting::{diagnostic as codespan, term};
use rustc_hash::FxHashMap;

/// In bytes. Of a longer line, messages show an excerpt.
const LONGEST_SOURCE_LINE: usize = 300;
const EXCERPT: usize = 100;
const LONGEST_MESSAGE_LINE: usize = 2000;

/// A range of bytes in one of the [`Sources`], or a line and a column of a Rust file.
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
    /// Rust files. A running program knows their names, and not their text.
    textless: FxHashMap<String, FileId>,
}

impl Sources {
    /// Adds a file without its byte-order mark and with `\n` line ends. Parse [`Sources::text`], so that spans agree.
    pub fn add(&mut self, name: impl Into<String>, text: &str) -> FileId {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        FileId(self.files.add(name.into(), text.into()) as u32)
    }

    /// A place in a Rust file. Both numbers count from 1.
    pub fn point(&mut self, file: &str, line: u32, column: u32) -> Span {
        if !self.textless.contains_key(file) {
            let id = self.add(file, "");
            self.textless.insert(file.into(), id);
        }
        Span { file: self.textless[file], start: line, end: column }
    }

    /// The file of a span that [`Sources::point`] made.
    fn textless_file(&self, span: Span) -> Option<&str> {
        let name = self.files.get(span.file.0 as usize).ok()?.name();
        (self.textless.get(name) == Some(&span.file)).then_some(name)
    }

    /// Whether a span is in a graph file or a kernel file, and not in Rust.
    pub fn has_text(&self, span: Span) -> bool {
        span != Span::NONE && self.textless_file(span).is_none()
    }

    pub fn text(&self, file: FileId) -> Arc<str> {
        self.files.get(file.0 as usize).map_or_else(|_| "".into(), |file| file.source().clone())
    }

    /// The name of a span's file and the number of its line, if it points somewhere.
    pub fn locate(&self, span: Span) -> Option<(&str, usize)> {
        if let Some(file) = self.textless_file(span) {
            return Some((file, span.start as usize));
        }
        let file = span.file.0 as usize;
        Some((self.files.get(file).ok()?.name(), self.files.location(file, span.start as usize).ok()?.line_number))
    }

    /// What is written there, if its file has a text.
    pub fn snippet(&self, span: Span) -> Option<&str> {
        self.files.get(span.file.0 as usize).ok()?.source().get(span.range())
    }

    /// [`Sources::locate`], as `file:line`.
    pub fn place(&self, span: Span) -> Option<String> {
        self.locate(span).map(|(file, line)| format!("{file}:{line}"))
    }

    /// The message with its source lines, as a compiler prints it, less the leading `error: ` or `warning: `.
    pub fn render(&self, diagnostic: &Diagnostic) -> String {
        let mut report = codespan::Diagnostic::error().with_message(&diagnostic.message);
        for (n, (span, text)) in diagnostic.labels.iter().filter(|(span, _)| *span != Span::NONE).enumerate() {
            let style = if n == 0 { codespan::LabelStyle::Primary } else { codespan::LabelStyle::Secondary };
            let label = codespan::Label::new(style, span.file.0 as usize, span.range()).with_message(text);
            match self.excerpt(*span) {
                Some(place) if self.textless_file(*span).is_some() && !text.is_empty() => {
                    report.notes.push(format!("{place}: {text}"));
                }
                Some(excerpt) => report.notes.push(format!("{excerpt} {text}").trim_end().to_owned()),
                None => report.labels.push(label),
            }
        }
        report.notes.extend_from_slice(&diagnostic.notes);
        let text = term::emit_into_string(&term::Config::default(), &self.files, &report);
        let text = text.as_deref().map_or(&*diagnostic.message, |text| text.trim_start_matches("error: ").trim_end());
        text.lines().map(shorten).collect::<Vec<_>>().join("\n")
    }

    /// The place and surroundings of a span, if its line is not at hand or too long to show.
    fn excerpt(&self, span: Span) -> Option<String> {
        if let Some(file) = self.textless_file(span) {
            return Some(format!("at {file}:{}:{}", span.start, span.end));
        }
        let (file, text, Range { start, end }) = (span.file.0 as usize, self.text(span.file), span.range());
        let line = self.files.line_range(file, self.files.line_index(file, start).ok()?).ok()?;
        if line.len() <= LONGEST_SOURCE_LINE {
            return None;
        }
        let from = text.floor_char_boundary(start.saturating_sub(EXCERPT / 2).max(line.start));
        let to = text.floor_char_boundary(line.end.min(from + EXCERPT));
        let width = |range: Range<usize>| text.get(range).map_or(0, |part| part.chars().count());
        let marks = " ".repeat(width(from..start)) + &"^".repeat(width(start..end.min(to)).max(1));
        let (place, column) = (self.place(span)?, width(line.start..start) + 1);
        Some(format!("{place}:{column}, in a long line:\n{}\n{marks}", text[from..to].replace('\t', " ").trim_end()))
    }
}

/// Cuts the middle out of a line that a vast name has swollen.
fn shorten(line: &str) -> Cow<'_, str> {
    if line.len() <= LONGEST_MESSAGE_LINE {
        return line.into();
    }
    let [head, tail] = [LONGEST_MESSAGE_LINE / 2, line.len() - EXCERPT].map(|at| line.floor_char_boundary(at));
    format!("{}…{}", &line[..head], &line[tail..]).into()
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

    /// Gives a place to one that has none.
    pub fn placed(mut self, span: Span) -> Self {
        self.labels.iter_mut().take(1).for_each(|(culprit, _)| *culprit = culprit.or(span));
        self
    }

    /// Adds a call to the chain that led here. One that recursion has passed through before is shown once.
    pub fn called_at(self, span: Span) -> Self {
        if self.labels.iter().any(|(known, _)| *known == span) { self } else { self.label(span, "in this call") }
    }

    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.notes.push(text.into());
        self
    }

    /// Suggests the known name nearest to `unknown`, if any is near.
    pub fn suggest<'a>(self, unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        // The distance takes time and memory in the product of the lengths.
        let known = known.into_iter().filter(|name| name.len().max(unknown.len()) <= LONGEST_SOURCE_LINE);
        let distances = known.map(|name| (strsim::damerau_levenshtein(unknown, name), name));
        match distances.min_by_key(|(distance, _)| *distance) {
            Some((distance, name)) if distance <= unknown.len().max(name.len()).div_ceil(2) => {
                self.note(format!("did you mean `{name}`?"))
            }
            _ => self,
        }
    }
}
