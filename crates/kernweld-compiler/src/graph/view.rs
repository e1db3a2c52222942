//! The part of a buffer that a node is given: `a`, `w[layer]`, `a[0..live[0]]`, `keys as u32`.
//!
//! A view is contiguous. Where params, counters or loads decide its place, it *moves* within fixed bounds.

use std::sync::Arc;

use super::polynomial::{Polynomial, gcd};
use super::{Buffer, BufferId, Element, Formula, Operator, Role, Slice, Texture, product};
use crate::diagnostic::Span;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// Its name, as the user wrote it.
    pub name: Arc<str>,
    /// The view always lies within these bytes. Unless it moves, it is all of them.
    pub bounds: Slice,
    pub element: Element,
    /// The largest shape that the view can have. A range that moves has that of the array which it is cut from.
    frame: Vec<u64>,
    pub motion: Option<Arc<Motion>>,
    /// Whether its last dimension runs through one struct, and so takes no index.
    pub holds_structs: bool,
    /// Whether it is an input, of the graph or of the call that it is in.
    pub is_read_only: bool,
    /// The texture that it is, or is cut from.
    within_texture: Option<Arc<Texture>>,
}

/// Where a view lies within its bounds. The formulas count units.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Motion {
    /// The bytes in one unit.
    pub unit: u64,
    /// `start..start + len` never leaves the bounds.
    pub start: Formula,
    pub len: Formula,
    /// Its ends as they were written, before it is cut to fit.
    pub ends: [Formula; 2],
    /// Whether it has its whole shape or else is empty, as `w[layer]` does. A range may be cut anywhere.
    pub is_all_or_none: bool,
}

impl Motion {
    /// Its length in bytes, before it is cut to fit its bounds.
    pub fn uncut_bytes(&self) -> Option<Polynomial> {
        Polynomial::difference(&self.ends[1], &self.ends[0], self.unit)
    }

    /// Its length in bytes before it is cut, if that is a constant.
    fn steady_bytes(&self) -> Option<i128> {
        self.uncut_bytes()?.constant()
    }

    /// Where offsets into it count from, before cutting. A range that is cut at its front starts later than was written.
    fn origin(&self) -> Formula {
        if self.is_all_or_none { &self.ends[0] } else { &self.start }.clone()
    }

    /// The same motion, counted in a unit that divides its own.
    fn in_units_of(&self, unit: u64) -> Motion {
        let scaled = |formula: &Formula| formula.clone().with(Operator::Mul, self.unit / unit);
        let (start, len, ends) = (scaled(&self.start), scaled(&self.len), self.ends.each_ref().map(scaled));
        Motion { unit, start, len, ends, ..*self }
    }
}

impl View {
    pub fn whole(id: BufferId, buffer: &Buffer) -> View {
        View {
            name: buffer.name.as_str().into(),
            bounds: Slice { buffer: id, start: 0, len: buffer.bytes() },
            element: buffer.element,
            frame: buffer.shape.clone(),
            motion: None,
            holds_structs: false,
            is_read_only: buffer.role == Role::Input,
            within_texture: None,
        }
    }

    #[must_use]
    pub fn of_texture(self, texture: Option<Arc<Texture>>) -> View {
        View { within_texture: texture, ..self }
    }

    /// The texture that it is, if it is a whole one, or whole layers or rows of one that has a single level.
    pub fn texture(&self) -> Option<Texture> {
        let (whole, shape) = (self.within_texture.as_deref()?, self.shape());
        if whole.levels > 1 {
            return (shape == whole.buffer_shape() && self.motion.is_none()).then(|| whole.clone());
        }
        let (texel, extents) = shape.split_last()?;
        (Some(texel) == whole.shape.last() && !extents.is_empty()).then(|| Texture::new(whole.format, extents))
    }

    /// Some of the mip levels of the texture that it is.
    #[must_use]
    pub fn levels(&self, texture: &Texture, levels: std::ops::Range<u32>) -> View {
        let [start, end] = [levels.start, levels.end].map(|level| texture.bytes_before(level));
        let part = texture.levels_from(levels.start, levels.end - levels.start);
        self.part(start, end - start).reshaped(part.buffer_shape()).of_texture(Some(Arc::new(part)))
    }

    /// A slice of this buffer that a formula loads from.
    pub fn words(slice: Slice, buffer: &Buffer) -> View {
        View { bounds: slice, element: Element::U32, frame: vec![slice.len / 4], ..View::whole(slice.buffer, buffer) }
    }

