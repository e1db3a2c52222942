//! How many: shapes, the counts of loops, and grids.

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{self, Number, Term};

use super::Private;
use super::formulas::{Amount, Formula};
use super::handles::Window;
use crate::describe::resolve::require_count;
use crate::{BufferRef, Counter, Graph, Param};

/// A type that counts: `usize`, `u32`, `u64`, `i32` or `i64`. A negative count is an error. It is sealed.
pub trait Countable: Copy {
    #[doc(hidden)]
    fn widen(self, _: Private) -> i128;
}

/// A buffer's row-major dimensions: one [`Countable`], or an array, slice, vector or tuple of them. It is sealed.
pub trait Shape {
    #[doc(hidden)]
    fn extents(self, _: Private) -> Vec<i128>;
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Countable for $ty {
            fn widen(self, _: Private) -> i128 {
                self as i128
            }
        }
    )*};
}
integers!(usize, u32, u64, i32, i64);

impl<I: Countable> Shape for I {
    fn extents(self, _: Private) -> Vec<i128> {
        vec![self.widen(Private)]
    }
}

macro_rules! list_shapes {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<I: Countable, $($generics)*> Shape for $list {
            fn extents(self, _: Private) -> Vec<i128> {
                self.iter().map(|extent| extent.widen(Private)).collect()
            }
        }
    )*};
}
list_shapes!([const N: usize] [I; N], [const N: usize] &[I; N], [] &[I], [] Vec<I>);

macro_rules! tuple_shapes {
    ($(($($axis:ident $index:tt),*))*) => {$(
        impl<$($axis: Countable),*> Shape for ($($axis,)*) {
            fn extents(self, _: Private) -> Vec<i128> {
                vec![$(self.$index.widen(Private)),*]
            }
        }
    )*};
}
tuple_shapes!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// The most numbers and operators in a [`Count`], which holds them itself so that it can be `Copy`.
const MAX_TERMS: usize = 21;

/// A number of threads, workgroups or iterations, or a seed: a [`Countable`], an integer [`Param`], a loop's [`Counter`], the
/// first element of a `u32` buffer, or a [`Formula`] of up to ten operators. [`Graph::derive`] takes a longer one.
#[derive(Clone, Copy, Debug)]
pub struct Count([Option<Term<Amount>>; MAX_TERMS]);

/// A formula that is too long gives a count with no terms.
impl From<Formula> for Count {
    fn from(Formula(terms): Formula) -> Count {
        Count(std::array::from_fn(|position| terms.get(position).copied().filter(|_| terms.len() <= MAX_TERMS)))
    }
}

impl<I: Countable> From<I> for Count {
    fn from(count: I) -> Count {
        Formula::from(Number::Int(count.widen(Private))).into()
    }
}

impl<I: Countable> From<Param<I>> for Count {
    fn from(param: Param<I>) -> Count {
        Formula(vec![Term::Leaf(Amount::Param(param.stamp, 0))]).into()
    }
}

impl From<Counter> for Count {
    fn from(counter: Counter) -> Count {
        Formula::from(counter).into()
    }
}

impl From<BufferRef<u32>> for Count {
    fn from(buffer: BufferRef<u32>) -> Count {
        Formula::from(buffer).into()
    }
}

impl Count {
    pub(crate) fn formula(&self, graph: &Graph, span: Span) -> Result<graph::Formula> {
        if self.0[0].is_none() {
            let message = format!("a count has more than {MAX_TERMS} numbers and operators, which is the limit");
            return Err(Diagnostic::unsupported(span, message).note("make it a param first, with `Graph::derive`"));
        }
        Formula(self.0.iter().flatten().copied().collect()).resolve(graph, span)
    }

    pub(super) fn resolve(&self, graph: &Graph, what: &str, span: Span) -> Result<graph::Formula> {
        require_count(self.formula(graph, span)?, what, span)
    }
}

/// The threads of a launch. A [`Count`], or an array or tuple of two or three, converts to so many along x, y and z.
///
/// A kernel that has a workgroup size runs in whole workgroups, so there the counts are rounded up.
///
/// ```
/// use kernweld::prelude::*;
///
/// #[kernel(workgroup_size(4))]
/// fn tally(threads: &mut u32) {
///     atomic::add(threads, 1);
/// }
///
/// let mut graph = Graph::new("grids");
/// let (threads, groups) = (graph.output::<u32>("threads", 3), graph.input::<u32>("groups", 3));
/// graph.launch([6, 2], tally(threads.slice(0..)));
/// graph.launch(Grid::groups(3), tally(threads.slice(1..)));
/// graph.launch(Grid::indirect(groups), tally(threads.slice(2..)));
///
/// let mut program = Device::open("reference")?.compile(&graph)?;
/// program.write(groups, &[5, 1, 1])?;
/// program.run()?;
/// assert_eq!(program.read(threads)?, [16, 12, 20]);
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Grid(Extent);

#[derive(Clone, Copy, Debug)]
enum Extent {
    Threads([Count; 3]),
    Groups([Count; 3]),
    Indirect(Window),
}

impl Grid {
    /// So many workgroups, and not threads.
    pub fn groups(counts: impl Into<Grid>) -> Grid {
        match counts.into() {
            Grid(Extent::Threads(counts)) => Grid(Extent::Groups(counts)),
            other => other,
        }
    }

    /// The three workgroup counts that `counts` starts with when the launch begins.
    pub fn indirect(counts: BufferRef<u32>) -> Grid {
        Grid(Extent::Indirect(counts.window))
    }

    pub(super) fn resolve(self, graph: &mut Graph, span: Span) -> Result<graph::Grid> {
        let each = |[x, y, z]: [Count; 3], what| {
            Ok([x.resolve(graph, what, span)?, y.resolve(graph, what, span)?, z.resolve(graph, what, span)?])
        };
        match self.0 {
            Extent::Threads(counts) => each(counts, "a count of threads").map(graph::Grid::Threads),
            Extent::Groups(counts) => each(counts, "a count of workgroups").map(graph::Grid::Groups),
            Extent::Indirect(counts) => graph.resolve(counts, span).map(graph::Grid::Indirect),
        }
    }
}

macro_rules! grids {
    ($([$($generics:tt)*] $ty:ty, $pattern:pat => $x:expr, $y:expr, $z:expr;)*) => {$(
        impl<$($generics)*> From<$ty> for Grid {
            fn from($pattern: $ty) -> Grid {
                Grid(Extent::Threads([$x.into(), $y.into(), $z.into()]))
            }
        }
    )*};
}

grids! {
    [I: Countable] I, x => x, 1, 1;
    [I: Countable] Param<I>, x => x, 1, 1;
    [] Counter, x => x, 1, 1;
    [] Count, x => x, 1, 1;
    [] Formula, x => x, 1, 1;
    [] BufferRef<u32>, x => x, 1, 1;
    [C: Into<Count>] [C; 1], [x] => x, 1, 1;
    [C: Into<Count>] [C; 2], [x, y] => x, y, 1;
    [C: Into<Count>] [C; 3], [x, y, z] => x, y, z;
    [X: Into<Count>, Y: Into<Count>] (X, Y), (x, y) => x, y, 1;
    [X: Into<Count>, Y: Into<Count>, Z: Into<Count>] (X, Y, Z), (x, y, z) => x, y, z;
}
