//! The rules of a graph, however it was written down. Nothing downstream checks them again.

mod formulas;
mod gradient;
mod launch;
mod operation;

use rustc_hash::FxHashMap;

use super::{
    Branch, Buffer, CounterId, Element, Function, Graph, Loop, MAX_ELEMENTS, MAX_NESTING, MAX_NODES, Node, NodeKind,
    Number, ParamId, Texel, View,
};
use crate::Arena;
use crate::diagnostic::{Diagnostic, Result, Span};

/// Checks a graph that has been [desugared](crate::compile::desugar), and gives its first mistake.
pub fn validate(graph: &Graph) -> Result<()> {
    graph.buffers.items().iter().try_for_each(Buffer::check_size)?;
    let mut validator = Validator {
        graph,
        defaults: graph.defaults(),
        span: Span::NONE,
        nodes: 0,
        around: Vec::new(),
        runs_by_default: true,
        stores: FxHashMap::default(),
    };
    validator.nodes(&graph.nodes)
}

impl Buffer {
    /// Refuses a buffer that kernels could not index.
    pub fn check_size(&self) -> Result<()> {
        if self.elements() <= MAX_ELEMENTS {
            return Ok(());
        }
        let message = format!("the buffer `{}` has shape {:?}, which is too large", self.name, self.shape);
        Err(Diagnostic::unsupported(self.span, message).note(format!("the limit is {MAX_ELEMENTS} elements")))
    }
}

struct Validator<'a> {
    graph: &'a Graph,
    defaults: Arena<ParamId, Number>,
    /// The span of the node that is being checked.
    span: Span,
    nodes: usize,
    /// An entry for each loop and branch around it, with its counter if it has one.
    around: Vec<Option<CounterId>>,
    /// False on the side of a branch that the params' defaults do not take. Its formulas need no value then.
    runs_by_default: bool,
    /// For each function, where it first stores to each binding.
    stores: FxHashMap<*const Function, Vec<Option<Span>>>,
}

