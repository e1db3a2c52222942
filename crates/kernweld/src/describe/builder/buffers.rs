//! Declaring buffers and sizes, and finding the buffers of a loaded graph.

use std::sync::Arc;

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::front::rust;
use kernweld_compiler::graph::{Buffer, BufferId};

use super::Private;
use crate::describe::lang::HostType;
use crate::describe::resolve::{Constant, Meaning, Size, natural};
use crate::{BufferRef, Data, Graph, ImageRange, NameKind, Number, Role, Shape};

impl Graph {
    /// A buffer that the caller sets, and that no node stores to.
    #[track_caller]
    pub fn input<T: Data>(&mut self, name: &str, shape: impl Shape) -> BufferRef<T> {
        self.declare(Some(name), shape, Role::Input)
    }

    /// A buffer that is zero when each run starts, and readable after it.
    #[track_caller]
    pub fn output<T: Data>(&mut self, name: &str, shape: impl Shape) -> BufferRef<T> {
        self.declare(Some(name), shape, Role::Output)
    }

    /// A buffer that starts as zero or as set, is kept between runs, and is readable.
    #[track_caller]
    pub fn state<T: Data>(&mut self, name: &str, shape: impl Shape) -> BufferRef<T> {
        self.declare(Some(name), shape, Role::State)
    }

    /// A [`state`](Graph::state) that needs no name, as in a function that may be called twice. Reports and checkpoints call
    /// it `state#2`, by its place among the graph's buffers.
    #[track_caller]
    pub fn unnamed_state<T: Data>(&mut self, shape: impl Shape) -> BufferRef<T> {
        self.declare(None, shape, Role::State)
    }

    /// A buffer that is zero when each run starts and never visible, so that it is free to vanish.
    #[track_caller]
    pub fn temp<T: Data>(&mut self, shape: impl Shape) -> BufferRef<T> {
        self.declare(None, shape, Role::Temp)
    }

    /// A [`temp`](Graph::temp) with a name, which reports use and WGSL arguments can find.
    #[track_caller]
    pub fn named_temp<T: Data>(&mut self, name: &str, shape: impl Shape) -> BufferRef<T> {
        self.declare(Some(name), shape, Role::Temp)
    }

    /// Says what all of an input or a state holds in each new program.
    #[track_caller]
    pub fn set_contents<T: Data>(&mut self, buffer: BufferRef<T>, data: &[T]) {
        self.step(|graph, span| {
            let slice = graph.fixed_slice(buffer.window, span)?;
            let declared = &graph.inner.buffers[slice.buffer];
            require_settable(&declared.name, declared.role, span)?;
            let (name, given) = (&declared.name, data.len());
            if slice.len != declared.bytes() {
                return Err(Diagnostic::input(span, format!("contents are for all of `{name}`, and not for a range")));
            }
            if size_of_val(data) as u64 != slice.len {
                let message = format!("`{name}` takes {} elements, and was given {given}", buffer.len());
                return Err(Diagnostic::input(span, message));
            }
            graph.contents.insert(slice.buffer, bytemuck::cast_slice(data).into());
            Ok(())
        });
    }

    /// Says which of a buffer's values are black and white in an image: `-1.0..=1.0`, or [`ImageRange::Auto`].
    #[track_caller]
    pub fn set_range<T: Data>(&mut self, buffer: BufferRef<T>, range: impl Into<ImageRange>) {
        self.step(|graph, span| {
            let buffer = graph.fixed_slice(buffer.window, span)?.buffer;
            graph.add_range(buffer, range.into(), span)
        });
    }

    pub(crate) fn add_range(&mut self, buffer: BufferId, range: ImageRange, span: Span) -> Result<()> {
        if let Some(fault) = range.fault(&self.inner.buffers[buffer].name) {
            return Err(Diagnostic::input(span, fault));
        }
        self.scope_mut().ranges.insert(buffer, range);
        Ok(())
    }

    /// Names a number or a `bool`, so that the WGSL uniforms and overrides of that name take it when they are left out.
    #[track_caller]
    pub fn size(&mut self, name: &str, value: impl Into<Number>) {
        self.step(|graph, span| {
            let name = graph.scope.scopes.qualify(name);
            graph.scope_mut().names.declare(&name, span, Meaning::Size(Size::Known(Constant::Number(value.into()))))
        });
    }

    /// The handle of a buffer that has this name, as one of a loaded graph does.
    #[track_caller]
    pub fn find_buffer<T: Data>(&mut self, name: &str) -> BufferRef<T> {
        let found = self.step(|graph, span| {
            let buffer = graph.buffer_named(name).ok_or_else(|| graph.lacks(NameKind::Buffer, name, span))?;
            let len = graph.inner.buffers[buffer].bytes();
            match graph.host_misfit(buffer, len, HostType::of::<T>()) {
                Some(problem) => Err(Diagnostic::input(span, format!("`{name}` {problem}"))),
                None => Ok(graph.handle_of(buffer)),
            }
        });
        found.unwrap_or(BufferRef::NONE)
    }

    /// Adds a buffer, and leaves its name out of the graph's namespace.
    pub(crate) fn add_buffer(&mut self, buffer: Buffer) -> Result<BufferId> {
        buffer.check_size()?;
        self.scope_mut().stamps.issue(NameKind::Buffer);
        Ok(self.edit().buffers.push(buffer))
    }

    pub(crate) fn buffer_named(&self, name: &str) -> Option<BufferId> {
        match self.scope.names.get(name) {
            Some(Meaning::Buffer(view)) => Some(view.bounds.buffer),
            _ => self.scope.scopes.buffers_of_calls.get(name).copied(),
        }
    }

    pub(crate) fn lacks(&self, kind: NameKind, name: &str, span: Span) -> Diagnostic {
        Diagnostic::input(span, format!("the graph `{}` has no {kind} `{name}`", self.name()))
            .suggest(name, self.scope.names.of(&[kind]))
    }

    #[track_caller]
    fn declare<T: Data>(&mut self, name: Option<&str>, shape: impl Shape, role: Role) -> BufferRef<T> {
        let declared = self.step(|graph, span| {
            let id = BufferId::new(graph.inner.buffers.len());
            let title =
                graph.scope.scopes.qualify(&name.map_or_else(|| format!("{role}#{}", id.index()), str::to_owned));
            let extent = |extent| natural(extent, &format!("a dimension of `{title}`"), span);
            let mut shape: Vec<u64> = shape.extents(Private).into_iter().map(extent).collect::<Result<_>>()?;
            shape.extend(Some(size_of::<T>() as u64 / T::ELEMENT.size()).filter(|&scalars| scalars != 1));
            graph.add_buffer(Buffer { name: title.clone(), element: T::ELEMENT, shape, role, span })?;
            if let Some(item) = T::declared() {
                graph.edit().items.insert(id, Arc::new(rust::layout(&item)?));
            }
            if name.is_some() || role != Role::Temp {
                let meaning = Meaning::Buffer(Arc::new(graph.inner.whole(id)));
                graph.scope_mut().names.declare(&title, span, meaning)?;
            }
            Ok(graph.handle_of(id))
        });
        declared.unwrap_or(BufferRef::NONE)
    }
}

pub(crate) fn require_settable(name: &str, role: Role, span: Span) -> Result<()> {
    let role = match role {
        Role::Input | Role::State => return Ok(()),
        Role::Output => "an output",
        _ => "a temp",
    };
    Err(Diagnostic::input(span, format!("the buffer `{name}` is {role}, so it cannot be given contents"))
        .note("it is zero when each run starts; only an `input` or a `state` takes contents"))
}
