//! The rules of a graph, however it was written down. Nothing downstream checks them again.

mod operation;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{
    Argument, Binding, Buffer, Count, CounterId, Element, Field, Function, Graph, Grid, Launch, Layout, Loop,
    MAX_ELEMENTS, MAX_LOOP_NESTING, MAX_NODES, Node, NodeKind, Number, ParamId, Role, Scalar, Slice,
};
use crate::Id;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::ir::{Memory, walk};

pub fn validate(graph: &Graph) -> Result<()> {
    graph.buffers.items().iter().try_for_each(Buffer::check_size)?;
    let mut validator =
        Validator { graph, span: Span::NONE, nodes: 0, loops: Vec::new(), stores: FxHashMap::default() };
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
    /// Of the node that is being checked.
    span: Span,
    nodes: usize,
    /// The counter of each loop around it.
    loops: Vec<Option<CounterId>>,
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
        for node in nodes {
            self.span = node.span;
            self.nodes += 1;
            if self.nodes > MAX_NODES {
                let message = format!("the graph has more than {MAX_NODES} nodes, which is the limit");
                return Err(Diagnostic::unsupported(node.span, message));
            }
            match node.kind {
                NodeKind::Launch(ref launch) => self.launch(launch)?,
                NodeKind::Copy { from, to } => {
                    self.alike("copy", from, to)?;
                    self.writable(to, "a copy")?;
                }
                NodeKind::Swap(first, second) => {
                    self.alike("swap", first, second)?;
                    [first, second].into_iter().try_for_each(|slice| self.writable(slice, "a swap"))?;
                    self.require(first == second || !first.overlaps(second), || {
                        format!("cannot swap `{}` and `{}`, which overlap", self.show(first), self.show(second))
                    })?;
                }
                NodeKind::Fill { to, value } => {
                    let Buffer { name, element, .. } = self.buffer(to)?;
                    self.writable(to, "a fill")?;
                    self.require(element.encode(value).is_some(), || {
                        format!("cannot fill `{name}` with {value}, which does not fit its type {element}")
                    })?;
                }
                NodeKind::Barrier => {}
                NodeKind::Loop(ref repeat) => self.repeat(repeat)?,
                NodeKind::Operation(ref operation) => self.operation(operation)?,
            }
        }
        Ok(())
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<()> {
        if self.loops.len() == MAX_LOOP_NESTING {
            let message = format!("loops are nested more than {MAX_LOOP_NESTING} deep, which is the limit");
            return Err(Diagnostic::unsupported(self.span, message));
        }
        self.count(repeat.count)?;
        repeat.until.map_or(Ok(()), |flag| self.holds_u32s(flag, 1, "`until` needs a flag"))?;
        self.loops.push(repeat.counter);
        self.nodes(&repeat.body)?;
        self.loops.pop();
        Ok(())
    }

    fn launch(&mut self, launch: &Launch) -> Result<()> {
        let Launch { function, grid, arguments, vouched } = launch;
        self.grid(*grid, function)?;
        self.require(arguments.len() == function.bindings.len(), || {
            format!("`{}` takes {} arguments, not {}", function.name, function.bindings.len(), arguments.len())
        })?;
        let stores = self.stores.entry(Arc::as_ptr(function)).or_insert_with(|| first_stores(function)).clone();
        for (position, ((binding, argument), store)) in function.bindings.iter().zip(arguments).zip(stores).enumerate()
        {
            let writer = || format!("`{}`, through its argument `{}`,", function.name, binding.name);
            let blame_store = |error: Diagnostic| error.label(store.unwrap_or(Span::NONE), "the store");
            match argument {
                &Argument::Buffer(slice) => {
                    self.fits(slice, binding, vouched.reinterprets.contains(&position))
                        .map_err(|error| error.label(binding.span, "declared here"))?;
                    store.map_or(Ok(()), |_| self.writable(slice, &writer()).map_err(blame_store))?;
                }
                Argument::Values(_) if store.is_some() => {
                    return Err(blame_store(self.error(format!("{} stores to values; it needs a buffer", writer()))));
                }
                Argument::Values(fields) => fields.iter().try_for_each(|field| {
                    self.field(field, binding).map_err(|error| error.label(binding.span, "declared here"))
                })?,
            }
        }
        Ok(())
    }

    fn grid(&self, grid: Grid, function: &Function) -> Result<()> {
        let counts = match grid {
            Grid::Threads(counts) | Grid::Groups(counts) => counts,
            Grid::Indirect(slice) => return self.holds_u32s(slice, 3, "`indirect` needs three workgroup counts"),
        };
        for (count, size) in counts.into_iter().zip(function.kernel.workgroup.unwrap_or([1; 3]).map(u64::from)) {
            let count = self.count(count)?;
            let threads = if matches!(grid, Grid::Threads(_)) { count.next_multiple_of(size) } else { count * size };
            if threads > u32::MAX.into() {
                let message = format!("`{}` would have {threads} threads along one axis", function.name);
                return Err(Diagnostic::unsupported(self.span, message).note("a global id must fit in a `u32`"));
            }
        }
        Ok(())
    }

    /// Gives what it is in the first run, on the first pass.
    fn count(&self, count: Count) -> Result<u64> {
        match count {
            Count::Fixed(count) => Ok(count.into()),
            Count::Counter(counter) => self.counter(counter).map(|()| 0),
            Count::Stored(_) => Ok(0),
            Count::Param(param) => self.param(param, Element::U32, self.span, "a count"),
        }
    }

    fn counter(&self, counter: CounterId) -> Result<()> {
        self.require(self.loops.contains(&Some(counter)), || {
            format!("the counter `{}` is used outside its loop", self.graph.counters[counter])
        })
    }

    /// Gives the bits of its default.
    fn param(&self, param: ParamId, element: Element, span: Span, role: &str) -> Result<u64> {
        let param = &self.graph.params[param];
        let (name, default) = (param.title(), param.default);
        let message = match element.encode(default) {
            _ if matches!(default, Number::Float(_)) && !element.is_float() => {
                format!("{name} is a float, but {role} is an integer ({element})")
            }
            None => format!("{name} is {default}, which does not fit {role} ({element})"),
            Some(bits) => return Ok(bits),
        };
        let error = Diagnostic::input(span, message);
        Err(if param.is_expression { error } else { error.label(param.span, "the param") })
    }

    fn field(&self, field: &Field, binding: &Binding) -> Result<()> {
        let (span, element) = (field.span.or(self.span), field.element);
        let role = format!("`{}`", path_to(&binding.name, &binding.layout, field.offset));
        match field.value {
            Scalar::Fixed(number) if element.encode(number).is_none() => {
                Err(Diagnostic::input(span, format!("{number} does not fit {role} ({element})")))
            }
            Scalar::Fixed(_) => Ok(()),
            Scalar::Param(param) => self.param(param, element, span, &role).map(drop),
            Scalar::Counter(counter) => self.counter(counter),
        }
    }

    /// The buffer of a slice that lies within it.
    fn buffer(&self, slice: Slice) -> Result<&Buffer> {
        let buffer = self.graph.buffers.items().get(slice.buffer.index());
        let buffer = buffer.ok_or_else(|| self.error("this buffer is of another graph".into()))?;
        let is_whole = [slice.start, slice.len].iter().all(|bytes| bytes.is_multiple_of(buffer.element.size()));
        self.require(is_whole && slice.start.saturating_add(slice.len) <= buffer.bytes(), || {
            format!("`{}` is outside `{}`, which has {} elements", self.show(slice), buffer.name, buffer.elements())
        })?;
        Ok(buffer)
    }

    fn show(&self, slice: Slice) -> String {
        let name = &self.graph.buffers[slice.buffer].name;
        if (slice.start, slice.len) == (0, self.graph.buffers[slice.buffer].bytes()) {
            return name.clone();
        }
        let unit = self.struct_bytes(slice).unwrap_or(self.graph.buffers[slice.buffer].element.size());
        format!("{name}[{}..{}]", slice.start / unit, slice.start.saturating_add(slice.len) / unit)
    }

    /// The size of its buffer's struct, if it holds whole ones.
    fn struct_bytes(&self, slice: Slice) -> Option<u64> {
        let bytes = self.graph.struct_of(slice.buffer)?.min_size();
        (slice.start.is_multiple_of(bytes) && slice.len.is_multiple_of(bytes)).then_some(bytes)
    }

    /// `` `name` has 5 f32 ``
    fn contents(&self, slice: Slice) -> String {
        let element = self.graph.buffers[slice.buffer].element;
        let scalars = format!("{} {element}", slice.len / element.size());
        match self.struct_bytes(slice).map(|bytes| slice.len / bytes) {
            Some(1) => format!("`{}` has 1 struct ({scalars})", self.show(slice)),
            Some(count) => format!("`{}` has {count} structs ({scalars})", self.show(slice)),
            None => format!("`{}` has {scalars}", self.show(slice)),
        }
    }

    fn writable(&self, slice: Slice, writer: &str) -> Result<()> {
        let buffer = self.buffer(slice)?;
        if buffer.role != Role::Input {
            return Ok(());
        }
        Err(self
            .error(format!("{writer} stores to `{}`, which is an input", buffer.name))
            .note("a buffer that is set by the caller and then changed has the role `state`"))
    }

    fn alike(&self, action: &str, first: Slice, second: Slice) -> Result<()> {
        self.require(self.buffer(first)?.element == self.buffer(second)?.element && first.len == second.len, || {
            let (first, second) = (self.contents(first), self.contents(second));
            format!("a {action} needs equal types and lengths, but {first} and {second}")
        })
    }

    fn holds_u32s(&self, slice: Slice, count: u64, need: &str) -> Result<()> {
        self.require(self.buffer(slice)?.element == Element::U32 && slice.len >= 4 * count, || {
            format!("{need} in a u32 buffer, but {}", self.contents(slice))
        })
    }

    fn fits(&self, slice: Slice, binding: &Binding, is_any_type: bool) -> Result<()> {
        let (element, Binding { name, layout, .. }) = (self.buffer(slice)?.element, binding);
        if let Some(wanted) = layout.conflicting_element(element).filter(|_| !is_any_type) {
            let buffer = self.show(slice);
            return Err(self
                .error(format!("the argument `{name}` is made of {wanted}, but the buffer `{buffer}` is {element}")));
        }
        self.require(slice.len >= layout.min_size(), || {
            let (needed, contents) = (layout.min_size(), self.contents(slice));
            format!("the argument `{name}` needs {needed} bytes, but {contents}, which is {} bytes", slice.len)
        })?;
        self.require(slice.len / narrowest(layout) <= MAX_ELEMENTS, || {
            format!("through the argument `{name}`, `{}` has more than {MAX_ELEMENTS} scalars", self.show(slice))
        })
    }
}

fn first_stores(function: &Function) -> Vec<Option<Span>> {
    let mut stores = vec![None; function.bindings.len()];
    walk(&function.kernel.body, &mut |stmt| {
        if let Some(access) = stmt.kind.access().filter(|_| stmt.kind.writes())
            && let Memory::Binding(slot) = function.kernel.memories[access.memory]
        {
            stores[slot as usize].get_or_insert(stmt.span);
        }
    });
    stores
}

/// The size of the smallest scalar.
fn narrowest(layout: &Layout) -> u64 {
    match layout {
        Layout::Scalar(element) | Layout::Vector(element, _) => element.size(),
        Layout::Array { item, .. } => narrowest(item),
        Layout::Struct { members, .. } => members.iter().map(|member| narrowest(&member.layout)).min().unwrap_or(1),
    }
}

/// Names the member that holds a byte, as `binding.member.member`.
fn path_to(name: &str, layout: &Layout, offset: u32) -> String {
    match layout {
        Layout::Struct { members, .. } if let Some(member) = members.iter().rfind(|member| member.offset <= offset) => {
            path_to(format!("{name}.{}", member.name).trim_end_matches('.'), &member.layout, offset - member.offset)
        }
        _ => name.to_owned(),
    }
}
