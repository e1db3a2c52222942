//! Views of buffers, and what the handles of buffers stand for.
//!
//! Making a view only borrows the graph, so that it can stand among the arguments of a method that changes it, as in
//! `graph.sum(graph.view(rows, i), total)`. A mistake in one is therefore kept with it, and shows where it is used.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{BufferId, Slice, View};

use super::Private;
use super::handles::{Stamp, Window};
use crate::describe::resolve::{indexed, reinterpreted};
use crate::{BufferRef, Data, Formula, Graph, NameKind};

/// An error whose place is not yet among the graph's sources.
type Mistake = (Diagnostic, Option<&'static Location<'static>>);

/// The views that have handles. A clone shares them until either adds one.
#[derive(Default)]
pub(crate) struct Views(Mutex<Arc<Table>>);

#[derive(Clone, Default)]
struct Table {
    views: HashMap<Stamp, std::result::Result<View, Mistake>>,
    stamps: HashMap<View, Stamp>,
}

impl Clone for Views {
    fn clone(&self) -> Views {
        Views(Mutex::new(Arc::clone(&self.lock())))
    }
}

impl Views {
    fn lock(&self) -> MutexGuard<'_, Arc<Table>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Equal views get equal handles.
    fn window(&self, view: std::result::Result<View, Mistake>) -> Window {
        let mut table = self.lock();
        let (table, fresh) = (Arc::make_mut(&mut table), Stamp::fresh());
        let (stamp, bytes) = match &view {
            Ok(view) => (*table.stamps.entry(view.clone()).or_insert(fresh), view.frame_bytes()),
            Err(_) => (fresh, 0),
        };
        table.views.insert(stamp, view);
        Window::new(stamp, 0, bytes)
    }
}

/// The leading indices of a [view](Graph::view): one [`Formula`], or an array or tuple of them. It is sealed.
pub trait Indices {
    #[doc(hidden)]
    fn formulas(self, _: Private) -> Vec<Formula>;
}

macro_rules! indices {
    ($([$($generics:tt)*] $ty:ty, $pattern:pat => $formulas:expr;)*) => {$(
        impl<$($generics)*> Indices for $ty {
            fn formulas(self, _: Private) -> Vec<Formula> {
                let $pattern = self;
                $formulas.into()
            }
        }
    )*};
}

indices! {
    [I: crate::Countable + Into<Formula>] I, index => [index.into()];
    [] Formula, index => [index];
    [] crate::Counter, index => [index.into()];
    [I: crate::Countable + Into<crate::Number>] crate::Param<I>, index => [index.into()];
    [] BufferRef<u32>, index => [index.into()];
    [I: Into<Formula>, const N: usize] [I; N], all => all.map(Into::into);
    [A: Into<Formula>, B: Into<Formula>] (A, B), (a, b) => [a.into(), b.into()];
    [A: Into<Formula>, B: Into<Formula>, C: Into<Formula>] (A, B, C), (a, b, c) => [a.into(), b.into(), c.into()];
}

impl Graph {
    /// What remains of `buffer` when its first axes have these indices, as they are when a node runs. It is empty if one is
    /// out of range. It costs no copy.
    ///
    /// ```
    /// use kernweld::prelude::*;
    ///
    /// let mut graph = Graph::new("row sums");
    /// let (table, sums) = (graph.input::<u32>("table", [3, 2]), graph.output::<u32>("sums", 3));
    /// graph.repeat(3, |graph, row| _ = graph.sum(graph.view(table, row), graph.view(sums, row)));
    ///
    /// let mut program = Device::open("reference")?.compile(&graph)?;
    /// program.write(table, &[1, 2, 3, 4, 5, 6])?;
    /// program.run()?;
    /// assert_eq!(program.read(sums)?, [3, 7, 11]);
    /// # Ok::<(), kernweld::Error>(())
    /// ```
    #[track_caller]
    #[must_use]
    pub fn view<T: Data>(&self, buffer: BufferRef<T>, indices: impl Indices) -> BufferRef<T> {
        self.derived_view(buffer, |mut array| {
            let indices = indices.formulas(Private).into_iter().map(|index| self.place_in_array(index, "an index"));
            let indices: Vec<_> = indices.collect::<Result<_>>()?;
            let written: Vec<_> = indices.iter().map(|index| index.text(&self.inner)).collect();
            array.holds_structs = false;
            let view = indexed(&array, indices, Span::NONE)?.named(&format!("{}[{}]", array.name, written.join(", ")));
            if view.most_bytes().is_multiple_of(size_of::<T>() as u64) {
                return Ok(view);
            }
            Err(Diagnostic::input(
                Span::NONE,
                format!("`{}` has too many indices: it is only part of an item", view.name),
            ))
        })
    }