    /// A temporary that can hold it.
    pub fn room_for_a_copy(&self, span: Span) -> Buffer {
        Buffer {
            name: format!("a copy of {}", self.name),
            element: self.element,
            shape: self.shape(),
            role: Role::Temp,
            span,
        }
    }

    #[must_use]
    pub fn named(self, name: &str) -> View {
        View { name: name.into(), ..self }
    }

    /// What a node's own name calls it. The ends of a fixed range would only make that long.
    pub fn short_name(&self) -> &str {
        self.name.split_once('[').filter(|_| self.motion.is_none()).map_or(&self.name, |(buffer, _)| buffer)
    }

    /// Its bytes, if they are always the same and it was not cut to fit.
    pub fn fixed(&self) -> Option<Slice> {
        let Some(motion) = &self.motion else { return Some(self.bounds) };
        let bytes = |units: &Formula| Some(u64::try_from(units.fixed_integer()?).ok()? * motion.unit);
        let (start, len) = (bytes(&motion.start)?, bytes(&motion.len)?);
        (motion.steady_bytes()? <= len.into()).then_some(Slice { start: self.bounds.start + start, len, ..self.bounds })
    }

    /// The view that does not move, and is these [fixed](View::fixed) bytes of its own.
    #[must_use]
    pub fn at(&self, bounds: Slice) -> View {
        View { bounds, frame: self.shape(), motion: None, ..self.clone() }
    }

    /// The flat view of its [footprint](View::footprint), which does not move.
    #[must_use]
    pub fn everywhere(&self) -> View {
        let bounds = self.footprint();
        View { bounds, frame: vec![bounds.len / self.element.size()], motion: None, ..self.clone() }
    }

    /// The bytes that it may touch.
    pub fn footprint(&self) -> Slice {
        self.fixed().unwrap_or(self.bounds)
    }

    /// Whether it is a range that is cut to fit. A copy then goes as far as its shorter side.
    pub fn is_elastic(&self) -> bool {
        self.motion.as_ref().is_some_and(|motion| !motion.is_all_or_none)
    }

    /// Its motion, if its length varies even where it is not cut.
    pub fn stretching(&self) -> Option<&Motion> {
        self.motion.as_deref().filter(|motion| motion.steady_bytes().is_none())
    }

    pub fn most_bytes(&self) -> u64 {
        let steady = self.motion.as_deref().and_then(Motion::steady_bytes);
        steady.map_or(self.frame_bytes(), |bytes| bytes.clamp(0, self.frame_bytes().into()) as u64)
    }

    pub fn frame_bytes(&self) -> u64 {
        product(&self.frame).saturating_mul(self.element.size())
    }

    /// The shape of the most that it can be.
    pub fn shape(&self) -> Vec<u64> {
        let start = self.fixed().map_or(0, |slice| slice.start - self.bounds.start);
        self.shape_of_part(start, self.most_bytes())
    }

    /// A range keeps as many of the last dimensions as it has whole: `m[10..30]` of a `[9, 5]` array is `[4, 5]`.
    fn shape_of_part(&self, start: u64, bytes: u64) -> Vec<u64> {
        let [start, len] = [start, bytes].map(|bytes| bytes / self.element.size());
        let is_whole = |block: u64| block > 0 && start.is_multiple_of(block) && len.is_multiple_of(block);
        let mut tails = (1..self.frame.len()).map(|from| &self.frame[from..]);
        match tails.find(|tail| is_whole(product(tail))) {
            _ if bytes == self.frame_bytes() => self.frame.clone(),
            Some(tail) => [&[len / product(tail)], tail].concat(),
            None => vec![len],
        }
    }

    /// Its shape in structs, if it holds those.
    pub fn item_shape(&self) -> Vec<u64> {
        let mut shape = self.shape();
        shape.truncate(shape.len().saturating_sub(self.holds_structs.into()));
        shape
    }

    /// The bytes of one of its structs, or else of one element.
    pub fn item_bytes(&self) -> u64 {
        self.element.size() * self.frame.last().filter(|_| self.holds_structs).unwrap_or(&1)
    }

    /// The same view, with another shape of as many elements.
    #[must_use]
    pub fn reshaped(&self, shape: Vec<u64>) -> View {
        View { frame: shape, ..self.clone() }
    }

