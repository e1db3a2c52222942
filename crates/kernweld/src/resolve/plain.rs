//! Turns a node with views, or with formulas over counters, into nodes that have neither.

use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{
    Argument, Buffer, Count, Element, Field, Formula, Function, Grid, Launch, Layout, Loop, Node, NodeKind, Number,
    Operand, Operation, Operator, Role, Scalar, Slice, Vouched,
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
                let [a, b] = self.alike("swap", [a, b])?;
                let (old_a, old_b) = (self.aside(&a)?, self.aside(&b)?);
                self.copy(&old_a, &b).and_then(|()| self.copy(&old_b, &a))
            }
            NodeKind::Fill { to, value } if self.is_view(to) => {
                let to = self.graph.view(to, self.span)?;
                if let Some(to) = self.as_slice(&to) {
                    return self.add(NodeKind::Fill { to, value });
                }
                let field = Field { offset: 0, element: to.element, value: Scalar::Fixed(value), span: self.span };
                let count = self.elements(&to, to.element)?;
                self.transfer(Layout::Scalar(to.element), Argument::Values(vec![field]), &to, count)
            }
            other => {
                self.push(other);
                Ok(())
            }
        }
    }

    fn push(&mut self, kind: NodeKind) {
        self.graph.edit().nodes.push(Node { name: self.name.into(), span: self.span, kind });
    }

    fn is_view(&self, slice: Slice) -> bool {
        self.graph.scope.views.by_buffer.contains_key(&slice.buffer)
    }

    /// If it does not move, and has its buffer's type.
    fn as_slice(&self, view: &View) -> Option<Slice> {
        (view.part.is_none() && view.element == self.graph.inner.buffers[view.slice.buffer].element)
            .then_some(view.slice)
    }

    fn scalar(&mut self, formula: Formula) -> Result<Scalar> {
        self.graph.scalar_for(formula, self.name, self.span)
    }

    fn combine(&self, operator: Operator, a: Formula, b: impl Into<Number>) -> Result<Formula> {
        combine(operator, a, Formula::number(b), self.span)
    }

    fn temporary(&mut self, purpose: &str, element: Element, shape: Vec<u64>) -> Result<View> {
        let buffer =
            Buffer { name: format!("{purpose} of {}", self.name), element, shape, role: Role::Temp, span: self.span };
        Ok(View { slice: self.graph.add_hidden_buffer(buffer)?, element, part: None })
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
            let is_float = |param| matches!(self.graph.inner.params[param].default, Number::Float(_));
            formulas.into_iter().try_for_each(|(nth, formula)| launch.compute(position, nth, formula, is_float))?;
        }
        launch.grid = match launch.grid {
            Grid::Indirect(counts) if self.is_view(counts) => {
                let counts = self.fixed_view(counts, "`indirect`")?;
                Grid::Indirect(self.aside(&counts)?.slice)
            }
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
        if let Some(wanted) =
            binding.layout.sole_element().filter(|wanted| ![*wanted, Element::U8].contains(&view.element))
        {
            let (name, text) = (&binding.name, &self.graph.inner.buffers[slice.buffer].name);
            let message = format!("the argument `{name}` is made of {wanted}, but `{text}` is {}", view.element);
            return Err(Diagnostic::input(self.span, message).label(binding.span, "declared here"));
        }
        self.place(launch, position, view)
    }

    fn place(&mut self, launch: &mut Launch, position: usize, view: View) -> Result<()> {
        launch.arguments[position] = Argument::Buffer(view.slice);
        launch.vouched.reinterprets.push(position);
        let Some(Part { unit, start, len }) = view.part else { return Ok(()) };
        launch.narrow(position, unit, [self.scalar(start)?, self.scalar(len)?], self.span)
    }

    fn has_formula(&self, counts: [Count; 3]) -> bool {
        counts.iter().any(|&count| self.graph.scope.derived.on_device(scalar_of(count)).is_some())
    }

    /// Has the device count the workgroups first.
    fn indirect(&mut self, counts: [Count; 3], sizes: [u32; 3]) -> Result<Grid> {
        let mut fields = Vec::new();
        for ((count, size), offset) in counts.into_iter().zip(sizes).zip((0..).step_by(4)) {
            let count = self.combine(Operator::Max, self.graph.formula_of(scalar_of(count)), 0)?;
            let groups = self.combine(Operator::Div, self.combine(Operator::Sub, count, 1)?, size)?;
            let value = self.scalar(self.combine(Operator::Add, groups, 1)?)?;
            fields.push(Field { offset, element: Element::U32, value, span: self.span });
        }
        let groups = self.temporary("workgroups", Element::U32, vec![3])?;
        self.transfer(Layout::array(Element::U32, Some(3)), Argument::Values(fields), &groups, Formula::number(3))?;
        Ok(Grid::Indirect(groups.slice))
    }

    fn repeat(&mut self, mut repeat: Loop) -> Result<()> {
        if let Some(formula) = self.graph.scope.derived.on_device(scalar_of(repeat.count)).cloned() {
            return Err(self.graph.scope_mut().names.needs_fixed(&formula, "the count of a loop", self.span));
        }
        if let Some(flag) = repeat.until.filter(|&flag| self.is_view(flag)) {
            let (flag, name, span) = (self.fixed_view(flag, "`until`")?, self.name, self.span);
            let (copy, aside) = self.graph.nested(|graph| Plain { graph, name, span }.aside(&flag));
            repeat.body.extend(copy);
            repeat.until = Some(aside?.slice);
        }
        self.push(NodeKind::Loop(repeat));
        Ok(())
    }

    /// The library's kernels are chosen by their operands' lengths and types, so they get buffers of their own.
    fn operation(&mut self, mut operation: Box<Operation>) -> Result<()> {
        if let Operation::Random { seed, .. } = *operation
            && let Some(formula) = self.graph.scope.derived.on_device(seed).cloned()
        {
            return Err(self.graph.scope_mut().names.needs_fixed(&formula, "a seed", self.span));
        }
        let mut results = Vec::new();
        for (operands, is_written) in operation.operands_mut().into_iter().zip([false, true]) {
            for operand in operands {
                if !self.is_view(operand.slice) {
                    continue;
                }
                let view = self.fixed_view(operand.slice, "a range of a library operation")?;
                let buffer = &self.graph.inner.buffers[view.slice.buffer];
                if operand.shape.len() == 1 && buffer.element.size() == operand.element.size() {
                    operand.shape = Operand::new(view.slice, buffer.element, buffer).shape;
                }
                if buffer.element == view.element {
                    operand.slice = view.slice;
                    continue;
                }
                let copy = self.aside(&view)?;
                operand.slice = copy.slice;
                results.extend(is_written.then_some((copy, view)));
            }
        }
        self.push(NodeKind::Operation(operation));
        results.iter().try_for_each(|(copy, view)| self.copy(copy, view))
    }

    fn fixed_view(&mut self, slice: Slice, what: &str) -> Result<View> {
        let view = self.graph.view(slice, self.span)?;
        let Some(part) = &view.part else { return Ok(view) };
        let error = self.graph.scope_mut().names.needs_fixed(&part.len, what, self.span);
        Err(error.note("a copy takes any range, to or from a temporary"))
    }

    fn alike(&self, action: &str, slices: [Slice; 2]) -> Result<[View; 2]> {
        let [a, b] = [self.graph.view(slices[0], self.span)?, self.graph.view(slices[1], self.span)?];
        // A range that is not reinterpreted is a view because it may be cut.
        let is_exact = |(view, slice): (&View, Slice)| {
            view.part.is_none() && !(self.is_view(slice) && self.as_slice(view).is_some())
        };
        if a.element == b.element && (a.slice.len == b.slice.len || ![&a, &b].into_iter().zip(slices).all(is_exact)) {
            return Ok([a, b]);
        }
        let [a, b] = [(a, slices[0]), (b, slices[1])].map(|(View { element, .. }, slice)| {
            format!("`{}` has {} {element}", self.graph.inner.buffers[slice.buffer].name, slice.len / element.size())
        });
        Err(Diagnostic::input(self.span, format!("a {action} needs equal types and lengths, but {a} and {b}")))
    }

    /// Copies it to a new temporary.
    fn aside(&mut self, view: &View) -> Result<View> {
        let mut copy = self.temporary("a copy", view.element, vec![view.slice.len / view.element.size()])?;
        copy.part = view.part.clone().map(|part| Part { start: Formula::number(0), ..part });
        self.copy(view, &copy).map(|()| copy)
    }

    /// As far as the shorter goes.
    fn copy(&mut self, from: &View, to: &View) -> Result<()> {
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
