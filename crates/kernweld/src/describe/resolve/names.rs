//! The one namespace of a graph. A size is worked out when it is first used.

use std::collections::{BTreeMap, BTreeSet};

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{BufferId, CounterId, Number, ParamId};

use super::document::{Kind, Table, Value, unsupported};
use super::expression;
use super::fractions::Fractions;
use crate::NameKind;

/// The longest chain of sizes that are each defined by the next.
const MAX_SIZE_CHAIN: usize = 10_000;

#[derive(Clone, Copy)]
pub(crate) enum Meaning<'a> {
    Size(Size<'a>),
    Param(ParamId),
    Buffer(BufferId),
    Counter(CounterId),
    /// A param of so many items, which are named as `list[0]`.
    List(usize),
    /// The counter of a loop that is unrolled.
    Pass(u32),
}

#[derive(Clone, Copy)]
pub(crate) enum Size<'a> {
    /// With what the caller has set it to.
    Written(&'a Value, Option<Number>),
    Evaluating,
    Known(Constant),
}

/// Kernels take a boolean as 0 or 1, but WGSL's constants do not.
#[derive(Clone, Copy, Debug)]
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
    pub fn kind(self) -> NameKind {
        match self {
            Meaning::Size(_) => NameKind::Size,
            Meaning::Param(_) | Meaning::List(_) => NameKind::Param,
            Meaning::Buffer(_) => NameKind::Buffer,
            Meaning::Counter(_) | Meaning::Pass(_) => NameKind::Counter,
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
    /// The counter whose loop would have to be unrolled, to mend the last error.
    pub to_unroll: Option<CounterId>,
    /// The counters of loops that are short enough to unroll only for speed.
    pub of_short_loops: BTreeSet<CounterId>,
    pub(super) fractions: Fractions,
}

impl<'a> Names<'a> {
    /// Buffers are numbered in the order written, and params only hold their names. `setting` gives the sizes that the
    /// caller has set.
    pub fn new(root: Table<'a>, setting: impl Fn(&str) -> Option<Number>) -> Result<Self> {
        let mut names = Names::default();
        for entry in root.table("sizes")?.entries {
            require_name(&entry.key, NameKind::Size, entry.key_span)?;
            let size = Size::Written(&entry.value, setting(&entry.key));
            names.declare(&entry.key, entry.key_span, Meaning::Size(size))?;
        }
        for entry in root.table("params")?.entries {
            require_name(&entry.key, NameKind::Param, entry.key_span)?;
            names.declare(&entry.key, entry.key_span, Meaning::Param(ParamId::new(0)))?;
        }
        for (index, entry) in root.table("buffers")?.entries.iter().enumerate() {
            require_name(&entry.key, NameKind::Buffer, entry.key_span)?;
            names.declare(&entry.key, entry.key_span, Meaning::Buffer(BufferId::new(index)))?;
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
                Meaning::Param(id) => Meaning::Param(id),
                Meaning::Buffer(id) => Meaning::Buffer(id),
                Meaning::Counter(_) | Meaning::List(_) | Meaning::Pass(_) => unreachable!("these come later"),
            };
            settled.meanings.insert(name, (meaning, span));
        }
        Ok(Names { fractions: self.fractions.clone(), ..settled })
    }

    pub fn declare(&mut self, name: &str, span: Span, meaning: Meaning<'a>) -> Result<()> {
        let Some((first, first_span)) = self.meanings.insert(name.into(), (meaning, span)) else { return Ok(()) };
        let message = match (first.kind(), meaning.kind()) {
            (first, second) if first == second => format!("`{name}` is the name of two {first}s"),
            (first, second) => format!("`{name}` is the name of both a {first} and a {second}"),
        };
        Err(Diagnostic::input(span, message).label(first_span, "first declared here"))
    }

    pub fn forget(&mut self, name: &str) {
        self.meanings.remove(name);
    }

    pub fn get(&self, name: &str) -> Option<Meaning<'a>> {
        self.meanings.get(name).map(|&(meaning, _)| meaning)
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
        self.set_size(name, Size::Evaluating);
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
        self.set_size(name, Size::Known(value));
        self.chain.pop();
        Ok(value)
    }

    fn set_size(&mut self, name: &str, size: Size<'a>) {
        if let Some((meaning, _)) = self.meanings.get_mut(name) {
            *meaning = Meaning::Size(size);
        }
    }

    /// What a string that is just one name stands for.
    pub fn named(&self, value: &Value) -> Option<Meaning<'a>> {
        match &value.kind {
            Kind::Text(text) => self.get(text).or_else(|| self.get(text.trim())),
            &Kind::Slice(slice) => Some(Meaning::Buffer(slice.buffer)),
            &Kind::Param(param) => Some(Meaning::Param(param)),
            &Kind::Counter(counter) => Some(Meaning::Counter(counter)),
            _ => None,
        }
    }

    /// Whether it is meant as a buffer, and not as a number.
    pub fn is_slice(&self, value: &Value) -> bool {
        match (self.named(value), &value.kind) {
            (Some(meaning), _) => matches!(meaning, Meaning::Buffer(_)),
            (None, Kind::Text(text)) => {
                let is_buffer = |name: &str| matches!(self.get(name.trim()), Some(Meaning::Buffer(_)));
                text.contains("..")
                    || text.contains(" as ")
                    || text.split_once('[').is_some_and(|(name, _)| is_buffer(name))
            }
            _ => false,
        }
    }
}
