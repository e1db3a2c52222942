//! The namespace of a graph, or of one call of it. A size is worked out when it is first used.

use std::collections::BTreeMap;
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{CounterId, Formula, Number, ParamId, View};

use super::document::{Table, Value, unsupported};
use super::expression;
use super::fractions::Fractions;
use crate::NameKind;

/// The longest chain of sizes that are each defined by the next.
const MAX_SIZE_CHAIN: usize = 10_000;

#[derive(Clone)]
pub(crate) enum Meaning<'a> {
    Size(Size<'a>),
    Param(ParamId),
    /// A param of a graph that is called, with what the call makes it.
    Bound(Arc<Formula>),
    Buffer(Arc<View>),
    Counter(CounterId),
    /// A param of so many items, which are named as `list[0]`.
    List(usize),
    /// The counter of a loop that is unrolled.
    Iteration(u32),
    /// The file declares it in a section that has not been read yet.
    Later(NameKind),
}

#[derive(Clone, Copy)]
pub(crate) enum Size<'a> {
    /// With what the caller has set it to.
    Written(&'a Value, Option<Number>),
    Evaluating,
    Known(Constant),
}

/// Kernels take a boolean as 0 or 1, but WGSL's constants do not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Constant {
    Number(Number),
    Bool(bool),
}

impl Constant {
    pub fn number(self) -> Number {
        match self {
            Constant::Number(number) => number,
            Constant::Bool(truth) => truth.into(),
        }
    }
}

impl Meaning<'_> {
    pub fn kind(&self) -> NameKind {
        match self {
            Meaning::Size(_) => NameKind::Size,
            Meaning::Param(_) | Meaning::Bound(_) | Meaning::List(_) => NameKind::Param,
            Meaning::Buffer(_) => NameKind::Buffer,
            Meaning::Counter(_) | Meaning::Iteration(_) => NameKind::Counter,
            &Meaning::Later(kind) => kind,
        }
    }
}

/// Refuses a name in a graph file that would be read as something else.
pub(crate) fn require_name(name: &str, kind: NameKind, span: Span) -> Result<()> {
    let is_number = name.contains(|c: char| c.is_ascii_digit()) && name.parse::<f64>().is_ok();
    let rule = match kind {
        NameKind::Size if !expression::is_name(name) => {
            "a size's name has only letters, digits and `_`, and does not start with a digit"
        }
        _ if name.is_empty() || name.trim() != name => "a name is not blank, and has no space at either end",
        _ if name.contains(char::is_control) => "a name has no line end, tab or other control character",
        _ if is_number || name.ends_with(']') => "it would be taken for a number, a range or an item of a list",
        _ => return Ok(()),
    };
    Err(Diagnostic::input(span, format!("`{}` cannot name a {kind}", name.escape_debug())).note(rule))
}

#[derive(Clone, Default)]
pub(crate) struct Names<'a> {
    meanings: BTreeMap<String, (Meaning<'a>, Span)>,
    /// The sizes that are being evaluated, each for the one before it.
    chain: Vec<String>,
    /// Of the builder's scopes around this point, innermost last. A name is looked for with each, and then bare.
    pub prefixes: Vec<String>,
    pub(super) fractions: Fractions,
}

impl<'a> Names<'a> {
    /// `setting` gives the sizes that the caller has set.
    pub fn new(root: Table<'a>, setting: impl Fn(&str) -> Option<Number>) -> Result<Self> {
        let mut names = Names::default();
        for entry in root.table("sizes")?.entries {
            require_name(&entry.key, NameKind::Size, entry.key_span)?;
            let size = Size::Written(&entry.value, setting(&entry.key));
            names.declare(&entry.key, entry.key_span, Meaning::Size(size))?;
        }
        for (section, kind) in [("params", NameKind::Param), ("buffers", NameKind::Buffer)] {
            for entry in root.table(section)?.entries {
                require_name(&entry.key, kind, entry.key_span)?;
                names.declare(&entry.key, entry.key_span, Meaning::Later(kind))?;
            }
        }
        Ok(names)
    }

