//! What happens to a file's text before naga sees it.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::diagnostic::{Diagnostic, FileId, Span};

const PRELUDE: &str = "enable wgpu_f64;";
/// naga has subgroups always on and refuses to `enable` them. This name is as long, so nothing after it moves.
const IN_PLACE_OF_SUBGROUPS: &str = "wgpu_f64 ";
const SUBGROUP_ELECT: &str = "\nfn subgroupElect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }";

pub(super) struct Prepared {
    pub text: String,
    pub origin: Origin,
    /// Where each function is named. naga keeps no span for an entry point.
    pub functions: BTreeMap<String, Span>,
}

/// Maps naga's spans back to the user's file.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    file: FileId,
    length: usize,
}

impl Origin {
    pub fn span(self, span: naga::Span) -> Span {
        match span.to_range() {
            Some(range) if (PRELUDE.len()..=PRELUDE.len() + self.length).contains(&range.start) => {
                Span::new(self.file, range.start - PRELUDE.len()..(range.end - PRELUDE.len()).min(self.length))
            }
            _ => Span::NONE,
        }
    }

    /// An error of naga's. It names the file even where naga gives no place.
    pub fn diagnostic<'a>(self, message: &str, labels: impl Iterator<Item = (naga::Span, &'a str)>) -> Diagnostic {
        let mut labels: Vec<_> = labels.map(|(span, text)| (self.span(span), text.to_owned())).collect();
        labels.retain(|(span, _)| *span != Span::NONE);
        if labels.is_empty() {
            labels.push((Span::new(self.file, 0..0), "in this file".to_owned()));
        }
        Diagnostic { labels, ..Diagnostic::input(Span::NONE, message) }
    }
}

/// Bridges the gaps between the WGSL that people write and naga's.
pub(super) fn prepare(source: &str, file: FileId) -> Prepared {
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
            _ if previous == "fn" => drop(functions.insert(token.to_owned(), Span::new(file, range))),
            "enable" | ";" => in_enable = token == "enable",
            "subgroups" if in_enable => text.replace_range(range, IN_PLACE_OF_SUBGROUPS),
            "(" => elects |= previous == "subgroupElect",
            _ => {}
        }
        previous = token;
    }
    let helper = if elects && !functions.contains_key("subgroupElect") { SUBGROUP_ELECT } else { "" };
    Prepared { text: [PRELUDE, &text, helper].concat(), origin: Origin { file, length: source.len() }, functions }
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