    /// The bytes `start..start + len`, which lie within the most that it can be.
    #[must_use]
    pub fn part(&self, start: u64, len: u64) -> View {
        let frame = self.reshaped(self.shape()).shape_of_part(start, len);
        let Some(motion) = self.motion.as_ref().filter(|_| len > 0) else {
            let start = self.bounds.start + if self.motion.is_some() { 0 } else { start };
            return View { bounds: Slice { start, len, ..self.bounds }, frame, motion: None, ..self.clone() };
        };
        let unit = gcd(start.into(), len.into()) as u64;
        let mut part = self.range(unit, [start, start + len].map(|bytes| (bytes / unit).into()));
        part.motion.iter_mut().for_each(|own| Arc::make_mut(own).is_all_or_none = motion.is_all_or_none);
        part.reshaped(frame)
    }

    /// The items of `item` bytes between two ends, cut to fit.
    #[must_use]
    pub fn range(&self, item: u64, ends: [Formula; 2]) -> View {
        let outer = self.motion_in(item);
        let [low, high] = ends.map(|end| end.with(Operator::Mul, item / outer.unit));
        let from = low.clone().with(Operator::Max, 0).with(Operator::Min, outer.len.clone());
        let to = high.clone().with(Operator::Max, 0).with(Operator::Min, outer.len.clone());
        let motion = Motion {
            start: outer.start.clone().with(Operator::Add, from),
            len: to.with(Operator::Sub, low.clone().with(Operator::Max, 0)).with(Operator::Max, 0),
            ends: [low, high].map(|end| outer.origin().with(Operator::Add, end)),
            unit: outer.unit,
            is_all_or_none: false,
        };
        View { frame: self.shape(), motion: Some(Arc::new(motion)), ..self.clone() }
    }

    /// What remains when its first axis has this index, or nothing if that is out of range. It must have an axis.
    #[must_use]
    pub fn index(&self, index: Formula) -> View {
        let mut frame = self.shape();
        let rows = frame.remove(0);
        let bytes = product(&frame) * self.element.size();
        let known = index.fixed_integer().and_then(|row| u64::try_from(row).ok()).filter(|&row| row < rows);
        if bytes == 0 || known.is_some() && !self.is_elastic() {
            return self.part(known.unwrap_or(0) * bytes, bytes).reshaped(frame);
        }
        let outer = self.motion_in(bytes);
        let row = bytes / outer.unit;
        let is_before_end = index.clone().with(Operator::Lt, outer.len.clone().with(Operator::Div, row));
        let is_inside = index.clone().with(Operator::Ge, 0).with(Operator::Mul, is_before_end);
        let first = outer.origin().with(Operator::Add, index.clone().with(Operator::Mul, row));
        let motion = Motion {
            start: outer
                .start
                .with(Operator::Add, is_inside.clone().with(Operator::Mul, index).with(Operator::Mul, row)),
            len: is_inside.with(Operator::Mul, row),
            ends: [first.clone(), first.with(Operator::Add, row)],
            unit: outer.unit,
            is_all_or_none: true,
        };
        View { frame, motion: Some(Arc::new(motion)), ..self.clone() }
    }

    /// The view's motion, in a unit that divides `step`. A view that does not move takes all of its bounds.
    fn motion_in(&self, step: u64) -> Motion {
        match &self.motion {
            Some(motion) => motion.in_units_of(gcd(motion.unit.into(), step.into()) as u64),
            None => {
                let len = Formula::from(self.bounds.len / step);
                Motion { unit: step, start: 0.into(), ends: [0.into(), len.clone()], len, is_all_or_none: true }
            }
        }
    }

    /// The same bytes as another type, unless it may start or end within one element of that.
    pub fn reinterpreted(&self, element: Element) -> Option<View> {
        let steps = [self.bounds.start, self.motion.as_ref().map_or(self.bounds.len, |motion| motion.unit)];
        let is_alike = element.size() == self.element.size();
        let frame = if is_alike { self.frame.clone() } else { vec![self.frame_bytes() / element.size()] };
        let view = View { element, frame, holds_structs: false, within_texture: None, ..self.clone() };
        steps.iter().all(|bytes| bytes.is_multiple_of(element.size())).then_some(view)
    }