impl Validator<'_> {
    fn error(&self, message: String) -> Diagnostic {
        Diagnostic::input(self.span, message)
    }

    fn require(&self, holds: bool, message: impl FnOnce() -> String) -> Result<()> {
        if holds { Ok(()) } else { Err(self.error(message())) }
    }

    fn nodes(&mut self, nodes: &[Node]) -> Result<()> {
        nodes.iter().try_for_each(|node| self.node(node))
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        self.span = node.span;
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(super::too_many_nodes("", node.span));
        }
        // A loop's `until` may follow that loop's own counter.
        if !matches!(node.kind, NodeKind::Loop(_)) {
            node.kind.views().into_iter().try_for_each(|view| self.view(view))?;
        }
        match &node.kind {
            NodeKind::Launch(launch) => self.launch(launch),
            NodeKind::Copy { from, to } => self.alike("copy", from, to).and_then(|()| self.writable(to, "a copy")),
            NodeKind::Swap(first, second) => self.swap(first, second),
            NodeKind::Fill { to, value } => {
                self.writable(to, "a fill")?;
                let misfit = value.fixed().filter(|&number| to.element.encode(number).is_none());
                if let Some(number) = misfit {
                    let (name, element) = (to.short_name(), to.element);
                    return Err(self
                        .error(format!("cannot fill `{name}` with {number}, which does not fit its type {element}")));
                }
                self.value(value, to.element, self.span, "`value`").map(drop)
            }
            NodeKind::Barrier => Ok(()),
            NodeKind::Gradient(gradient) => self.gradient(gradient),
            NodeKind::Loop(repeat) => self.repeat(repeat),
            NodeKind::Branch(branch) => self.branch(branch),
            NodeKind::Call(call) => self.nodes(&call.body).map_err(|error| error.called_at(node.span)),
            NodeKind::Setup(body) => self.nodes(body),
            NodeKind::Operation(operation) => self.operation(&operation.with_arrays(self.span)?),
        }
    }

    /// Checks what is within a loop or a branch.
    fn within(&mut self, counter: Option<CounterId>, check: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.around.len() == MAX_NESTING {
            let message = format!("loops and branches are nested more than {MAX_NESTING} deep, which is the limit");
            return Err(Diagnostic::unsupported(self.span, message));
        }
        self.around.push(counter);
        check(self)?;
        self.around.pop();
        Ok(())
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<()> {
        self.count(&repeat.count)?;
        self.within(repeat.counter, |this| {
            if let Some(flag) = &repeat.until {
                this.view(flag).and_then(|()| this.holds_u32s(flag, 1, "`until` needs a flag"))?;
            }
            this.nodes(&repeat.body)
        })
    }

    fn branch(&mut self, Branch { condition, then, otherwise }: &Branch) -> Result<()> {
        let (outer, truth) = (self.runs_by_default, self.formula(condition, self.span)?.map(|it| it.to_f64() != 0.0));
        for (side, taken_if) in [(then, true), (otherwise, false)] {
            self.runs_by_default = outer && truth != Some(!taken_if);
            self.within(None, |this| this.nodes(side))?;
        }
        self.runs_by_default = outer;
        Ok(())
    }

    fn swap(&self, first: &View, second: &View) -> Result<()> {
        self.alike("swap", first, second)?;
        [first, second].into_iter().try_for_each(|view| self.writable(view, "a swap"))?;
        let moves = first.motion.is_some() || second.motion.is_some();
        self.require(moves || first.bounds == second.bounds || !first.bounds.overlaps(second.bounds), || {
            format!("cannot swap `{}` and `{}`, which overlap", first.name, second.name)
        })
    }

    /// It lies within its buffer, and its formulas have values.
    fn view(&self, view: &View) -> Result<()> {
        let (View { name, bounds, .. }, buffer) = (view, &self.graph.buffers[view.bounds.buffer]);
        let is_whole = [bounds.start, bounds.len].iter().all(|bytes| bytes.is_multiple_of(view.element.size()));
        self.require(
            (is_whole || view.motion.is_some()) && bounds.start.saturating_add(bounds.len) <= buffer.bytes(),
            || format!("`{name}` is outside `{}`, which has {} elements", buffer.name, buffer.elements()),
        )?;
        view.formulas().try_for_each(|formula| self.value(formula, Element::U32, self.span, "a position").map(drop))
    }

    /// `` `name` has 5 f32 ``
    fn contents(&self, view: &View) -> String {
        let (View { name, element, bounds, .. }, bytes) = (view, view.most_bytes());
        let scalars = format!("{} {element}", bytes / element.size());
        let item = self.graph.struct_of(bounds.buffer).map(|item| item.min_size());
        match item
            .filter(|&item| bounds.start.is_multiple_of(item) && bytes.is_multiple_of(item))
            .map(|item| bytes / item)
        {
            Some(1) => format!("`{name}` has 1 struct ({scalars})"),
            Some(count) => format!("`{name}` has {count} structs ({scalars})"),
            None => format!("`{name}` has {scalars}"),
        }
    }

    fn writable(&self, view: &View, writer: &str) -> Result<()> {
        view.require_writable(writer, self.span)
    }

    fn alike(&self, action: &str, first: &View, second: &View) -> Result<()> {
        if let Some((a, b)) = first.texture().zip(second.texture()) {
            self.require((a.format.linear(), &a.shape) == (b.format.linear(), &b.shape), || {
                let [a, b] = [(first, &a), (second, &b)]
                    .map(|(view, it)| format!("`{}` is {} {:?}", view.name, it.format, it.extents()));
                format!("a {action} needs textures of one format and shape, but {a} and {b}")
            })?;
        }
        let has_room = first.is_elastic() || second.is_elastic() || first.most_bytes() == second.most_bytes();
        if first.element == second.element && has_room {
            return Ok(());
        }
        let [a, b] = [first, second].map(|view| self.contents(view));
        let error = self.error(format!("a {action} needs equal types and lengths, but {a} and {b}"));
        Err(match [first, second].into_iter().find(|view| view.shape().is_empty() && view.name.ends_with(']')) {
            Some(View { name, .. }) => {
                error.note(format!("`{name}` is not a range, but one element: a range is `[low..high]`"))
            }
            None => error,
        })
    }

    fn holds_u32s(&self, view: &View, count: u64, need: &str) -> Result<()> {
        self.require(view.element == Element::U32 && (view.is_elastic() || view.most_bytes() >= 4 * count), || {
            format!("{need} in a u32 buffer, but {}", self.contents(view))
        })
    }
}

impl View {
    /// `writer` is the subject of the message.
    pub fn require_writable(&self, writer: &str, span: Span) -> Result<()> {
        if !self.is_read_only {
            return Ok(());
        }
        let name = self.name.split_once('[').map_or(&*self.name, |(buffer, _)| buffer);
        Err(Diagnostic::input(span, format!("{writer} stores to `{name}`, which is an input"))
            .note("a buffer that is set by the caller and then changed has the role `state`"))
    }
}
