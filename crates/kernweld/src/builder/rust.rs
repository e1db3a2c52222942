//! Rust kernels and expressions, with their arguments.

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{self, Argument, Binding, BindingKind, Field, NodeKind};
use kernweld_compiler::rust::syntax::Instance;
use kernweld_compiler::rust::{Kernel, Parameter};

use super::counts::Amount;
use super::handles::{Stamp, Window};
use crate::lang::expansion::{Items, by_reference, constant};
use crate::resolve::Identity;
use crate::{BufferRef, Counter, Data, Graph, Grid, Launch, NodeRef, Param, Value};

/// What a kernel's parameter of type `T` can be given: a `T`, a [`Param<T>`], a [`BufferRef<T>`] of one element, or for
/// a `u32`, an `i32` or a `usize`, a loop's [`Counter`]. It is sealed.
#[diagnostic::on_unimplemented(
    message = "this kernel's parameter is a `{T}`, and cannot be given a `{Self}`",
    label = "expected a `{T}`, a `Param<{T}>`, or a `BufferRef<{T}>` of one element"
)]
pub trait Arg<T> {
    #[doc(hidden)]
    fn given(self) -> Given;
}

/// An argument, without its type.
#[derive(Clone, Debug)]
pub struct Given(Source);

#[derive(Clone, Debug)]
enum Source {
    Buffer(Window),
    Scalars(Vec<Amount>),
    Param(Stamp),
}

#[diagnostic::do_not_recommend]
impl<T: Value> Arg<T> for T {
    fn given(self) -> Given {
        Given(Source::Scalars(constant(&self).scalars.into_iter().map(Amount::Fixed).collect()))
    }
}

impl<T> Arg<T> for Param<T> {
    fn given(self) -> Given {
        Given(Source::Param(self.stamp))
    }
}

impl<T> Arg<T> for BufferRef<T> {
    fn given(self) -> Given {
        buffer(self)
    }
}

macro_rules! counters {
    ($($ty:ty),*) => {$(
        impl Arg<$ty> for Counter {
            fn given(self) -> Given {
                Given(Source::Scalars(vec![Amount::Counter(self.0)]))
            }
        }
    )*};
}
counters!(u32, i32, usize);

#[doc(hidden)]
pub fn buffer<T>(buffer: BufferRef<T>) -> Given {
    Given(Source::Buffer(buffer.window))
}

#[derive(Clone, Debug)]
pub(super) struct RustLaunch {
    identity: Identity,
    kernel: Arc<Kernel>,
    arguments: Vec<Given>,
}

#[doc(hidden)]
pub fn launch<Describe: FnOnce() -> Kernel + 'static>(describe: Describe, arguments: Vec<Given>) -> Launch {
    RustLaunch {
        identity: Identity::Rust(TypeId::of::<Describe>(), String::new()),
        kernel: Arc::new(describe()),
        arguments,
    }
    .into()
}

impl RustLaunch {
    pub fn bind(self, graph: &mut Graph, grid: graph::Grid, span: Span) -> Result<graph::Launch> {
        let function = match graph.scope.kernels.known(&self.identity) {
            Some(known) => known,
            None => graph.on_deep_stack(span, |graph| graph.import_rust(self.identity, &self.kernel, span))?,
        };
        let argument = |(given, binding): (Given, &Binding)| given.bind(graph, binding, span);
        let arguments = self.arguments.into_iter().zip(&function.bindings).map(argument).collect::<Result<_>>()?;
        Ok(graph::Launch { function, grid, arguments, vouched: Default::default() })
    }
}

impl Given {
    pub(super) fn scalar(self, graph: &Graph, what: &str, span: Span) -> Result<graph::Scalar> {
        match self.0 {
            Source::Scalars(amounts) if let [amount] = amounts[..] => amount.resolve(graph, span),
            Source::Param(param) => Amount::Param(param, 0).resolve(graph, span),
            _ => Err(Diagnostic::input(span, format!("{what} must be a number, a param or a counter"))),
        }
    }

