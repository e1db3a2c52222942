//! Refuses text that would overflow naga's stack, or keep it busy for minutes.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::text::{Origin, tokens};
use crate::diagnostic::{Diagnostic, Result};

/// The longest chain of operators or `else if`s. naga recurses along these with no limit of its own.
const MAX_CHAIN: usize = 5_000;
/// The deepest nesting of brackets of any kind. A little deeper, naga gives up without saying where.
const MAX_BRACKETS: usize = 190;
/// The most declarations in one file. naga recurses along those that depend on each other, too.
const MAX_DECLARATIONS: usize = 20_000;
/// The most words and marks in one declaration. naga takes time in the square of a function's length.
const MAX_TOKENS: usize = 200_000;
/// The most `case`s in one `switch`. WGSL promises 1,023.
const MAX_CASES: usize = 2_047;
/// The most members in a struct and all the structs within it. naga visits each one, however few types they have.
const MAX_MEMBERS: usize = 65_535;

pub(super) fn check(source: &str, origin: &Origin) -> Result<()> {
    check_chains(source, origin)?;
    check_members(source, origin)
}

fn refuse(origin: &Origin, range: Range<usize>, excess: &str) -> Result<()> {
    Err(Diagnostic::unsupported(origin.place(range), format!("{excess}, which is the limit")))
}

/// Bounds the depth of the syntax tree between a pair of brackets.
#[derive(Default)]
struct Bracket {
    /// The operators and `else`s of the present statement or list item.
    links: usize,
    /// The depth of the deepest bracket in that statement or item.
    inner: usize,
    deepest: usize,
    cases: usize,
}

fn check_chains(source: &str, origin: &Origin) -> Result<()> {
    let (mut bracket, mut around) = (Bracket::default(), Vec::new());
    let (mut previous, mut declarations, mut length) = ("", 0, 0);
    for (token, range) in tokens(source) {
        if matches!(token, "," | ";") || previous == "}" && token != "else" {
            (bracket.links, bracket.inner) = (0, 0);
        }
        match token {
            "(" | "[" | "{" => around.push(std::mem::take(&mut bracket)),
            ")" | "]" | "}" => {
                let closed = std::mem::replace(&mut bracket, around.pop().unwrap_or_default());
                bracket.inner = bracket.inner.max(closed.deepest);
                bracket.links += usize::from(token == "]");
            }
            "else" | "+" | "-" | "*" | "/" | "%" | "&" | "|" | "^" | "!" | "~" | "<" | ">" | "." => bracket.links += 1,
            "case" => bracket.cases += 1,
            _ => {}
        }
        bracket.deepest = bracket.deepest.max(bracket.links + bracket.inner);
        length += 1;
        if around.is_empty() && matches!(token, ";" | "}") {
            (declarations, length) = (declarations + 1, 0);
        }
        previous = token;
        let excess = if bracket.deepest > MAX_CHAIN {
            format!("this chain of operators or `else if`s is longer than {MAX_CHAIN}")
        } else if around.len() > MAX_BRACKETS {
            format!("brackets are nested more than {MAX_BRACKETS} deep")
        } else if declarations > MAX_DECLARATIONS {
            format!("this file has more than {MAX_DECLARATIONS} declarations")
        } else if length > MAX_TOKENS {
            format!("this declaration has more than {MAX_TOKENS} words and marks")
        } else if bracket.cases > MAX_CASES {
            format!("this `switch` has more than {MAX_CASES} cases")
        } else {
            continue;
        };
        return refuse(origin, range, &excess);
    }
    Ok(())
}

/// A struct or an alias.
#[derive(Default)]
struct Definition<'a> {
    members: usize,
    /// The words in it that may name other types, and that are not yet counted in `members`.
    mentions: Vec<&'a str>,
}

fn check_members(source: &str, origin: &Origin) -> Result<()> {
    let (mut tokens, mut definitions, mut names) = (tokens(source), FxHashMap::default(), Vec::new());
    while let Some((keyword, _)) = tokens.find(|(token, _)| matches!(*token, "struct" | "alias")) {
        let Some((name, range)) = tokens.next() else { break };
        let (end, mut definition) = (if keyword == "struct" { "}" } else { ";" }, Definition::default());
        for (token, _) in tokens.by_ref().take_while(|(token, _)| *token != end) {
            if token == ":" {
                // That was the member's own name.
                definition.mentions.pop();
                definition.members += 1;
            } else {
                definition.mentions.push(token);
            }
        }
        definitions.insert(name, definition);
        names.push((name, range));
    }
    match names.into_iter().find(|(name, _)| members(name, &mut definitions) > MAX_MEMBERS) {
        Some((_, range)) => {
            refuse(origin, range, &format!("with the structs within it, this type has more than {MAX_MEMBERS} members"))
        }
        None => Ok(()),
    }
}

/// Each mention is followed once, so a cycle ends too.
fn members<'a>(name: &str, definitions: &mut FxHashMap<&'a str, Definition<'a>>) -> usize {
    let Some(definition) = definitions.get_mut(name) else { return 0 };
    let (own, mentions) = (definition.members, std::mem::take(&mut definition.mentions));
    let total = mentions.into_iter().map(|inner| members(inner, definitions)).fold(own, usize::saturating_add);
    definitions.get_mut(name).into_iter().for_each(|definition| definition.members = total);
    total
}
