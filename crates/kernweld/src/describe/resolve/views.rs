//! What a value that was written down means as a view: `name` or `name.mip[level]`, then any of `[i, j]` and `[low..high]`, then `as type`.

use std::ops::Range;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Element, Formula, Texture, View};

use super::document::{ELEMENTS, Kind, Value};
use super::{Meaning, Names};
use crate::{Graph, NameKind};

/// What follows a texture's name to pick its levels, as in `image.mip[2]`.
pub(crate) const MIP: &str = ".mip";

/// The most pairs of brackets in one view.
const MAX_SELECTORS: usize = 32;

impl Graph {
    pub(crate) fn view_of(&mut self, value: &Value, what: &str) -> Result<View> {
        let text = match &value.kind {
            Kind::View(view) => return Ok(View::clone(view)),
            Kind::Text(text) => text,
            _ => return Err(value.mismatch(what, "the name of a buffer")),
        };
        let Some((inner, element)) = text.rsplit_once(" as ").filter(|_| self.scope.names.get(text).is_none()) else {
            return self.selected(text, value, what);
        };
        let element = Value { kind: Kind::Text(element.trim().into()), ..*value }.choice("buffer type", &ELEMENTS)?;
        reinterpreted(&self.selected(inner, value, what)?, element, value.span).map(|view| view.named(text))
    }

    fn selected(&mut self, text: &str, value: &Value, what: &str) -> Result<View> {
        let Some((name, mut selectors)) = split(text).filter(|_| self.scope.names.get(text).is_none()) else {
            return match self.scope.names.buffer(text, value, what) {
                Err(_) if let Some((name, _)) = text.split_once('[') => {
                    Err(value.error(format!("`{text}` is not a view: write `{name}[index]` or `{name}[low..high]`")))
                }
                found => found,
            };
        };
        if selectors.len() > MAX_SELECTORS {
            return Err(Diagnostic::unsupported(
                value.span,
                format!("a view has more than {MAX_SELECTORS} pairs of brackets, which is the limit"),
            ));
        }
        let texture = name.strip_suffix(MIP).filter(|_| self.scope.names.get(name).is_none());
        let mut view = self.scope.names.buffer(texture.unwrap_or(name), value, what)?;
        if texture.is_some() {
            view = self.written_levels(&view, selectors.remove(0), value)?;
        }
        for selector in selectors {
            let (items, ends) = (outside_brackets(selector, ","), outside_brackets(selector, ".."));
            view = match ends[..] {
                [_] => {
                    let indices = items.iter().map(|index| self.position(index, "an index", value.span).map(|it| it.0));
                    indexed(&view, indices.collect::<Result<_>>()?, value.span)?
                }
                [low, high] if items.len() == 1 && !low.trim().is_empty() && !high.trim().is_empty() => {
                    self.written_range(&view, [low, high], value)?
                }
                _ => {
                    let forms = format!("`{name}[low..high]`, or `{name}[index][low..high]`");
                    return Err(value.error(format!("`{text}` is not a range: write {forms}")));
                }
            };
        }
        Ok(view.named(text.trim()))
    }

    /// `level` or `first..end`.
    fn written_levels(&mut self, view: &View, selector: &str, value: &Value) -> Result<View> {
        let mut level = |text: &str| {
            self.scope_mut().names.integer(&Value { kind: Kind::Text(text.into()), span: value.span }, "a mip level")
        };
        match outside_brackets(selector, "..")[..] {
            [first, end] => mip_levels(view, level(first)?..level(end)?, value.span),
            _ => level(selector).and_then(|level| mip_levels(view, level..level + 1, value.span)),
        }
    }

    /// Also says whether it uses anything but sizes.
    fn position(&mut self, text: &str, what: &str, span: Span) -> Result<(Formula, bool)> {
        let (position, varies) = self.scope_mut().names.parse(text, span)?;
        self.require_integer(position, what, span).map(|position| (position, varies))
    }

    pub(crate) fn require_integer(&self, formula: Formula, what: &str, span: Span) -> Result<Formula> {
        let fault = if what.starts_with("an ") { "an integer" } else { "integers" };
        if formula.is_float(&self.inner) {
            Err(Diagnostic::input(span, format!("{what} must be {fault}")))
        } else {
            Ok(formula)
        }
    }

    /// A range of sizes alone has to fit. Any other is cut to fit.
    fn written_range(&mut self, view: &View, ends: [&str; 2], value: &Value) -> Result<View> {
        let [low, high] = ends.map(|end| self.position(end, "the ends of a range", value.span));
        let ((low, low_moves), (high, high_moves), item) = (low?, high?, view.item_bytes());
        let (Some(low), Some(high), false) = (low.fixed_integer(), high.fixed_integer(), low_moves || high_moves)
        else {
            return Ok(view.range(item, [low, high]));
        };
        let (name, items) = (&view.name, view.most_bytes() / item);
        if [0, low, high, items.into()].is_sorted() {
            return Ok(view.part(low as u64 * item, (high - low) as u64 * item));
        }
        let fault = if low > high { "ends before it starts" } else { "is outside the buffer" };
        Err(value
            .error(format!("the range `{name}[{low}..{high}]` {fault}"))
            .note(format!("`{name}` has {items} elements")))
    }
}

