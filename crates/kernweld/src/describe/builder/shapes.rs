//! The shapes of a kernel's arguments, and launches over a shape.

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Formula, Grid, NodeKind, View};

use super::Private;
use super::handles::Window;
use crate::describe::resolve::natural;
use crate::{BufferRef, Graph, Launch, NodeRef, Shape};

/// The most axes of a shaped array, and of a launch.
const MAX_RANK: usize = 4;

/// What [`Graph::launch_over`] takes: a [`Shape`], or a [`BufferRef`] for its own. It is sealed.
pub trait Domain {
    #[doc(hidden)]
    fn shape(self, graph: &mut Graph, span: Span, _: Private) -> Result<Vec<u64>>;
}

impl<S: Shape> Domain for S {
    fn shape(self, _: &mut Graph, span: Span, _: Private) -> Result<Vec<u64>> {
        self.extents(Private).into_iter().map(|extent| natural(extent, "a dimension of the launch", span)).collect()
    }
}

impl<T> Domain for BufferRef<T> {
    fn shape(self, graph: &mut Graph, span: Span, _: Private) -> Result<Vec<u64>> {
        Ok(shape_in_items(&graph.view_for(self, span)?, size_of::<T>()))
    }
}

impl Graph {
    /// Runs a thread for each place in a row-major shape of one to four axes, such as `[h, w]` or a buffer's own.
    /// [`thread::index`](fn@crate::thread::index) gives its coordinates in the same order.
    ///
    /// The last axis is the grid's x, so `launch_over([h, w], ..)` has the threads of `launch([w, h], ..)`.
    #[track_caller]
    pub fn launch_over(&mut self, shape: impl Domain, kernel: impl Into<Launch>) -> NodeRef<'_> {
        let kernel = kernel.into();
        self.node(|graph, span| {
            let shape = indexable(&shape.shape(graph, span, Private)?, "this launch", span)?;
            let mut axes = shape.iter().rev().map(|&extent| i128::from(extent));
            let [x, y, z] = [axes.next().unwrap_or(1), axes.next().unwrap_or(1), axes.product()].map(|count| {
                natural::<u32>(count, "the product of the first two dimensions", span).map(Formula::number)
            });
            kernel.bind(graph, Grid::Threads([x?, y?, z?]), Some(shape), span).map(NodeKind::Launch)
        })
    }

    /// The shape of a buffer or a view, in `T`s. A WGSL vector can take it as its argument. After a mistake it has no axis.
    pub fn shape<T>(&self, buffer: BufferRef<T>) -> Vec<usize> {
        let shape = self.find_view(buffer.window).map(|view| shape_in_items(&view, size_of::<T>()));
        shape.unwrap_or_default().into_iter().map(|extent| extent as usize).collect()
    }

    /// The shape of the argument for a shaped parameter.
    pub(super) fn shape_for(
        &mut self,
        argument: Window,
        item_size: usize,
        parameter: &str,
        rank: usize,
        span: Span,
    ) -> Result<Vec<u32>> {
        let view = self.resolve(argument, span)?;
        let (shape, name) = (shape_in_items(&view, item_size), view.short_name());
        if shape.len() != rank {
            let message =
                format!("`{parameter}` has the rank {rank}, but what it is given of `{name}` has the shape {shape:?}");
            return Err(Diagnostic::input(span, message)
                .note("the shape is the one that the buffer was declared with; a slice, `&[T]`, takes any"));
        }
        indexable(&shape, &format!("`{parameter}`"), span)
    }
}

fn shape_in_items(view: &View, item_size: usize) -> Vec<u64> {
    regrouped(view.shape(), view.element.size(), item_size.max(1) as u64)
}

/// A shape of cells of `from` bytes, counted in items of `to` bytes. An item takes up the last axes: as `Vec3`s, the
/// `f32`s of `[h, w, 3]` are `[h, w]`, and so are those of `[h, 3 * w]`.
fn regrouped(mut shape: Vec<u64>, from: u64, to: u64) -> Vec<u64> {
    if from == to {
        return shape;
    }
    let mut row = from;
    while let Some(extent) = shape.pop() {
        row = row.saturating_mul(extent);
        if row == to && !shape.is_empty() {
            break;
        }
        if row.is_multiple_of(to) || shape.is_empty() {
            shape.push(row / to);
            break;
        }
    }
    shape
}

/// A shape whose coordinates are `i32`s. `owner` is what has it.
fn indexable(shape: &[u64], owner: &str, span: Span) -> Result<Vec<u32>> {
    let fault = if !(1..=MAX_RANK).contains(&shape.len()) {
        format!("it needs 1 to {MAX_RANK} axes")
    } else if shape.iter().any(|&extent| extent > i32::MAX as u64) {
        format!("an axis has at most {} places", i32::MAX)
    } else {
        return Ok(shape.iter().map(|&extent| extent as u32).collect());
    };
    Err(Diagnostic::input(span, format!("{owner} has the shape {shape:?}, but {fault}")))
}
