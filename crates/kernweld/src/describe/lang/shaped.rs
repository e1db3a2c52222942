//! Arrays that are indexed by coordinates. The methods here are the host's; in a kernel the compiler has its own.

use std::ops::{Index, IndexMut};

use super::expansion::{HasShape, List, Receiver, ShapedList};

/// A row-major array with one to four axes. A kernel takes a reference to one, and is given a buffer of that rank.
///
/// In a kernel each axis is checked by itself: outside any of them a load gives zero, and a store is dropped. On the
/// host it owns its items, and indexing outside an axis panics.
///
/// ```
/// use kernweld::prelude::*;
///
/// #[kernel]
/// fn slope(height: &Shaped<f32, 2>, dst: &mut Shaped<f32, 2>) {
///     let [y, x] = thread::index();
///     dst[[y, x]] = height.clamped([y, x + 1]) - height[[y, x]];
/// }
///
/// let mut graph = Graph::new("slope");
/// let (height, dst) = (graph.input("height", [2, 3]), graph.output("dst", [2, 3]));
/// graph.launch_over(dst, slope(height, dst));
///
/// let mut program = Device::open("reference")?.compile(&graph)?;
/// program.write(height, Shaped::from_fn([2, 3], |[y, x]| (y + x * x) as f32).as_slice())?;
/// program.run()?;
/// assert_eq!(program.read(dst)?, [1.0, 3.0, 0.0, 1.0, 3.0, 0.0]);
/// # Ok::<(), kernweld::Error>(())
/// ```
// It is not `Clone`, since a kernel could not copy one.
#[derive(Debug)]
pub struct Shaped<T, const RANK: usize> {
    shape: [i32; RANK],
    items: Vec<T>,
}

/// One coordinate: an `i32`, `u32`, `isize` or `usize`. It is read `as i32`. It is sealed.
pub trait Coordinate: Copy {
    #[doc(hidden)]
    fn signed(self, _: Sealed) -> i32;
}

/// A [`Coordinate`] for each axis: an array, a tuple of mixed types, or for one axis a lone number. It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a place in an array of {RANK} axes",
    label = "give {RANK} coordinates, as in `[y, x]`, or `(q, y, x)` if their types differ"
)]
pub trait Coordinates<const RANK: usize> {
    #[doc(hidden)]
    fn signed(self, _: Sealed) -> [i32; RANK];
}

/// No other crate can name it, and so none can implement a trait whose method takes it.
#[derive(Debug)]
pub struct Sealed;

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Coordinate for $ty {
            fn signed(self, _: Sealed) -> i32 {
                self as i32
            }
        }
    )*};
}
integers!(i32, u32, isize, usize);

#[diagnostic::do_not_recommend]
impl<I: Coordinate> Coordinates<1> for I {
    fn signed(self, _: Sealed) -> [i32; 1] {
        [Coordinate::signed(self, Sealed)]
    }
}

impl<I: Coordinate, const RANK: usize> Coordinates<RANK> for [I; RANK] {
    fn signed(self, _: Sealed) -> [i32; RANK] {
        self.map(|coordinate| Coordinate::signed(coordinate, Sealed))
    }
}

macro_rules! tuples {
    ($($rank:literal: $($axis:ident $index:tt),*;)*) => {$(
        impl<$($axis: Coordinate),*> Coordinates<$rank> for ($($axis,)*) {
            fn signed(self, _: Sealed) -> [i32; $rank] {
                [$(Coordinate::signed(self.$index, Sealed)),*]
            }
        }
    )*};
}

tuples! {
    2: A 0, B 1;
    3: A 0, B 1, C 2;
    4: A 0, B 1, C 2, D 3;
}