    /// The same part of another buffer, which has an `element` for each `size` bytes of this one's.
    pub fn mirrored(&self, size: u64, buffer: BufferId, element: Element) -> Option<View> {
        let like = [Element::U8, Element::U16, Element::U32, Element::U64].into_iter().find(|it| it.size() == size)?;
        let (mut view, scaled) = (self.reinterpreted(like)?, |bytes: u64| bytes / size * element.size());
        view.motion.iter_mut().map(Arc::make_mut).for_each(|motion| motion.unit = scaled(motion.unit));
        let bounds = Slice { buffer, start: scaled(self.bounds.start), len: scaled(self.bounds.len) };
        Some(View {
            name: format!("the adjoint of {}", self.name).into(),
            bounds,
            element,
            is_read_only: false,
            ..view
        })
    }

    /// Its `u32` at a position, or 0 if it is too short.
    pub fn word(&self, position: u64) -> Formula {
        match (self.fixed(), &self.motion) {
            (Some(Slice { start, len, .. }), _) if 4 * position < len => {
                Formula::from(0).load_from(Slice { start: start + 4 * position, len: 4, ..self.bounds })
            }
            (None, Some(motion)) => {
                let Motion { start, len, .. } = motion.in_units_of(4);
                // The index is -1 where the view is too short.
                let after =
                    len.with(Operator::Gt, position).with(Operator::Mul, start.with(Operator::Add, position + 1));
                after.with(Operator::Sub, 1).load_from(self.bounds)
            }
            _ => 0.into(),
        }
    }

    /// A view of a temporary that is always as long as this one. The temporary has room for the most that this can be.
    #[must_use]
    pub fn like_in(&self, temporary: View) -> View {
        let motion = self.motion.as_deref().filter(|_| self.fixed().is_none()).map(|motion| {
            let len = motion.ends[1].clone().with(Operator::Sub, motion.ends[0].clone());
            Arc::new(Motion { start: 0.into(), ends: [0.into(), len], len: motion.len.clone(), ..*motion })
        });
        View { bounds: temporary.bounds, frame: self.shape(), motion, is_read_only: false, ..self.clone() }
    }

    /// Whether the two are the same bytes or share none, as any two rows of one array are.
    pub fn coincides_or_is_apart(&self, other: &View) -> bool {
        let bytes = self.most_bytes();
        let is_row = |view: &View| {
            let start = view.footprint().start % bytes.max(1);
            let steps_by_rows = view.motion.as_ref().is_none_or(|motion| motion.is_all_or_none && motion.unit == bytes);
            (steps_by_rows && view.most_bytes() == bytes).then_some(start)
        };
        is_row(self).is_some_and(|start| is_row(other) == Some(start)) || !self.may_overlap(other)
    }

    /// False only if the two are sure to share no byte, as `a[t]` and `a[t + 1]`, or `a[t % 2]` and `a[1 - t % 2]`.
    pub fn may_overlap(&self, other: &View) -> bool {
        let ends = |view: &View| view.motion_in(1).ends.map(|end| end.with(Operator::Add, view.bounds.start));
        if !self.footprint().overlaps(other.footprint()) {
            return false;
        }
        let ([start, end], [other_start, other_end]) = (ends(self), ends(other));
        let is_ordered = |low, high| Polynomial::difference(high, low, 1).and_then(|gap| gap.constant()) >= Some(0);
        let bytes = self.most_bytes();
        let are_other_rows = || {
            let rows = Polynomial::difference(&start, &other_start, 1)?.divided(bytes.into())?;
            Some(!self.is_elastic() && !other.is_elastic() && other.most_bytes() == bytes && rows.is_never_zero())
        };
        !(is_ordered(&end, &other_start) || is_ordered(&other_end, &start) || are_other_rows() == Some(true))
    }

    /// Its bytes, given the value of each of its formulas.
    pub fn resolve(&self, mut value: impl FnMut(&Formula) -> u64) -> Slice {
        let Some(motion) = &self.motion else { return self.bounds };
        let start = value(&motion.start).saturating_mul(motion.unit).min(self.bounds.len);
        let len = value(&motion.len).saturating_mul(motion.unit).min(self.bounds.len - start);
        Slice { start: self.bounds.start + start, len, ..self.bounds }
    }

    /// The formulas that a run has to compute to place it.
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.motion.iter().flat_map(|motion| [&motion.start, &motion.len])
    }

    pub fn formulas_mut(&mut self) -> impl Iterator<Item = &mut Formula> {
        self.motion
            .iter_mut()
            .map(Arc::make_mut)
            .flat_map(|Motion { start, len, ends: [low, high], .. }| [start, len, low, high])
    }
}