    /// The same names, once every size is worked out.
    pub fn settled(&mut self) -> Result<Names<'static>> {
        let mut settled = Names::default();
        let mut declared: Vec<_> = self.meanings.clone().into_iter().collect();
        declared.sort_by_key(|(_, (_, span))| span.range().start);
        for (name, (meaning, span)) in declared {
            let meaning = match meaning {
                Meaning::Size(_) => Meaning::Size(Size::Known(self.size(&name, span)?)),
                other => Meaning::Later(other.kind()),
            };
            settled.meanings.insert(name, (meaning, span));
        }
        Ok(Names { fractions: self.fractions.clone(), ..settled })
    }

    pub fn declare(&mut self, name: &str, span: Span, meaning: Meaning<'a>) -> Result<()> {
        let kind = meaning.kind();
        let Some((first, first_span)) = self.meanings.insert(name.into(), (meaning, span)) else { return Ok(()) };
        let message = match (first.kind(), kind) {
            (first, second) if first == second => format!("`{name}` is the name of two {first}s"),
            (first, second) => format!("`{name}` is the name of both a {first} and a {second}"),
        };
        Err(Diagnostic::input(span, message).label(first_span, "first declared here"))
    }

    /// Gives a name that is declared another meaning.
    pub fn settle(&mut self, name: &str, meaning: Meaning<'a>) {
        if let Some((old, _)) = self.meanings.get_mut(name) {
            *old = meaning;
        }
    }

    pub fn forget(&mut self, name: &str) {
        self.meanings.remove(name);
    }

    pub fn get(&self, name: &str) -> Option<Meaning<'a>> {
        let scoped = self.prefixes.iter().rev().find_map(|prefix| self.meanings.get(&format!("{prefix}{name}")));
        scoped.or_else(|| self.meanings.get(name)).map(|(meaning, _)| meaning.clone())
    }

    /// The names of some kinds.
    pub fn of<'s>(&'s self, kinds: &'s [NameKind]) -> impl Iterator<Item = &'s str> {
        self.meanings.iter().filter(|(_, (meaning, _))| kinds.contains(&meaning.kind())).map(|(name, _)| &**name)
    }

    pub(super) fn size(&mut self, name: &str, span: Span) -> Result<Constant> {
        let (written, setting) = match self.get(name) {
            Some(Meaning::Size(Size::Known(value))) => return Ok(value),
            Some(Meaning::Size(Size::Written(value, setting))) if self.chain.len() < MAX_SIZE_CHAIN => (value, setting),
            Some(Meaning::Size(Size::Written(..))) => {
                return Err(unsupported(span, &format!("chains of more than {MAX_SIZE_CHAIN} sizes")));
            }
            _ => {
                let cycle: Vec<_> = self.chain.iter().map(String::as_str).skip_while(|link| *link != name).collect();
                let cycle = format!("the cycle is {} -> {name}", cycle.join(" -> "));
                return Err(
                    Diagnostic::input(span, format!("the size `{name}` is defined in terms of itself")).note(cycle)
                );
            }
        };
        self.chain.push(name.to_owned());
        self.settle(name, Meaning::Size(Size::Evaluating));
        // What is written decides its kind, even where it is set.
        let value = match (self.constant(written, &format!("the size `{name}`"))?, setting) {
            (value, None) => value,
            (Constant::Number(Number::Float(_)), Some(given)) => Constant::Number(Number::Float(given.to_f64())),
            (Constant::Number(_), Some(given @ Number::Int(_))) => Constant::Number(given),
            (Constant::Bool(_), Some(Number::Int(given @ (0 | 1)))) => Constant::Bool(given == 1),
            (value, Some(given)) => {
                let kind = if matches!(value, Constant::Bool(_)) { "a boolean" } else { "an integer" };
                return Err(written.error(format!("the size `{name}` is {kind}, so it cannot be set to {given}")));
            }
        };
        if setting.is_none() {
            self.trace_size(name, written);
        }
        self.settle(name, Meaning::Size(Size::Known(value)));
        self.chain.pop();
        Ok(value)
    }

    /// What a string that is just one name stands for.
    pub fn named(&self, value: &Value) -> Option<Meaning<'a>> {
        let text = value.text("").ok()?;
        self.get(text).or_else(|| self.get(text.trim()))
    }
}
