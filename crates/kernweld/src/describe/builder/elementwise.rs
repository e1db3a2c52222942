//! The nodes that need no kernel of the user's: `fill`, and `map` and `zip` with their expressions.

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

use kernweld_compiler::diagnostic::Diagnostic;
use kernweld_compiler::front::rust::syntax::Instance;
use kernweld_compiler::front::rust::{Kernel, Parameter};
use kernweld_compiler::graph::{Grid, Leaf, NodeKind, View};

use super::handles::Window;
use super::rust::{Given, RustLaunch, buffer};
use crate::describe::lang::expansion::{Items, by_reference};
use crate::{Arg, BufferRef, Data, Element, Graph, NodeRef, Value, kernel, thread};

/// A closure that [`expr!`](crate::expr) has made into a kernel, for [`Graph::map`] or [`Graph::zip`]. `F` is its
/// signature, such as `fn(f32) -> f32`.
#[derive(Clone, Debug)]
#[must_use = "an expression runs only once it is given to `Graph::map` or `Graph::zip`"]
pub struct Expr<F> {
    identity: (TypeId, Vec<Leaf>),
    instance: Instance,
    captures: Vec<(Parameter, Given)>,
    signature: PhantomData<F>,
}

impl<F> Expr<F> {
    fn new<Site: 'static>(_: Site, instance: Instance, captures: Vec<(Parameter, Given)>) -> Self {
        Expr {
            identity: (
                TypeId::of::<Site>(),
                instance.constants.iter().flat_map(|it| &it.scalars).map(|&it| Leaf::Number(it)).collect(),
            ),
            instance,
            captures,
            signature: PhantomData,
        }
    }
}

// A `dyn Fn` lets the types of the buffers reach the closure's parameters. `site` is a closure of its own type.

#[doc(hidden)]
pub fn unary<A, R>(
    _: &dyn Fn(A) -> R,
    site: impl Fn() + 'static,
    instance: Instance,
    captures: Vec<(Parameter, Given)>,
) -> Expr<fn(A) -> R> {
    Expr::new(site, instance, captures)
}

#[doc(hidden)]
pub fn binary<A, B, R>(
    _: &dyn Fn(A, B) -> R,
    site: impl Fn() + 'static,
    instance: Instance,
    captures: Vec<(Parameter, Given)>,
) -> Expr<fn(A, B) -> R> {
    Expr::new(site, instance, captures)
}

/// One buffer of an elementwise step.
struct Operand {
    window: Window,
    item_size: usize,
    parameter: Parameter,
    given: Given,
}

fn operand<T: Data + Value, F>(name: &'static str, of: BufferRef<T>, step: &Expr<F>) -> Operand {
    let parameter = by_reference::<T>(name, step.instance.syntax.at, Items::Any);
    Operand { window: of.window, item_size: size_of::<T>(), parameter, given: buffer(of) }
}

#[kernel]
fn fill<T: Data + Value>(items: &mut [T], value: T) {
    if thread::x() < items.len() {
        items[thread::x()] = value;
    }
}

impl Graph {
    /// Sets each `T` of a buffer or range to any [`Arg`]: a `T`, a [`Param<T>`](crate::Param), a buffer of one, or a
    /// [`Counter`](crate::Counter).
    #[track_caller]
    pub fn fill<T: Data + Value>(&mut self, buffer: BufferRef<T>, value: impl Arg<T>) -> NodeRef<'_> {
        self.named_node(|graph, span| {
            let (to, value) = (graph.view_for(buffer, span)?, value.given());
            let (name, element) = (to.short_name().to_owned(), to.element);
            if ![T::ELEMENT, Element::U8].contains(&element) {
                let message = format!("cannot fill `{name}`, which holds {element}, with {}", T::ELEMENT);
                return Err(Diagnostic::input(span, message));
            }
            // The optimizer knows more of a fill than of a kernel, but a fill has one number of the buffer's own type.
            let kind =
                match value.formula().filter(|_| element == T::ELEMENT && size_of::<T>() as u64 == element.size()) {
                    Some(formula) => NodeKind::Fill { to, value: formula.resolve(graph, span)? },
                    None => {
                        let grid = grid_over(&to, size_of::<T>());
                        NodeKind::Launch(
                            graph.on_behalf(span, |graph| fill::<T>(buffer, value).bind(graph, grid, None, span))?,
                        )
                    }
                };
            Ok((kind, Some(format!("fill {name}"))))
        })
    }

    /// `output[i] = step(input[i])`, where `step` is an [`expr!`](crate::expr). The buffers have one length, and may be
    /// the same. Where a [range that moves](Graph::range) makes an input shorter than the output, it reads as zero.
    #[track_caller]
    pub fn map<A: Data + Value, R: Data + Value>(
        &mut self,
        input: BufferRef<A>,
        output: BufferRef<R>,
        step: Expr<fn(A) -> R>,
    ) -> NodeRef<'_> {
        self.elementwise("map", vec![operand("input", input, &step)], operand("output", output, &step), step)
    }

    /// `output[i] = step(a[i], b[i])`, as [`Graph::map`] does for one input.
    #[track_caller]
    pub fn zip<A: Data + Value, B: Data + Value, R: Data + Value>(
        &mut self,
        a: BufferRef<A>,
        b: BufferRef<B>,
        output: BufferRef<R>,
        step: Expr<fn(A, B) -> R>,
    ) -> NodeRef<'_> {
        let inputs = vec![operand("a", a, &step), operand("b", b, &step)];
        self.elementwise("zip", inputs, operand("output", output, &step), step)
    }

    #[track_caller]
    fn elementwise<F>(&mut self, name: &str, inputs: Vec<Operand>, output: Operand, step: Expr<F>) -> NodeRef<'_> {
        let place = |operand: &Operand| (operand.window, operand.item_size);
        let ((to, item_size), from) = (place(&output), inputs.iter().map(place).collect::<Vec<_>>());
        let bound = |operand: Operand| (operand.parameter, operand.given);
        let (parameters, arguments) = inputs.into_iter().map(bound).chain(step.captures).chain([bound(output)]).unzip();
        let kernel = Arc::new(Kernel { instance: step.instance, parameters, workgroup: None, is_elementwise: true });
        let launch = RustLaunch { identity: step.identity, kernel, arguments };
        self.named_node(|graph, span| {
            let to = graph.resolve(to, span)?;
            let launch = launch.bind(graph, grid_over(&to, item_size), None, span)?;
            for (input, input_size) in from {
                if let (Some(length), Some(other)) =
                    (steady_len(&to, item_size), steady_len(&graph.resolve(input, span)?, input_size))
                    && other != length
                {
                    let message =
                        format!("a `{name}` needs equal lengths, but an input has {other} and the output {length}");
                    return Err(Diagnostic::input(span, message));
                }
            }
            Ok((NodeKind::Launch(launch), Some(name.into())))
        })
    }
}

/// Its items, unless it is a range that grows and shrinks.
fn steady_len(view: &View, item_size: usize) -> Option<u64> {
    view.stretching().is_none().then(|| view.most_bytes() / item_size.max(1) as u64)
}

/// A thread for each item. Where only the device knows how many those are, there is one for each that could be.
fn grid_over(view: &View, item_size: usize) -> Grid {
    let item_size = item_size.max(1) as u64;
    match view.stretching() {
        Some(motion) if motion.unit == item_size && !motion.len.needs_device() => Grid::line(motion.len.clone()),
        _ => Grid::line(view.most_bytes() / item_size),
    }
}
