//! The one namespace of a graph, and what the strings of a graph file mean: sizes, counts, scalars and ranges of buffers.

use std::collections::BTreeMap;

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Buffer, BufferId, Count, CounterId, Number, ParamId, Scalar, Slice};

use super::document::{Kind, Table, Value, unsupported};
use super::expression::{self, Expression};
use crate::NameKind;
use crate::builder::natural;

/// The longest chain of sizes that are each defined by the next.
const MAX_SIZE_CHAIN: usize = 10_000;

#[derive(Clone, Copy)]
pub(crate) enum Meaning<'a> {
    Size(Size<'a>),
    Param(ParamId),
    Buffer(BufferId),
    Counter(CounterId),
}

#[derive(Clone, Copy)]
pub(crate) enum Size<'a> {
    Written(&'a Value),
    Evaluating,
    Known(i128),
}

impl Meaning<'_> {
    pub fn kind(self) -> NameKind {
        match self {
            Meaning::Size(_) => NameKind::Size,
            Meaning::Param(_) => NameKind::Param,
            Meaning::Buffer(_) => NameKind::Buffer,
            Meaning::Counter(_) => NameKind::Counter,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Names<'a> {
    meanings: BTreeMap<String, (Meaning<'a>, Span)>,
    /// The sizes that are being evaluated, each for the one before it.
    chain: Vec<String>,
}

impl<'a> Names<'a> {
    /// Params and buffers are numbered in the order written. `setting` gives the sizes that the caller has set.
    pub fn new(root: Table<'a>, setting: impl Fn(&str) -> Option<Number>) -> Result<Self> {
        let mut names = Names::default();
        for entry in root.table("sizes")?.entries {
            if !expression::is_name(&entry.key) {
                return Err(Diagnostic::input(entry.key_span, format!("`{}` cannot name a size", entry.key))
                    .note("a size's name has only letters, digits and `_`, and does not start with a digit"));
            }
            let size = match (&entry.value.kind, setting(&entry.key)) {
                (Kind::Number(Number::Float(_)) | Kind::Bool(_), _) => {
                    let error = unsupported(entry.value.span, "floats and booleans in `[sizes]`");
                    return Err(error.note(format!("the size `{}` must be an integer or a size expression", entry.key)));
                }
                (_, Some(Number::Int(value))) => Size::Known(value),
                _ => Size::Written(&entry.value),
            };
            names.declare(&entry.key, entry.key_span, Meaning::Size(size))?;
        }
        for (index, entry) in root.table("params")?.entries.iter().enumerate() {
            names.declare(&entry.key, entry.key_span, Meaning::Param(ParamId::new(index)))?;
        }
        for (index, entry) in root.table("buffers")?.entries.iter().enumerate() {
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
                Meaning::Counter(id) => Meaning::Counter(id),
            };
            settled.meanings.insert(name, (meaning, span));
        }
        Ok(settled)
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

    pub fn size(&mut self, name: &str, span: Span) -> Result<i128> {
        let error = |message| Diagnostic::input(span, message);
        let written = match self.get(name) {
            Some(Meaning::Size(Size::Known(value))) => return Ok(value),
            Some(Meaning::Size(Size::Written(value))) if self.chain.len() < MAX_SIZE_CHAIN => value,
            Some(Meaning::Size(Size::Written(_))) => {
                return Err(unsupported(span, &format!("chains of more than {MAX_SIZE_CHAIN} sizes")));
            }
            Some(Meaning::Size(Size::Evaluating)) => {
                let cycle: Vec<_> = self.chain.iter().map(String::as_str).skip_while(|link| *link != name).collect();
                let cycle = format!("the cycle is {} -> {name}", cycle.join(" -> "));
                return Err(error(format!("the size `{name}` is defined in terms of itself")).note(cycle));
            }
            Some(Meaning::Buffer(_)) => {
                return Err(error(format!("`{name}` is a buffer, but a number is needed here")));
            }
            Some(other) => {
                let message = format!("`{name}` is a {}, which is not supported here: only sizes are", other.kind());
                return Err(Diagnostic::unsupported(span, message).note(
                    "a param or counter can stand by itself for a uniform, or in `threads`, `groups` or `repeat`",
                ));
            }
            None => {
                let known = self.meanings.keys().map(String::as_str);
                return Err(error(format!("`{name}` is not a size, param or buffer")).suggest(name, known));
            }
        };
        self.chain.push(name.to_owned());
        self.set_size(name, Size::Evaluating);
        let value = self.integer(written, &format!("the size `{name}`"))?;
        self.set_size(name, Size::Known(value));
        self.chain.pop();
        Ok(value)
    }

    fn set_size(&mut self, name: &str, size: Size<'a>) {
        if let Some((meaning, _)) = self.meanings.get_mut(name) {
            *meaning = Meaning::Size(size);
        }
    }

    fn evaluate(&mut self, text: &str, span: Span) -> Result<i128> {
        Expression::parse(text, span)?.evaluate(|name| self.size(name, span))
    }

    /// An integer or a size expression.
    pub fn integer(&mut self, value: &Value, what: &str) -> Result<i128> {
        match value.kind {
            Kind::Number(Number::Int(integer)) if expression::RANGE.contains(&integer) => Ok(integer),
            Kind::Number(Number::Int(_)) => Err(value.error(format!("{what} overflows 64 bits"))),
            Kind::Text(ref text) => self.evaluate(text, value.span),
            _ => Err(value.mismatch(what, "an integer or a size expression")),
        }
    }

    /// An integer or a size expression that `T` can hold.
    pub fn natural<T: TryFrom<i128>>(&mut self, value: &Value, what: &str) -> Result<T> {
        natural(self.integer(value, what)?, what, value.span)
    }

    /// A number or a size expression.
    pub fn number(&mut self, value: &Value, what: &str) -> Result<Number> {
        match &value.kind {
            Kind::Number(number) => Ok(*number),
            Kind::Text(text) => self.evaluate(text, value.span).map(Number::Int),
            _ => Err(value.mismatch(what, "a number or a size expression")),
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

    pub fn count(&mut self, value: &Value, what: &str) -> Result<Count> {
        match self.named(value) {
            Some(Meaning::Param(param)) => Ok(Count::Param(param)),
            Some(Meaning::Counter(counter)) => Ok(Count::Counter(counter)),
            _ => self.natural(value, what).map(Count::Fixed),
        }
    }

    pub fn scalar(&mut self, value: &Value, what: &str) -> Result<Scalar> {
        match self.named(value) {
            Some(Meaning::Param(param)) => Ok(Scalar::Param(param)),
            Some(Meaning::Counter(counter)) => Ok(Scalar::Counter(counter)),
            _ => self.number(value, what).map(Scalar::Fixed),
        }
    }

    /// Whether it is meant as a buffer, and not as a number.
    pub fn is_slice(&self, value: &Value) -> bool {
        matches!(self.named(value), Some(Meaning::Buffer(_)))
            || matches!(&value.kind, Kind::Text(text) if text.contains('[') || text.contains(" as "))
    }

    /// `name` or `name[low..high]`.
    pub fn slice(&mut self, value: &Value, what: &str, buffers: &[Buffer]) -> Result<Slice> {
        let text = match &value.kind {
            Kind::Slice(slice) => return Ok(*slice),
            Kind::Text(text) => text,
            _ => return Err(value.mismatch(what, "the name of a buffer")),
        };
        let (name, range) = match text.rsplit_once('[') {
            _ if self.get(text).is_some() => (&**text, None),
            _ if text.contains(" as ") => return Err(unsupported(value.span, "reinterpreted buffers (`as`)")),
            Some((name, range)) => (name.trim(), Some(range)),
            None => (text.trim(), None),
        };
        let id = match self.get(name) {
            Some(Meaning::Buffer(id)) => id,
            Some(other) => {
                return Err(value.error(format!("{what} must be a buffer, but `{name}` is a {}", other.kind())));
            }
            None => {
                let error = value.error(format!("there is no buffer `{name}`"));
                return Err(error.suggest(name, self.of(&[NameKind::Buffer])));
            }
        };
        let buffer = &buffers[id.index()];
        let Some(range) = range else { return Ok(Slice { buffer: id, start: 0, len: buffer.bytes() }) };

        let ends = range.trim_end().strip_suffix(']').and_then(|range| range.split_once(".."));
        let (low, high) = (ends.filter(|(low, high)| !low.trim().is_empty() && !high.trim().is_empty()))
            .ok_or_else(|| value.error(format!("`{text}` is not a range: write `{name}[low..high]`")))?;
        let (low, high) = (self.evaluate(low, value.span)?, self.evaluate(high, value.span)?);
        if ![0, low, high, buffer.elements().into()].is_sorted() {
            let fault = if low > high { "ends before it starts" } else { "is outside the buffer" };
            let note = format!("`{name}` has {} elements", buffer.elements());
            return Err(value.error(format!("the range `{name}[{low}..{high}]` {fault}")).note(note));
        }
        let bytes = |elements: i128| elements as u64 * buffer.element.size();
        Ok(Slice { buffer: id, start: bytes(low), len: bytes(high - low) })
    }
}
