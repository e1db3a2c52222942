//! What happens to a file's text before naga sees it.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::diagnostic::{Diagnostic, FileId, Sources, Span};

const PRELUDE: &str = "enable wgpu_f64;";
/// naga has subgroups always on and refuses to `enable` them. This name is as long, so nothing after it moves.
const IN_PLACE_OF_SUBGROUPS: &str = "wgpu_f64 ";
const SUBGROUP_ELECT: &str = "\nfn subgroupElect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }";

pub(super) struct Prepared {
    pub text: String,
    /// Where each function is named. naga keeps no span for an entry point.
    pub functions: BTreeMap<String, Span>,
}

/// Maps places in the joined text back to the user's files.
pub(super) struct Origin {
    /// Where each lies in the text.
    files: Vec<(Range<usize>, FileId)>,
    /// The same for the generated declarations, with the place that asked for them.
    generated: (Range<usize>, Span),
}

/// WGSL's declarations may stand in any order and its directives only first, so generated ones go last.
pub(super) fn join(sources: &Sources, files: &[FileId], (declarations, span): (&str, Span)) -> (String, Origin) {
    let mut text = String::new();
    let mut append = |part: &str| {
        let start = text.len();
        text.extend([part, "\n"]);
        start..start + part.len()
    };
    let files = files.iter().map(|&file| (append(&sources.text(file)), file)).collect();
    let generated = (append(declarations), span);
    (text, Origin { files, generated })
}

impl Origin {
    pub fn place(&self, Range { start, end }: Range<usize>) -> Span {
        match self.files.iter().find(|(file, _)| (file.start..=file.end).contains(&start)) {
            Some((file, id)) => Span::new(*id, start - file.start..end.min(file.end) - file.start),
            None if self.generated.0.contains(&start) => self.generated.1,
            None => Span::NONE,
        }
    }

    pub fn span(&self, span: naga::Span) -> Span {
        let range = span.to_range().filter(|range| range.start >= PRELUDE.len());
        range.map_or(Span::NONE, |range| self.place(range.start - PRELUDE.len()..range.end - PRELUDE.len()))
    }

    /// An error of naga's. It names the file even where naga gives no place.
    pub fn diagnostic<'a>(&self, message: &str, labels: impl Iterator<Item = (naga::Span, &'a str)>) -> Diagnostic {
        let mut labels: Vec<_> = labels.map(|(span, text)| (self.span(span), text.to_owned())).collect();
        labels.retain(|(span, _)| *span != Span::NONE);
        if labels.is_empty() {
            labels.extend(self.files.last().map(|&(_, file)| (Span::new(file, 0..0), "in this file".to_owned())));
        }
        Diagnostic { labels, ..Diagnostic::input(Span::NONE, message) }
    }
}

/// Bridges the gaps between the WGSL that people write and naga's.
pub(super) fn prepare(source: &str, origin: &Origin) -> Prepared {
    let mut text = source.to_owned();
    let mut functions = BTreeMap::new();
    let (mut previous, mut in_enable, mut elects) = ("", false, false);
    let mut in_requires = false;
    for (token, range) in tokens(source) {
        match token {
            // naga refuses the names of features that work here. One that does not work is refused where it is used.
            _ if in_requires || token == "requires" && matches!(previous, "" | ";") && functions.is_empty() => {
                in_requires = token != ";";
                text.replace_range(range, &" ".repeat(token.len()));
            }
            _ if previous == "fn" => drop(functions.insert(token.to_owned(), origin.place(range))),
            "enable" | ";" => in_enable = token == "enable",
            "subgroups" if in_enable => text.replace_range(range, IN_PLACE_OF_SUBGROUPS),
            "(" => elects |= previous == "subgroupElect",
            _ => {}
        }
        previous = token;
    }
    let helper = if elects && !functions.contains_key("subgroupElect") { SUBGROUP_ELECT } else { "" };
    Prepared { text: [PRELUDE, &text, helper].concat(), functions }
}

/// Words, numbers and single marks of punctuation, without comments.
pub(super) fn tokens(source: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    let is_word = |c: char| c == '_' || c.is_alphanumeric();
    let ends_line = |c: char| matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let mut rest = source;
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start();
            let first = rest.chars().next()?;
            if rest.starts_with("//") {
                rest = rest.trim_start_matches(|c| !ends_line(c));
            } else if rest.starts_with("/*") {
                rest = after_block_comment(rest);
            } else {
                let length = match first {
                    '0'..='9' => rest.find(|c| !is_word(c) && c != '.'),
                    _ if is_word(first) => rest.find(|c| !is_word(c)),
                    _ => Some(first.len_utf8()),
                };
                let (start, token) = (source.len() - rest.len(), &rest[..length.unwrap_or(rest.len())]);
                rest = &rest[token.len()..];
                return Some((token, start..start + token.len()));
            }
        }
    })
}

/// Block comments nest.
fn after_block_comment(text: &str) -> &str {
    let (mut depth, mut at) = (0, 0);
    while let Some(pair) = text.as_bytes().get(at..at + 2) {
        match pair {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" if depth == 1 => return &text[at + 2..],
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    ""
}
