//! Numbers and ranges that follow a graph's params and counters.

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{self, Element, Leaf, Operator, ParamId, Term};

use super::handles::{Stamp, Window};
use crate::describe::resolve::{Expansion, reinterpreted};
use crate::{BufferRef, Cast, Counter, Graph, Number, Param};

/// A leaf of a [`Formula`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Amount {
    Fixed(Number),
    /// The nth number of a param.
    Param(Stamp, usize),
    Counter(Stamp),
    /// The `u32` at a byte of a buffer. A handle that is empty or faulty has no such byte.
    Word(Stamp, Option<u64>),
}

impl Amount {
    pub fn resolve(self, graph: &Graph, span: Span) -> Result<graph::Formula> {
        match self {
            Amount::Fixed(number) => Ok(graph::Formula::number(number)),
            Amount::Param(param, _) if let Some(formula) = graph.scope.stamps.formulas.get(&param) => {
                Ok(formula.clone())
            }
            Amount::Param(param, nth) => {
                Ok(Leaf::Param(ParamId::new(graph.param_id(param, span)?.index() + nth)).into())
            }
            Amount::Counter(counter) => Ok(Leaf::Counter(graph.counter_id(counter, span)?).into()),
            Amount::Word(_, None) => {
                Err(Diagnostic::input(span, "a formula reads a range that is empty, or outside its buffer"))
            }
            Amount::Word(buffer, Some(start)) => {
                let word = graph.find_view(Window::new(buffer, start, 4)).map_err(|(error, _)| error.placed(span))?;
                if [Element::U32, Element::U8].contains(&word.element) {
                    return Ok(reinterpreted(&word, Element::U32, span)?.word(0));
                }
                Err(Diagnostic::input(
                    span,
                    format!("a formula can read only a u32 buffer, but `{}` is {}", word.name, word.element),
                ))
            }
        }
    }
}

/// Arithmetic on numbers, [`Param`]s, [`Counter`]s and the first elements of `u32` buffers. It stands wherever a node takes
/// a count, an index or a number.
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
pub struct Formula(pub(super) Vec<Term<Amount>>);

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

    pub(crate) fn resolve(self, graph: &Graph, span: Span) -> Result<graph::Formula> {
        let leaf = |expansion: &mut Expansion, amount: Amount| expansion.admit(amount.resolve(graph, span)?, span);
        Term::fold(&self.0, &mut Expansion::default(), leaf, |_, operator, a, b| {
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

/// Its first element, which the device reads when the node starts.
impl From<BufferRef<u32>> for Formula {
    fn from(buffer: BufferRef<u32>) -> Formula {
        let Window { stamp, start, .. } = buffer.window;
        let is_there = !buffer.is_empty() && buffer.window.fault_location().is_none();
        Formula(vec![Term::Leaf(Amount::Word(stamp, is_there.then_some(start)))])
    }
}

macro_rules! comparisons {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<$($generics)*> $ty {
            comparisons!(less_than Lt "<", at_most Le "<=", equals Eq "==", differs_from Ne "!=", at_least Ge ">=", greater_than Gt ">");
        }
    )*};
    ($($method:ident $operator:ident $mark:literal),*) => {$(
        #[doc = concat!("`self ", $mark, " other`, which is 1 or 0.")]
        pub fn $method(self, other: impl Into<Formula>) -> Formula {
            Formula::from(self).apply(Operator::$operator, Some(other.into()))
        }
    )*};
}
comparisons!([] Formula, [T: Into<Number>] Param<T>, [] Counter);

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
    /// A formula as a typed, `Copy` handle. It cannot be set. One with a counter is for that loop's body, where the device
    /// works it out in `i64` and `f32`.
    #[track_caller]
    pub fn derive<T: Cast>(&mut self, formula: impl Into<Formula>) -> Param<T> {
        let derived = self.step(|graph, span| {
            let is_float = matches!(0.cast::<T>().into(), Number::Float(_));
            let formula = if is_float { formula.into() * 1.0 } else { formula.into() }.resolve(graph, span)?;
            if is_float {
                graph.check_formula(&formula, "this param", span)?;
            }
            let stamp = Stamp::fresh();
            graph.scope_mut().stamps.formulas.insert(stamp, formula);
            Ok(Param::new(stamp))
        });
        derived.unwrap_or(Param::NONE)
    }
}
