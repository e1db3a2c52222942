//! Numbers and ranges that follow a graph's params and counters.

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{self, Operator, Term};

use super::counts::Amount;
use crate::describe::resolve::View;
use crate::{BufferRef, Cast, Counter, Data, Graph, Number, Param};

/// Arithmetic on numbers, [`Param`]s and [`Counter`]s, for [`Graph::derive`] and [`Graph::range`].
///
/// The operators `+ - * / % << >>` make one from any of those on the left but a number, for which there is
/// `Formula::from`. On integers, `/` rounds down and `%` has the sign of the divisor.
///
/// ```
/// use kernweld::prelude::*;
///
/// let mut graph = Graph::new("rows");
/// let (table, step) = (graph.output::<f32>("table", [3, 2]), graph.param("step", 0.5_f32));
/// graph.repeat(3, |graph, row| {
///     let (cells, value) = (graph.range(table, row * 2, row * 2 + 2), graph.derive::<f32>(step * row));
///     graph.fill(cells, value);
/// });
///
/// let mut program = Device::open("reference")?.compile(&graph)?;
/// program.run()?;
/// assert_eq!(program.read(table)?, [0.0, 0.0, 0.5, 0.5, 1.0, 1.0]);
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Formula(Vec<Term<Amount>>);

impl Formula {
    fn apply(mut self, operator: Operator, second: Option<Formula>) -> Formula {
        self.0.extend(second.into_iter().flat_map(|second| second.0).chain([Term::Apply(operator)]));
        self
    }

    /// The lesser of the two.
    pub fn min(self, other: impl Into<Formula>) -> Formula {
        self.apply(Operator::Min, Some(other.into()))
    }

    /// The greater of the two.
    pub fn max(self, other: impl Into<Formula>) -> Formula {
        self.apply(Operator::Max, Some(other.into()))
    }

    /// Raised to a power.
    pub fn pow(self, exponent: impl Into<Formula>) -> Formula {
        self.apply(Operator::Pow, Some(exponent.into()))
    }

    /// Its logarithm to the base 2, rounded up: a graph file's `log2`.
    pub fn log2_ceil(self) -> Formula {
        self.apply(Operator::Log2, None)
    }

    /// Its square root.
    pub fn sqrt(self) -> Formula {
        self.apply(Operator::Sqrt, None)
    }

    /// The integer at or below it.
    pub fn floor(self) -> Formula {
        self.apply(Operator::Floor, None)
    }

    /// The integer at or above it.
    pub fn ceil(self) -> Formula {
        self.apply(Operator::Ceil, None)
    }

    fn resolve(self, graph: &Graph, span: Span) -> Result<graph::Formula> {
        let leaf = |(): &mut (), amount: Amount| Ok(graph.formula_of(amount.resolve(graph, span)?));
        Term::fold(&self.0, &mut (), leaf, |(), operator, a, b| {
            a.apply(operator, b).map_err(|fault| Diagnostic::input(span, format!("this formula {fault}")))
        })
    }
}

impl<N: Into<Number>> From<N> for Formula {
    fn from(number: N) -> Formula {
        Formula(vec![Term::Leaf(Amount::Fixed(number.into()))])
    }
}

impl<T: Into<Number>> From<Param<T>> for Formula {
    fn from(param: Param<T>) -> Formula {
        Formula(vec![Term::Leaf(Amount::Param(param.stamp, 0))])
    }
}

impl From<Counter> for Formula {
    fn from(counter: Counter) -> Formula {
        Formula(vec![Term::Leaf(Amount::Counter(counter.0))])
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        operators!($operator $method: [] Formula);
        operators!($operator $method: [T: Into<Number>] Param<T>);
        operators!($operator $method: [] Counter);
    )*};
    ($operator:ident $method:ident: [$($generics:tt)*] $ty:ty) => {
        impl<Other: Into<Formula>, $($generics)*> std::ops::$operator<Other> for $ty {
            type Output = Formula;

            fn $method(self, other: Other) -> Formula {
                Formula::from(self).apply(Operator::$operator, Some(other.into()))
            }
        }
    };
}
operators!(Add add, Sub sub, Mul mul, Div div, Rem rem, Shl shl, Shr shr);

impl Graph {
    /// A param that follows a formula, and cannot be set. One with a counter is for that loop's body, where the device
    /// works it out in `i64` and `f32`.
    #[track_caller]
    pub fn derive<T: Cast>(&mut self, formula: impl Into<Formula>) -> Param<T> {
        let derived = self.step(|graph, span| {
            let is_float = matches!(0.cast::<T>().into(), Number::Float(_));
            let formula = if is_float { formula.into() * 1.0 } else { formula.into() }.resolve(graph, span)?;
            let param = graph.param_for(formula.clone(), "", span)?;
            graph.trace_formula(param, &formula, is_float, span)?;
            Ok(graph.param_handle(param))
        });
        derived.unwrap_or(Param::NONE)
    }

    /// The `T`s from `start` up to `end`, as those are when a node runs, and cut to `buffer`. Its `len` is that of `buffer`.
    #[track_caller]
    pub fn range<T: Data>(
        &mut self,
        buffer: BufferRef<T>,
        start: impl Into<Formula>,
        end: impl Into<Formula>,
    ) -> BufferRef<T> {
        self.view_of(buffer, "a range of", |graph, whole, span| {
            let ends = [start.into().resolve(graph, span)?, end.into().resolve(graph, span)?];
            graph.cut(whole, size_of::<T>().max(1) as u64, ends, span)
        })
    }

    /// The same bytes as another type, such as floats as their bits.
    #[track_caller]
    pub fn reinterpret<U: Data>(&mut self, buffer: BufferRef<impl Data>) -> BufferRef<U> {
        self.view_of(buffer, "the bytes of", |graph, view, span| graph.reinterpreted(view, U::ELEMENT, span))
    }

    #[track_caller]
    fn view_of<T, U: Data>(
        &mut self,
        buffer: BufferRef<T>,
        relation: &str,
        change: impl FnOnce(&Graph, View, Span) -> Result<View>,
    ) -> BufferRef<U> {
        let made = self.step(|graph, span| {
            let slice = graph.slice_of(buffer, span)?;
            let text = format!("{relation} {}", graph.inner.buffers[slice.buffer].name);
            let view = change(graph, graph.view(slice, span)?, span)?;
            let slice = graph.slice_for(view, &text, span)?;
            Ok(graph.handle_of(slice))
        });
        made.unwrap_or(BufferRef::NONE)
    }
}