    fn bind(self, graph: &mut Graph, binding: &Binding, span: Span) -> Result<Argument> {
        let Binding { name, kind, layout, .. } = binding;
        let amounts = match self.0 {
            Source::Buffer(window) => {
                let slice = graph.resolve(window, span)?;
                if *kind == BindingKind::Uniform
                    && slice.len != layout.min_size()
                    && graph.view(slice, span)?.part.is_none()
                {
                    let (buffer, count) =
                        (&graph.inner.buffers[slice.buffer].name, slice.len / layout.min_size().max(1));
                    return Err(Diagnostic::input(span, format!("`{name}` is one value, but `{buffer}` has {count}"))
                        .note("give it a range of one, such as `buffer.slice(..1)`"));
                }
                return Ok(Argument::Buffer(slice));
            }
            Source::Scalars(amounts) => amounts,
            Source::Param(param) => (0..layout.scalars().len()).map(|nth| Amount::Param(param, nth)).collect(),
        };
        let field = |((offset, element), amount): (_, Amount)| {
            Ok(Field { offset, element, value: amount.resolve(graph, span)?, span })
        };
        layout.scalars().into_iter().zip(amounts).map(field).collect::<Result<_>>().map(Argument::Values)
    }
}

/// A closure that [`expr!`](crate::expr) has made into a kernel, for [`Graph::map`] or [`Graph::zip`]. `F` is its
/// signature, such as `fn(f32) -> f32`.
#[derive(Clone, Debug)]
#[must_use = "an expression runs only once it is given to `Graph::map` or `Graph::zip`"]
pub struct Expr<F> {
    identity: Identity,
    instance: Instance,
    captures: Vec<(Parameter, Given)>,
    signature: PhantomData<F>,
}

impl<F> Expr<F> {
    fn new<Site: 'static>(_: Site, instance: Instance, captures: Vec<(Parameter, Given)>) -> Self {
        Expr {
            identity: Identity::Rust(TypeId::of::<Site>(), format!("{:?}", instance.constants)),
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

/// One buffer of an elementwise step: its length, and how the kernel takes it.
type Elements = (usize, Parameter, Given);

fn elements<T: Data + Value, F>(name: &'static str, of: BufferRef<T>, step: &Expr<F>) -> Elements {
    (of.len(), by_reference::<T>(name, step.instance.syntax.at, Items::Any), buffer(of))
}

impl Graph {
    /// `output[i] = step(input[i])`, where `step` is an [`expr!`](crate::expr). The buffers have one length, and may be
    /// the same.
    #[track_caller]
    pub fn map<A: Data + Value, R: Data + Value>(
        &mut self,
        input: BufferRef<A>,
        output: BufferRef<R>,
        step: Expr<fn(A) -> R>,
    ) -> NodeRef<'_> {
        self.elementwise("map", vec![elements("input", input, &step)], elements("output", output, &step), step)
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
        let inputs = vec![elements("a", a, &step), elements("b", b, &step)];
        self.elementwise("zip", inputs, elements("output", output, &step), step)
    }

    #[track_caller]
    fn elementwise<F>(&mut self, name: &str, inputs: Vec<Elements>, output: Elements, step: Expr<F>) -> NodeRef<'_> {
        let (length, unequal) = (output.0, inputs.iter().map(|input| input.0).find(|&length| length != output.0));
        let bound = |(_, parameter, given)| (parameter, given);
        let (parameters, arguments) = inputs.into_iter().map(bound).chain(step.captures).chain([bound(output)]).unzip();
        let kernel = Arc::new(Kernel { instance: step.instance, parameters, workgroup: None, is_elementwise: true });
        let launch = RustLaunch { identity: step.identity, kernel, arguments };
        self.nodes_from(|graph, span| {
            let grid = Grid::from(length).resolve(graph, span)?;
            let launch = launch.bind(graph, grid, span)?;
            if let Some(other) = unequal {
                let message =
                    format!("a `{name}` needs equal lengths, but an input has {other} and the output {length}");
                return Err(Diagnostic::input(span, message));
            }
            graph.add_node(NodeKind::Launch(launch), Some(name), span)
        })
    }
}
