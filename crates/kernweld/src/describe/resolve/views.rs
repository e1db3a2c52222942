//! Ranges that move, and buffers that are seen as another type. Each gets an empty buffer, so that it can stand
//! wherever a buffer can.

use std::collections::{BTreeMap, HashMap};

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Buffer, BufferId, Element, Formula, Number, Operator, Role, Slice};

use super::document::{ELEMENTS, Kind, Value};
use super::polynomial::Polynomial;
use super::{Meaning, Names};
use crate::{Graph, NameKind};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    /// Of a real buffer.
    pub slice: Slice,
    pub element: Element,
    /// The part of `slice` that it is, if only the run decides that.
    pub part: Option<Part>,
}

/// In items of `unit` bytes. It always lies within its slice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Part {
    pub unit: u64,
    pub start: Formula,
    pub len: Formula,
    /// Its length before it is cut to its slice.
    pub uncut_bytes: Option<Polynomial>,
}

impl Part {
    /// Whether its length varies even where it is not cut.
    pub fn stretches(&self) -> bool {
        self.steady_bytes().is_none()
    }

    fn steady_bytes(&self) -> Option<i128> {
        self.uncut_bytes.as_ref()?.constant()
    }
}

impl View {
    pub fn most_bytes(&self) -> u64 {
        let steady = self.part.as_ref().and_then(Part::steady_bytes);
        steady.map_or(self.slice.len, |bytes| bytes.clamp(0, self.slice.len.into()) as u64)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Views {
    pub by_buffer: BTreeMap<BufferId, View>,
    known: HashMap<View, Slice>,
}

pub(super) fn combine(operator: Operator, a: Formula, b: Formula, span: Span) -> Result<Formula> {
    a.apply(operator, Some(b)).map_err(|fault| Diagnostic::input(span, format!("this expression {fault}")))
}

impl Graph {
    /// What any slice that a node was given stands for.
    pub(crate) fn view(&self, slice: Slice, span: Span) -> Result<View> {
        match self.scope.views.by_buffer.get(&slice.buffer) {
            None => Ok(View { slice, element: self.inner.buffers[slice.buffer].element, part: None }),
            Some(view) if view.part.is_some() && slice.len != view.slice.len => {
                Err(Diagnostic::unsupported(span, "a range of a range that moves is not supported"))
            }
            Some(view) => {
                let slice = Slice { start: view.slice.start + slice.start, len: slice.len, ..view.slice };
                Ok(View { slice, ..view.clone() })
            }
        }
    }

    /// Messages call it `text`.
    pub(crate) fn slice_for(&mut self, view: View, text: &str, span: Span) -> Result<Slice> {
        if let Some(&known) = self.scope.views.known.get(&view) {
            return Ok(known);
        }
        let empty = Buffer { name: text.into(), element: view.element, shape: vec![0], role: Role::Temp, span };
        let slice = Slice { len: view.slice.len, ..self.add_hidden_buffer(empty)? };
        let views = &mut self.scope_mut().views;
        views.by_buffer.insert(slice.buffer, view.clone());
        views.known.insert(view, slice);
        Ok(slice)
    }

    /// The items of `unit` bytes between two ends, cut to `whole`.
    pub(crate) fn cut(&self, whole: View, unit: u64, [low, high]: [Formula; 2], span: Span) -> Result<View> {
        if whole.part.is_some() {
            return Err(Diagnostic::unsupported(span, "a range of a range that moves is not supported"));
        }
        if self.is_float(&low) || self.is_float(&high) {
            return Err(Diagnostic::input(span, "the ends of a range must be integers"));
        }
        let uncut_bytes = Polynomial::difference(&high, &low, unit);
        let items = Formula::number(whole.slice.len / unit);
        let within =
            |end| combine(Operator::Min, combine(Operator::Max, end, Formula::number(0), span)?, items.clone(), span);
        let start = within(low)?;
        let len = combine(Operator::Sub, within(high)?, start.clone(), span)?;
        let len = combine(Operator::Max, len, Formula::number(0), span)?;
        // In a loop that is unrolled, a range that is cut keeps the length that it has in any other loop.
        let uncut = uncut_bytes.as_ref().and_then(Polynomial::constant);
        let is_cut = |count: &Number| uncut.is_some_and(|bytes| bytes as f64 > count.to_f64() * unit as f64);
        let (Some(Number::Int(first)), Some(Number::Int(count))) =
            (start.fixed(), len.fixed().filter(|count| !is_cut(count)))
        else {
            return Ok(View { part: Some(Part { unit, start, len, uncut_bytes }), ..whole });
        };
        let slice = Slice { start: whole.slice.start + first as u64 * unit, len: count as u64 * unit, ..whole.slice };
        Ok(View { slice, ..whole })
    }

    pub(crate) fn reinterpreted(&self, view: View, element: Element, span: Span) -> Result<View> {
        let steps = [view.slice.start, view.part.as_ref().map_or(view.slice.len, |part| part.unit)];
        if steps.iter().all(|bytes| bytes.is_multiple_of(element.size())) {
            return Ok(View { element, ..view });
        }
        let (name, size) = (&self.inner.buffers[view.slice.buffer].name, element.size());
        let message = match view.part {
            Some(_) => {
                format!("a range of `{name}` that moves cannot be seen as {element}, which is wider than its elements")
            }
            None => format!(
                "this part of `{name}` does not start and end at a multiple of {size} bytes, so it is no array of {element}"
            ),
        };
        Err(Diagnostic::input(span, message))
    }

    /// `name` or `name[low..high]`, and then perhaps `as type`.
    pub(crate) fn slice(&mut self, value: &Value, what: &str) -> Result<Slice> {
        let text = match &value.kind {
            Kind::Slice(slice) => return Ok(*slice),
            Kind::Text(text) => text,
            _ => return Err(value.mismatch(what, "the name of a buffer")),
        };
        let Some((inner, element)) = text.rsplit_once(" as ").filter(|_| self.scope.names.get(text).is_none()) else {
            return self.written_range(text, value, what);
        };
        let element = Value { kind: Kind::Text(element.trim().into()), ..*value }.choice("buffer type", &ELEMENTS)?;
        let inner = self.written_range(inner, value, what)?;
        let view = self.reinterpreted(self.view(inner, value.span)?, element, value.span)?;
        self.slice_for(view, text, value.span)
    }

    fn written_range(&mut self, text: &str, value: &Value, what: &str) -> Result<Slice> {
        let (name, range) = match text.split_once('[') {
            _ if self.scope.names.get(text).is_some() => (text, None),
            Some((name, range)) => (name.trim(), Some(range)),
            None => (text.trim(), None),
        };
        let id = self.scope.names.buffer(name, value, what)?;
        let whole = Slice { buffer: id, start: 0, len: self.inner.buffers[id].bytes() };
        let Some(range) = range else { return Ok(whole) };

        let ends = range.trim_end().strip_suffix(']').and_then(|range| range.split_once(".."));
        let (low, high) = (ends.filter(|(low, high)| !low.trim().is_empty() && !high.trim().is_empty()))
            .ok_or_else(|| value.error(format!("`{text}` is not a range: write `{name}[low..high]`")))?;
        let names = &mut self.scope_mut().names;
        let ((low, low_moves), (high, high_moves)) = (names.parse(low, value.span)?, names.parse(high, value.span)?);
        let unit = self.item_bytes(id);
        if let (Some(Number::Int(low)), Some(Number::Int(high)), false) =
            (low.fixed(), high.fixed(), low_moves || high_moves)
        {
            let items = whole.len / unit;
            if [0, low, high, items.into()].is_sorted() {
                return Ok(Slice { buffer: id, start: low as u64 * unit, len: (high - low) as u64 * unit });
            }
            let fault = if low > high { "ends before it starts" } else { "is outside the buffer" };
            let note = format!("`{name}` has {items} elements");
            return Err(value.error(format!("the range `{name}[{low}..{high}]` {fault}")).note(note));
        }
        let view = self.cut(self.view(whole, value.span)?, unit, [low, high], value.span)?;
        self.slice_for(view, text, value.span)
    }

    /// Of what a range in a file counts: a struct, or else a scalar.
    fn item_bytes(&self, id: BufferId) -> u64 {
        let buffer = &self.inner.buffers[id];
        buffer.element.size() * buffer.shape.last().filter(|_| self.scope.fields.contains_key(&id)).unwrap_or(&1)
    }
}

impl Names<'_> {
    fn buffer(&self, name: &str, value: &Value, what: &str) -> Result<BufferId> {
        match self.get(name) {
            Some(Meaning::Buffer(id)) => Ok(id),
            Some(other) => Err(value.error(format!("{what} must be a buffer, but `{name}` is a {}", other.kind()))),
            None => {
                Err(value.error(format!("there is no buffer `{name}`")).suggest(name, self.of(&[NameKind::Buffer])))
            }
        }
    }
}
