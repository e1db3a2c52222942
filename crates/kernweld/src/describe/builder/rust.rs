//! Rust kernels, with their arguments.

use std::any::TypeId;
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::front::rust::{Geometry, Kernel, Parameter, Shapes};
use kernweld_compiler::graph::{self, Argument, Binding, BindingKind, Field, Leaf, Term};

use super::formulas::{Amount, Formula};
use super::handles::{Stamp, Window};
use crate::describe::lang::expansion::constant;
use crate::describe::resolve::{Identity, texture_of};
use crate::texture::TextureRef;
use crate::{BufferRef, Cast, Counter, Graph, Launch, Param, Value};

/// What a kernel's parameter of type `T` can be given: a `T`, a [`Param<T>`], a [`BufferRef<T>`] of one element, or for
/// a `u32`, an `i32` or a `usize`, a loop's [`Counter`]. Any number can be given a [`Formula`]. It is sealed.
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
    /// With the bytes of one item.
    Buffer(Window, usize),
    Scalars(Vec<Formula>),
    Param(Stamp),
}

#[diagnostic::do_not_recommend]
impl<T: Value> Arg<T> for T {
    fn given(self) -> Given {
        Given(Source::Scalars(constant(&self).scalars.into_iter().map(Formula::from).collect()))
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

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<T> Arg<T> for Given {
    fn given(self) -> Given {
        self
    }
}

impl<T: Cast> Arg<T> for Formula {
    fn given(self) -> Given {
        Given(Source::Scalars(vec![self]))
    }
}

macro_rules! counters {
    ($($ty:ty),*) => {$(
        impl Arg<$ty> for Counter {
            fn given(self) -> Given {
                Given(Source::Scalars(vec![self.into()]))
            }
        }
    )*};
}
counters!(u32, i32, usize);

#[doc(hidden)]
pub fn buffer(buffer: impl Into<Given>) -> Given {
    buffer.into()
}

impl<T> From<BufferRef<T>> for Given {
    fn from(buffer: BufferRef<T>) -> Given {
        Given(Source::Buffer(buffer.window, size_of::<T>()))
    }
}

impl From<TextureRef> for Given {
    fn from(texture: TextureRef) -> Given {
        texture.texels::<u8>().into()
    }
}

#[derive(Clone, Debug)]
pub(super) struct RustLaunch {
    /// The type of what described it, and its constants if those may differ.
    pub identity: (TypeId, Vec<Leaf>),
    pub kernel: Arc<Kernel>,
    pub arguments: Vec<Given>,
}

#[doc(hidden)]
pub fn launch<Describe: FnOnce() -> Kernel + 'static>(describe: Describe, arguments: Vec<Given>) -> Launch {
    RustLaunch { identity: (TypeId::of::<Describe>(), Vec::new()), kernel: Arc::new(describe()), arguments }.into()
}

impl RustLaunch {
    pub fn bind(
        self,
        graph: &mut Graph,
        grid: graph::Grid,
        domain: Option<Vec<u32>>,
        span: Span,
    ) -> Result<graph::Launch> {
        let shape = |(given, parameter): (&Given, &Parameter)| match (&given.0, parameter.rank) {
            (&Source::Buffer(window, _), _) if parameter.is_texture => {
                texture_of(&graph.resolve(window, span)?, span).map(Geometry::Texture)
            }
            (&Source::Buffer(window, item_size), Some(rank)) => {
                graph.shape_for(window, item_size, parameter.name, rank, span).map(Geometry::Shaped)
            }
            _ => Ok(Geometry::None),
        };
        let arguments = self.arguments.iter().zip(&self.kernel.parameters).map(shape).collect::<Result<_>>()?;
        let shapes = Shapes { arguments, domain };
        let identity = Identity::Rust(self.identity.0, self.identity.1, shapes.clone());
        let function = match graph.scope.kernels.known(&identity) {
            Some(known) => known,
            None => graph.on_deep_stack(span, |graph| graph.import_rust(identity, &self.kernel, &shapes, span))?,
        };
        let argument = |(given, binding): (Given, &Binding)| given.bind(graph, binding, span);
        let arguments = self.arguments.into_iter().zip(&function.bindings).map(argument).collect::<Result<_>>()?;
        Ok(graph::Launch { function, grid, arguments, vouched: Default::default() })
    }
}

impl Given {
    /// If it is one number. A param must not hold more.
    pub(super) fn formula(&self) -> Option<Formula> {
        match &self.0 {
            Source::Scalars(formulas) if let [formula] = &formulas[..] => Some(formula.clone()),
            &Source::Param(param) => Some(number_of(param, 0)),
            _ => None,
        }
    }

    fn bind(self, graph: &mut Graph, binding: &Binding, span: Span) -> Result<Argument> {
        let Binding { name, kind, layout, .. } = binding;
        let formulas = match self.0 {
            Source::Buffer(window, _) => {
                let view = graph.resolve(window, span)?;
                if *kind == BindingKind::Uniform
                    && view.most_bytes() != layout.min_size()
                    && view.stretching().is_none()
                {
                    let (buffer, count) = (view.short_name(), view.most_bytes() / layout.min_size().max(1));
                    return Err(Diagnostic::input(span, format!("`{name}` is one value, but `{buffer}` has {count}"))
                        .note("give it a range of one, such as `buffer.slice(..1)`"));
                }
                return Ok(Argument::Buffer(view));
            }
            Source::Scalars(formulas) => formulas,
            Source::Param(param) => (0..layout.scalars().len()).map(|nth| number_of(param, nth)).collect(),
        };
        let field = |((offset, element), formula): (_, Formula)| {
            Ok(Field { offset, element, value: formula.resolve(graph, span)?, span })
        };
        layout.scalars().into_iter().zip(formulas).map(field).collect::<Result<_>>().map(Argument::Values)
    }
}

/// The nth number of a param.
fn number_of(param: Stamp, nth: usize) -> Formula {
    Formula(vec![Term::Leaf(Amount::Param(param, nth))])
}