impl<T, const RANK: usize> Shaped<T, RANK> {
    /// An array on the host, with `item(coordinates)` at each place. An extent that is negative counts as 0.
    pub fn from_fn(shape: impl Coordinates<RANK>, mut item: impl FnMut([i32; RANK]) -> T) -> Self {
        let shape = shape.signed(Sealed).map(|extent| extent.max(0));
        let at = |mut position: usize| {
            let mut coordinates = shape;
            for axis in coordinates.iter_mut().rev() {
                (position, *axis) = (position / *axis as usize, (position % *axis as usize) as i32);
            }
            item(coordinates)
        };
        let len = shape.iter().fold(1_usize, |len, &extent| len.saturating_mul(extent as usize));
        Shaped { shape, items: (0..len).map(at).collect() }
    }

    /// Its items in row-major order, as a buffer holds them. It is for the host.
    pub fn as_slice(&self) -> &[T] {
        &self.items
    }

    /// As [`Shaped::as_slice`].
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.items
    }

    /// The extent of each axis.
    pub fn shape(&self) -> [i32; RANK] {
        self.shape
    }

    /// The number of its items.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Whether each coordinate is within its axis.
    pub fn contains(&self, at: impl Coordinates<RANK>) -> bool {
        at.signed(Sealed).iter().zip(self.shape).all(|(coordinate, extent)| (0..extent).contains(coordinate))
    }

    #[track_caller]
    fn position(&self, at: [i32; RANK]) -> usize {
        assert!(self.contains(at), "{at:?} is outside the shape {:?}", self.shape);
        at.iter().zip(self.shape).fold(0, |position, (&at, extent)| position * extent as usize + at as usize)
    }
}

impl<T: Copy, const RANK: usize> Shaped<T, RANK> {
    /// The item at a place. Outside an axis it is the nearest one: `a a | a b c | c c`.
    #[track_caller]
    pub fn clamped(&self, at: impl Coordinates<RANK>) -> T {
        self.folded(at, |at, extent| at.clamp(0, extent - 1))
    }

    /// The item at a place, where each axis repeats: `b c | a b c | a b`.
    #[track_caller]
    pub fn wrapped(&self, at: impl Coordinates<RANK>) -> T {
        self.folded(at, i64::rem_euclid)
    }

    /// The item at a place, with a mirror at each edge: `b a | a b c | c b`. NumPy calls this `symmetric`.
    #[track_caller]
    pub fn mirrored(&self, at: impl Coordinates<RANK>) -> T {
        self.folded(at, |at, extent| at.rem_euclid(2 * extent).min((-1 - at).rem_euclid(2 * extent)))
    }

    /// The item at a place, with a mirror through each outermost item: `c b | a b c | b a`. NumPy calls this `reflect`.
    #[track_caller]
    pub fn reflected(&self, at: impl Coordinates<RANK>) -> T {
        self.folded(at, |at, extent| {
            let period = (2 * extent - 2).max(1);
            at.rem_euclid(period).min((-at).rem_euclid(period))
        })
    }

    /// `rule` takes a coordinate and its axis's extent.
    #[track_caller]
    fn folded(&self, at: impl Coordinates<RANK>, rule: impl Fn(i64, i64) -> i64) -> T {
        let at = at.signed(Sealed);
        assert!(!self.is_empty(), "the shape {:?} has no items", self.shape);
        self[std::array::from_fn::<_, RANK, _>(|axis| rule(at[axis].into(), self.shape[axis].into()) as i32)]
    }
}

impl<T, At: Coordinates<RANK>, const RANK: usize> Index<At> for Shaped<T, RANK> {
    type Output = T;

    #[track_caller]
    fn index(&self, at: At) -> &T {
        &self.items[self.position(at.signed(Sealed))]
    }
}

impl<T, At: Coordinates<RANK>, const RANK: usize> IndexMut<At> for Shaped<T, RANK> {
    #[track_caller]
    fn index_mut(&mut self, at: At) -> &mut T {
        let position = self.position(at.signed(Sealed));
        &mut self.items[position]
    }
}

impl<T, const RANK: usize> Receiver for Shaped<T, RANK> {
    type Base = Self;
}

impl<T, const RANK: usize> List for Shaped<T, RANK> {}
impl<T, const RANK: usize> ShapedList for Shaped<T, RANK> {}
impl<T, const RANK: usize> HasShape for Shaped<T, RANK> {}
