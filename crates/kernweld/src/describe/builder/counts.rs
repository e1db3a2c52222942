//! How many: shapes, the counts of loops, and grids.

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::graph::{self, Number, ParamId, Scalar};

use super::Private;
use super::handles::{Stamp, Window};
use crate::describe::resolve::count_of;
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

/// A number that a node is given.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Amount {
    Fixed(Number),
    /// The nth number of a param.
    Param(Stamp, usize),
    Counter(Stamp),
}

impl Amount {
    pub fn resolve(self, graph: &Graph, span: Span) -> Result<Scalar> {
        match self {
            Amount::Fixed(number) => Ok(Scalar::Fixed(number)),
            Amount::Param(param, nth) => {
                graph.param_id(param, span).map(|id| Scalar::Param(ParamId::new(id.index() + nth)))
            }
            Amount::Counter(counter) => graph.counter_id(counter, span).map(Scalar::Counter),
        }
    }
}

/// A number of threads, workgroups or passes, or a seed: a [`Countable`], an integer [`Param`] or a loop's [`Counter`].
#[derive(Clone, Copy, Debug)]
pub struct Count(Amount);

impl<I: Countable> From<I> for Count {
    fn from(count: I) -> Count {
        Count(Amount::Fixed(Number::Int(count.widen(Private))))
    }
}

impl<I: Countable> From<Param<I>> for Count {
    fn from(param: Param<I>) -> Count {
        Count(Amount::Param(param.stamp, 0))
    }
}

impl From<Counter> for Count {
    fn from(counter: Counter) -> Count {
        Count(Amount::Counter(counter.0))
    }
}

impl Count {
    pub(crate) fn scalar(self, graph: &Graph, span: Span) -> Result<Scalar> {
        self.0.resolve(graph, span)
    }

    pub(super) fn resolve(self, graph: &Graph, what: &str, span: Span) -> Result<graph::Count> {
        count_of(self.0.resolve(graph, span)?, what, span)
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
    [C: Into<Count>] [C; 1], [x] => x, 1, 1;
    [C: Into<Count>] [C; 2], [x, y] => x, y, 1;
    [C: Into<Count>] [C; 3], [x, y, z] => x, y, z;
    [X: Into<Count>, Y: Into<Count>] (X, Y), (x, y) => x, y, 1;
    [X: Into<Count>, Y: Into<Count>, Z: Into<Count>] (X, Y, Z), (x, y, z) => x, y, z;
}