    /// The `T`s from `start` up to `end`, as those are when a node runs, and cut to `buffer`. Its `len` is that of `buffer`.
    #[track_caller]
    #[must_use]
    pub fn range<T: Data>(
        &self,
        buffer: BufferRef<T>,
        start: impl Into<Formula>,
        end: impl Into<Formula>,
    ) -> BufferRef<T> {
        self.derived_view(buffer, |array| {
            let [start, end] = [start.into(), end.into()].map(|end| self.place_in_array(end, "the ends of a range"));
            let ends = [start?, end?];
            let name = format!("{}[{}..{}]", array.name, ends[0].text(&self.inner), ends[1].text(&self.inner));
            Ok(array.range(size_of::<T>().max(1) as u64, ends).named(&name))
        })
    }

    /// The same bytes as another type, such as floats as their bits.
    #[track_caller]
    #[must_use]
    pub fn reinterpret<U: Data>(&self, buffer: BufferRef<impl Data>) -> BufferRef<U> {
        self.derived_view(buffer, |array| {
            Ok(reinterpreted(&array, U::ELEMENT, Span::NONE)?.named(&format!("{} as {}", array.name, U::ELEMENT)))
        })
    }

    fn place_in_array(&self, formula: Formula, what: &str) -> Result<kernweld_compiler::graph::Formula> {
        self.require_integer(formula.resolve(self, Span::NONE)?, what, Span::NONE)
    }

    #[track_caller]
    pub(super) fn derived_view<T, U: Data>(
        &self,
        buffer: BufferRef<T>,
        change: impl FnOnce(View) -> Result<View>,
    ) -> BufferRef<U> {
        let here = Some(Location::caller());
        let array = self.find_view(buffer.window).map_err(|(error, at)| (error, at.or(here)));
        BufferRef::new(self.views.window(array.and_then(|array| change(array).map_err(|error| (error, here)))))
    }

    /// What a handle stands for. `span` is the place that uses it.
    pub(crate) fn view_for<T>(&mut self, buffer: BufferRef<T>, span: Span) -> Result<View> {
        self.resolve(buffer.window, span)
    }

    pub(super) fn resolve(&mut self, window: Window, span: Span) -> Result<View> {
        self.find_view(window).map_err(|(error, at)| error.placed(at.map_or(span, |at| self.span_of(at))))
    }

    pub(super) fn find_view(&self, window: Window) -> std::result::Result<View, Mistake> {
        let known = self.views.lock().views.get(&window.stamp).cloned();
        let whole = known.unwrap_or_else(|| {
            let buffer: BufferId =
                self.scope.stamps.find(NameKind::Buffer, window.stamp, Span::NONE).map_err(|it| (it, None))?;
            Ok(self.inner.whole(buffer))
        })?;
        let bytes = window
            .range(&whole.name)
            .map_err(|fault| (Diagnostic::input(Span::NONE, fault), window.fault_location()))?;
        if bytes == (0..whole.frame_bytes()) {
            return Ok(whole);
        }
        let item = self.inner.unit_of(whole.bounds.buffer);
        let item = if [bytes.start, bytes.end].iter().all(|end| end.is_multiple_of(item)) {
            item
        } else {
            whole.element.size()
        };
        let name = format!("{}[{}..{}]", whole.name, bytes.start / item, bytes.end / item);
        Ok(whole.part(bytes.start, bytes.end - bytes.start).named(&name))
    }

    /// The bytes that a handle stands for, where only a node could take a view that moves or has another type.
    pub(crate) fn fixed_slice(&self, window: Window, span: Span) -> Result<Slice> {
        let view = self.find_view(window).map_err(|(error, _)| error.placed(span))?;
        let (name, buffer) = (&view.name, &self.inner.buffers[view.bounds.buffer]);
        view.fixed().filter(|_| view.element == buffer.element).ok_or_else(|| {
            Diagnostic::input(
                span,
                format!("only a node can take `{name}`: use `{}` itself, or a `slice` of it", buffer.name),
            )
        })
    }

    pub(crate) fn handle_of<T: Data>(&self, buffer: BufferId) -> BufferRef<T> {
        BufferRef::new(Window::new(
            self.scope.stamps.of(NameKind::Buffer, buffer.index()),
            0,
            self.inner.buffers[buffer].bytes(),
        ))
    }

    /// The reverse of [`Graph::view_for`].
    pub(crate) fn handle_for<T: Data>(&self, view: &View) -> BufferRef<T> {
        let whole = view.fixed().map_or_else(|| view.clone(), |slice| view.at(slice));
        BufferRef::new(self.views.window(Ok(whole)))
    }
}
