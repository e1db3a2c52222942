//! Turns a node with views, or with formulas over counters, into nodes that have neither.

use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{
    Argument, Buffer, Count, Element, Field, Formula, Function, Grid, Launch, Layout, Loop, Node, NodeKind, Number,
    Operator, Role, Scalar, Slice, Vouched,
};

use super::derived::{count_of, scalar_of};
use super::views::{Part, View, combine};
use crate::Graph;

/// The nodes that one becomes share its name and place.
pub(crate) struct Plain<'a> {
    pub graph: &'a mut Graph,
    pub name: &'a str,
    pub span: Span,
}

impl Plain<'_> {
    pub fn add(&mut self, kind: NodeKind) -> Result<()> {
        match kind {
            NodeKind::Launch(launch) => self.launch(launch),
            NodeKind::Operation(operation) => self.operation(operation),
            NodeKind::Loop(repeat) => self.repeat(repeat),
            NodeKind::Copy { from, to } if self.is_view(from) || self.is_view(to) => {
                let [from, to] = self.alike("copy", [from, to])?;
                if let (Some(from), Some(to)) = (self.as_slice(&from), self.as_slice(&to)) {
                    let len = from.len.min(to.len);
                    return self.add(NodeKind::Copy { from: Slice { len, ..from }, to: Slice { len, ..to } });
                }
                let from = if from.slice.overlaps(to.slice) { self.aside(&from)? } else { from };
                self.copy(&from, &to)
            }
            NodeKind::Swap(a, b) if self.is_view(a) || self.is_view(b) => {
                let are_exact = self.is_exact(a)? && self.is_exact(b)?;
                let [a, b] = self.alike("swap", [a, b])?;
                if are_exact && a.slice != b.slice && a.slice.overlaps(b.slice) {
                    return Err(Diagnostic::input(self.span, "cannot swap these two ranges, which overlap"));
                }
                let (old_a, old_b) = (self.aside(&a)?, self.aside(&b)?);
                self.copy(&old_a, &b).and_then(|()| self.copy(&old_b, &a))
            }
            NodeKind::Fill { to, value } if self.is_view(to) => {
                let to = self.graph.view(to, self.span)?;
                if let Some(to) = self.as_slice(&to) {
                    return self.add(NodeKind::Fill { to, value });
                }
                self.fill(&to, Scalar::Fixed(value))
            }
            other => {
                self.push(other);
                Ok(())
            }
        }
    }

    /// As a launch, so the value may be a param, a counter or a formula.
    pub fn fill(&mut self, to: &View, value: Scalar) -> Result<()> {
        let field = Field { offset: 0, element: to.element, value, span: self.span };
        let count = self.elements(to, to.element)?;
        self.transfer(Layout::Scalar(to.element), Argument::Values(vec![field]), to, count)
    }

    pub(super) fn push(&mut self, kind: NodeKind) {
        self.graph.edit().nodes.push(Node { name: self.name.into(), span: self.span, kind });
    }

    pub(super) fn is_view(&self, slice: Slice) -> bool {
        self.graph.scope.views.by_buffer.contains_key(&slice.buffer)
    }

    /// If it does not move, and has its buffer's type.
    pub(super) fn as_slice(&self, view: &View) -> Option<Slice> {
        (view.part.is_none() && view.element == self.graph.inner.buffers[view.slice.buffer].element)
            .then_some(view.slice)
    }

    fn scalar(&mut self, formula: Formula) -> Result<Scalar> {
        self.graph.scalar_for(formula, "", self.span)
    }

    fn combine(&self, operator: Operator, a: Formula, b: impl Into<Number>) -> Result<Formula> {
        combine(operator, a, Formula::number(b), self.span)
    }

    fn temporary(&mut self, name: String, element: Element, shape: Vec<u64>) -> Result<View> {
        let buffer = Buffer { name, element, shape, role: Role::Temp, span: self.span };
        Ok(View { slice: self.graph.add_hidden_buffer(buffer)?, element, part: None })
    }

    /// A temporary to take the place of a view.
    pub(super) fn stand_in(&mut self, view: Slice, element: Element, shape: Vec<u64>) -> Result<View> {
        self.temporary(format!("a copy of {}", self.graph.inner.buffers[view.buffer].name), element, shape)
    }

    fn launch(&mut self, mut launch: Launch) -> Result<()> {
        for position in 0..launch.arguments.len() {
            if let Argument::Buffer(slice) = launch.arguments[position]
                && self.is_view(slice)
            {
                self.bind_view(&mut launch, position, slice)?;
            }
        }
        for position in 0..launch.arguments.len() {
            let Argument::Values(fields) = &launch.arguments[position] else { continue };
            let formula = |(nth, field): (usize, &Field)| Some((nth, self.graph.scope.derived.on_device(field.value)?));
            let formulas: Vec<_> = fields.iter().enumerate().filter_map(formula).collect();
            let params = &self.graph.inner.params;
            formulas.into_iter().try_for_each(|(nth, formula)| launch.compute(position, nth, formula, params))?;
        }
        launch.grid = match launch.grid {
            Grid::Indirect(counts) if self.is_view(counts) => Grid::Indirect(self.first_words(counts, 3)?),
            Grid::Groups(counts) if self.has_formula(counts) => self.indirect(counts, [1; 3])?,
            Grid::Threads(counts) if self.has_formula(counts) => {
                self.indirect(counts, launch.function.kernel.workgroup.unwrap_or([1; 3]))?
            }
            other => other,
        };
        self.push(NodeKind::Launch(launch));
        Ok(())
    }

    fn bind_view(&mut self, launch: &mut Launch, position: usize, slice: Slice) -> Result<()> {
        let (view, binding) = (self.graph.view(slice, self.span)?, &launch.function.bindings[position]);
        if let Some(wanted) = binding.layout.conflicting_element(view.element) {
            let (name, text) = (&binding.name, &self.graph.inner.buffers[slice.buffer].name);
            let message = format!("the argument `{name}` is made of {wanted}, but `{text}` is {}", view.element);
            return Err(Diagnostic::input(self.span, message).label(binding.span, "declared here"));
        }
        self.place(launch, position, view)
    }

    fn place(&mut self, launch: &mut Launch, position: usize, view: View) -> Result<()> {
        launch.arguments[position] = Argument::Buffer(view.slice);
        launch.vouched.reinterprets.push(position);
        let Some(Part { unit, start, len, .. }) = view.part else { return Ok(()) };
        launch.narrow(position, unit, [self.scalar(start)?, self.scalar(len)?], self.span)
    }

    fn has_formula(&self, counts: [Count; 3]) -> bool {
        counts.iter().any(|&count| self.graph.scope.derived.on_device(scalar_of(count)).is_some())
    }

    /// Has the device count the workgroups first.
    fn indirect(&mut self, counts: [Count; 3], sizes: [u32; 3]) -> Result<Grid> {
        let mut groups = Vec::new();
        for (count, size) in counts.into_iter().zip(sizes) {
            let count = self.combine(Operator::Max, self.graph.formula_of(scalar_of(count)), 0)?;
            let before_last = self.combine(Operator::Div, self.combine(Operator::Sub, count, 1)?, size)?;
            groups.push(self.combine(Operator::Add, before_last, 1)?);
        }
        self.store_words("workgroups", groups).map(Grid::Indirect)
    }

    /// Has the device work formulas out, into a new temporary.
    fn store_words(&mut self, purpose: &str, formulas: Vec<Formula>) -> Result<Slice> {
        let (count, span) = (formulas.len() as u32, self.span);
        let field = |(formula, offset)| Ok(Field { offset, element: Element::U32, value: self.scalar(formula)?, span });
        let fields = formulas.into_iter().zip((0..).step_by(4)).map(field).collect::<Result<_>>()?;
        let words = self.temporary(format!("{purpose} of {}", self.name), Element::U32, vec![count.into()])?;
        let layout = Layout::array(Element::U32, Some(count));
        self.transfer(layout, Argument::Values(fields), &words, Formula::number(count)).map(|()| words.slice)
    }

    fn repeat(&mut self, mut repeat: Loop) -> Result<()> {
        if let Some(formula) = self.graph.scope.derived.on_device(scalar_of(repeat.count)).cloned() {
            let names = &mut self.graph.scope_mut().names;
            // The optimizer does more with a count that the host knows, and wgpu need not wait for it.
            if formula.counters().all(|counter| names.of_short_loops.contains(&counter)) {
                return Err(names.needs_fixed(&formula, "the count of a loop", self.span));
            }
            let passes = self.combine(Operator::Min, self.combine(Operator::Max, formula, 0)?, u32::MAX)?;
            repeat.count = Count::Stored(self.store_words("passes", vec![passes])?.buffer);
        }
        if let Some(flag) = repeat.until.filter(|&flag| self.is_view(flag)) {
            let (name, span) = (self.name, self.span);
            let (copy, flag) = self.graph.nested(|graph| Plain { graph, name, span }.first_words(flag, 1));
            repeat.body.extend(copy);
            repeat.until = Some(flag?);
        }
        self.push(NodeKind::Loop(repeat));
        Ok(())
    }

    /// Copies at most so many from a view to a new temporary. Those that are cut off are 0.
    fn first_words(&mut self, slice: Slice, count: u64) -> Result<Slice> {
        let view = self.graph.view(slice, self.span)?;
        let copy = self.stand_in(slice, view.element, vec![count.min(view.most_bytes() / view.element.size())])?;
        let view = match view.part {
            None => View { slice: Slice { len: copy.slice.len, ..view.slice }, ..view },
            Some(_) => view,
        };
        self.copy_padded(&view, &copy, Number::Int(0)).map(|()| copy.slice)
    }

    /// Into all of a temporary.
    pub(super) fn copy_padded(&mut self, from: &View, to: &View, padding: Number) -> Result<()> {
        if from.part.is_some() || from.slice.len < to.slice.len {
            self.push(NodeKind::Fill { to: to.slice, value: padding });
        }
        self.copy(from, to)
    }

    /// Whether it is sure not to be cut. A range that is not reinterpreted is a view only because it may be.
    fn is_exact(&self, slice: Slice) -> Result<bool> {
        let view = self.graph.view(slice, self.span)?;
        Ok(view.part.is_none() && !(self.is_view(slice) && self.as_slice(&view).is_some()))
    }

    fn alike(&self, action: &str, slices: [Slice; 2]) -> Result<[View; 2]> {
        let [a, b] = [self.graph.view(slices[0], self.span)?, self.graph.view(slices[1], self.span)?];
        let are_exact = self.is_exact(slices[0])? && self.is_exact(slices[1])?;
        if a.element == b.element && (a.slice.len == b.slice.len || !are_exact) {
            return Ok([a, b]);
        }
        let [a, b] = [(a, slices[0]), (b, slices[1])].map(|(View { element, .. }, slice)| {
            format!("`{}` has {} {element}", self.graph.inner.buffers[slice.buffer].name, slice.len / element.size())
        });
        Err(Diagnostic::input(self.span, format!("a {action} needs equal types and lengths, but {a} and {b}")))
    }

    /// Copies it to a new temporary.
    fn aside(&mut self, view: &View) -> Result<View> {
        let shape = vec![view.most_bytes() / view.element.size()];
        let mut copy = self.temporary(format!("a copy of {}", self.name), view.element, shape)?;
        copy.part = view.part.clone().map(|part| Part { start: Formula::number(0), ..part });
        self.copy(view, &copy).map(|()| copy)
    }

    /// As far as the shorter goes.
    pub(super) fn copy(&mut self, from: &View, to: &View) -> Result<()> {
        let in_words = |view: &View| {
            (view.slice.start | view.part.as_ref().map_or(view.slice.len, |part| part.unit)).is_multiple_of(4)
        };
        let element =
            if from.element.size() != 4 && in_words(from) && in_words(to) { Element::U32 } else { from.element };
        let count = self.elements(if from.part.is_none() { from } else { to }, element)?;
        let mut launch =
            self.transfer_launch(element, Layout::array(element, None), Argument::Buffer(from.slice), to, count)?;
        self.place(&mut launch, 0, from.clone())?;
        self.launch(launch)
    }

    fn elements(&self, view: &View, element: Element) -> Result<Formula> {
        match &view.part {
            Some(part) => self.combine(Operator::Mul, part.len.clone(), part.unit / element.size()),
            None => Ok(Formula::number(view.slice.len / element.size())),
        }
    }

    /// Stores values of the view's own type.
    fn transfer(&mut self, layout: Layout, values: Argument, to: &View, count: Formula) -> Result<()> {
        let launch = self.transfer_launch(to.element, layout, values, to, count)?;
        self.launch(launch)
    }

    fn transfer_launch(
        &mut self,
        element: Element,
        layout: Layout,
        from: Argument,
        to: &View,
        count: Formula,
    ) -> Result<Launch> {
        let count = count_of(self.scalar(count)?, "the length of a range", self.span)?;
        let mut launch = Launch {
            function: Arc::new(Function { name: self.name.into(), ..Function::transfer(element, layout, self.span) }),
            grid: Grid::Threads([count, Count::Fixed(1), Count::Fixed(1)]),
            arguments: vec![from, Argument::Buffer(to.slice)],
            vouched: Vouched::default(),
        };
        self.place(&mut launch, 1, to.clone()).map(|()| launch)
    }
}