pub(crate) fn texture_of(view: &View, span: Span) -> Result<Texture> {
    view.texture().ok_or_else(|| {
        Diagnostic::input(span, format!("`{}` is not a texture", view.name))
            .note("a texture is declared with a `format`, and a view of one has whole levels, layers or rows")
    })
}

pub(crate) fn mip_levels(view: &View, levels: Range<i128>, span: Span) -> Result<View> {
    let (texture, Range { start, end }) = (texture_of(view, span)?, levels);
    let written = if end == start + 1 { start.to_string() } else { format!("{start}..{end}") };
    let name = format!("{}{MIP}[{written}]", view.name);
    if start < 0 || end <= start || end > texture.levels.into() {
        return Err(Diagnostic::input(
            span,
            format!("there is no `{name}`: its mip levels are 0 to {}", texture.levels - 1),
        ));
    }
    Ok(view.levels(&texture, start as u32..end as u32).named(&name))
}

pub(crate) fn indexed(view: &View, indices: Vec<Formula>, span: Span) -> Result<View> {
    let (shape, count) = (view.item_shape(), indices.len());
    if count > shape.len() {
        let message = format!("`{}` has shape {shape:?}, and {count} is too many indices for that", view.name);
        return Err(Diagnostic::input(span, message));
    }
    Ok(indices.into_iter().fold(view.clone(), |view, index| view.index(index)))
}

pub(crate) fn reinterpreted(view: &View, element: Element, span: Span) -> Result<View> {
    let (name, size) = (&view.name, element.size());
    view.reinterpreted(element)
        .ok_or_else(|| match view.motion {
            Some(_) => format!("`{name}` moves by steps of less than {size} bytes, so it cannot be seen as {element}"),
            None => {
                format!("`{name}` does not start and end at a multiple of {size} bytes, so it is no array of {element}")
            }
        })
        .map_err(|message| Diagnostic::input(span, message))
}

/// A name, and the text within each pair of brackets after it, if there is nothing else.
fn split(text: &str) -> Option<(&str, Vec<&str>)> {
    let (name, mut rest) = text.split_at(text.find('[')?);
    let mut selectors = Vec::new();
    while !rest.is_empty() {
        let inside = rest.strip_prefix('[')?;
        let end = find_outside_brackets(inside, "]")?;
        selectors.push(&inside[..end]);
        rest = inside[end + 1..].trim_start();
    }
    Some((name.trim(), selectors))
}

fn find_outside_brackets(text: &str, mark: &str) -> Option<usize> {
    let mut depth = 0;
    text.char_indices().find_map(|(at, letter)| {
        let is_found = depth == 0 && text[at..].starts_with(mark);
        depth += i64::from("[(".contains(letter)) - i64::from("])".contains(letter));
        is_found.then_some(at)
    })
}

/// The parts between the separators that no bracket or parenthesis encloses.
fn outside_brackets<'t>(mut text: &'t str, separator: &str) -> Vec<&'t str> {
    let mut parts = Vec::new();
    while let Some(at) = find_outside_brackets(text, separator) {
        parts.push(&text[..at]);
        text = &text[at + separator.len()..];
    }
    parts.push(text);
    parts
}

impl Names<'_> {
    fn buffer(&self, name: &str, value: &Value, what: &str) -> Result<View> {
        let name = if self.get(name).is_some() { name } else { name.trim() };
        match self.get(name) {
            Some(Meaning::Buffer(view)) => Ok(View::clone(&view)),
            Some(other) => Err(value.error(format!("{what} must be a buffer, but `{name}` is a {}", other.kind()))),
            None => {
                Err(value.error(format!("there is no buffer `{name}`")).suggest(name, self.of(&[NameKind::Buffer])))
            }
        }
    }

    /// Whether it is meant as a view, and not as a number.
    pub fn is_view(&self, value: &Value) -> bool {
        let is_buffer = |name| matches!(self.get(name), Some(Meaning::Buffer(_)));
        match (self.named(value), &value.kind) {
            (Some(meaning), _) => matches!(meaning, Meaning::Buffer(_)),
            (None, Kind::Text(text)) => {
                text.contains("..")
                    || text.contains(" as ")
                    || split(text).is_some_and(|(name, _)| is_buffer(name) || is_buffer(name.trim_end_matches(MIP)))
            }
            (None, kind) => matches!(kind, Kind::View(_)),
        }
    }
}
