//! Typed names for a graph's buffers, params and counters.

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Range, RangeBounds};
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{CounterId, Formula, ParamId};

use crate::describe::ranges::{Outside, Uneven, within};
use crate::{Data, Graph, NameKind};

/// Which declaration a handle stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    index: usize,
    /// No other declaration in the process has it, so a graph's clones share only the handles made before them.
    serial: u64,
}

impl Stamp {
    const NONE: Stamp = Stamp { index: usize::MAX, serial: 0 };

    /// For a view or a formula, which is no declaration of the graph's.
    pub(in crate::describe) fn fresh() -> Stamp {
        static ISSUED: AtomicU64 = AtomicU64::new(1);
        Stamp { serial: ISSUED.fetch_add(1, Ordering::Relaxed), ..Stamp::NONE }
    }
}

/// What the handles of buffers, params and counters stand for.
#[derive(Clone, Default)]
pub(crate) struct Stamps {
    /// Of each declaration, by its kind.
    serials: [Vec<u64>; 4],
    /// What [`Graph::derive`] has made.
    pub formulas: HashMap<Stamp, Formula>,
}

impl Stamps {
    /// Stamps the next declaration of a kind.
    pub fn issue(&mut self, kind: NameKind) -> Stamp {
        self.serials[kind as usize].push(Stamp::fresh().serial);
        self.of(kind, self.serials[kind as usize].len() - 1)
    }

    pub fn of(&self, kind: NameKind, index: usize) -> Stamp {
        Stamp { index, serial: self.serials[kind as usize][index] }
    }

    pub fn find<I: Id>(&self, kind: NameKind, stamp: Stamp, span: Span) -> Result<I> {
        if self.serials[kind as usize].get(stamp.index) == Some(&stamp.serial) {
            return Ok(I::new(stamp.index));
        }
        Err(Diagnostic::input(span, format!("this {kind} belongs to another graph"))
            .note("a handle works with the graph that made it, and with the clones and programs made of that later"))
    }
}

/// One of a graph's buffers, or a view of it, as `T`s.
pub struct BufferRef<T> {
    pub(super) window: Window,
    item: PhantomData<fn() -> T>,
}

/// A [`BufferRef`] without its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub(crate) stamp: Stamp,
    pub(super) start: u64,
    bytes: u64,
    /// The first mistake in making it, and where.
    fault: Option<(Fault, &'static Location<'static>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Fault {
    Slice(Outside),
    Cast(Uneven),
}

impl Window {
    pub(super) const fn new(stamp: Stamp, start: u64, bytes: u64) -> Window {
        Window { stamp, start, bytes, fault: None }
    }

    /// Where the first mistake in making it was made.
    pub(super) fn fault_location(self) -> Option<&'static Location<'static>> {
        self.fault.map(|(_, at)| at)
    }

    /// In bytes. `name` is the buffer's.
    pub(crate) fn range(self, name: &str) -> std::result::Result<Range<u64>, String> {
        match self.fault {
            Some((Fault::Slice(outside), _)) => Err(outside.message(&format!("`{name}`"))),
            Some((Fault::Cast(uneven), _)) => Err(format!("this cast of `{name}` {uneven}")),
            None => Ok(self.start..self.start + self.bytes),
        }
    }
}

impl<T: Data> BufferRef<T> {
    /// Of a declaration that failed.
    pub(super) const NONE: Self = Self::new(Window::new(Stamp::NONE, 0, 0));

    pub(super) const fn new(window: Window) -> Self {
        BufferRef { window, item: PhantomData }
    }

    /// The number of `T`s.
    pub fn len(self) -> usize {
        self.window.bytes.checked_div(size_of::<T>() as u64).unwrap_or(0) as usize
    }

    /// Whether it has no `T`s.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// A range of it, counted in `T`s. One that is not inside it is an error where it is used.
    #[track_caller]
    #[must_use]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let (window, at) = (self.window, Location::caller());
        BufferRef::new(match within::<T>(range, window.bytes) {
            Ok(part) => Window { start: window.start + part.start, bytes: part.end - part.start, ..window },
            Err(outside) => Window { fault: window.fault.or(Some((Fault::Slice(outside), at))), ..window },
        })
    }

    /// The same bytes, grouped as `U`s: `f32`s as `[f32; 3]`s, or the reverse. `U` must be made of the buffer's own
    /// scalars, unless those are `u8`s. Bytes that are left over are an error where it is used.
    #[track_caller]
    #[must_use]
    pub fn cast<U: Data>(self) -> BufferRef<U> {
        let (window, at) = (self.window, Location::caller());
        let fault = Uneven::find(window.bytes, size_of::<U>() as u64).map(|uneven| (Fault::Cast(uneven), at));
        BufferRef::new(Window { fault: window.fault.or(fault), ..window })
    }
}

/// A value that may change between a graph's runs, with nothing compiled again.
pub struct Param<T> {
    pub(super) stamp: Stamp,
    value: PhantomData<fn() -> T>,
}

impl<T> Param<T> {
    /// Of a declaration that failed.
    pub(super) const NONE: Self = Self::new(Stamp::NONE);

    pub(in crate::describe) const fn new(stamp: Stamp) -> Self {
        Param { stamp, value: PhantomData }
    }
}

/// The number of a loop's iteration, from 0. The loop's body uses it like an integer [`Param`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counter(pub(super) Stamp);

/// Derives would ask the same of `T`.
macro_rules! handle_traits {
    ($($handle:ident.$field:ident),*) => {$(
        impl<T> Clone for $handle<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $handle<T> {}

        impl<T> PartialEq for $handle<T> {
            fn eq(&self, other: &Self) -> bool {
                self.$field == other.$field
            }
        }

        impl<T> Eq for $handle<T> {}

        impl<T> std::hash::Hash for $handle<T> {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.$field.hash(state);
            }
        }

        impl<T> fmt::Debug for $handle<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}<{}>({:?})", stringify!($handle), std::any::type_name::<T>(), self.$field)
            }
        }
    )*};
}
handle_traits!(BufferRef.window, Param.stamp);

/// How a caller named something.
#[derive(Clone, Copy, Debug)]
pub enum Key<'a, Handle> {
    Name(&'a str),
    Handle(Handle),
}

/// What picks a program's buffer of `T`s: its [`BufferRef<T>`], or its name. It is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a buffer of `{T}` nor a name")]
pub trait BufferKey<T> {
    #[doc(hidden)]
    fn key<'a>(self) -> Key<'a, Window>
    where
        Self: 'a;
}

/// What picks a program's param that takes a `T`: its [`Param<T>`], or its name. It is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a param of `{T}` nor a name")]
pub trait ParamKey<T> {
    #[doc(hidden)]
    fn key<'a>(self) -> Key<'a, Stamp>
    where
        Self: 'a;
}

macro_rules! keys {
    ($($key:ident: $handle:ident.$field:ident: $ty:ty),*) => {$(
        impl<T> $key<T> for $handle<T> {
            fn key<'a>(self) -> Key<'a, $ty> where Self: 'a {
                Key::Handle(self.$field)
            }
        }

        impl<T, Name: AsRef<str> + ?Sized> $key<T> for &Name {
            fn key<'a>(self) -> Key<'a, $ty> where Self: 'a {
                Key::Name(self.as_ref())
            }
        }
    )*};
}
keys!(BufferKey: BufferRef.window: Window, ParamKey: Param.stamp: Stamp);

impl Graph {
    pub(crate) fn param_handle<T>(&self, param: ParamId) -> Param<T> {
        Param::new(self.scope.stamps.of(NameKind::Param, param.index()))
    }

    pub(crate) fn param_id(&self, stamp: Stamp, span: Span) -> Result<ParamId> {
        if self.scope.stamps.formulas.contains_key(&stamp) {
            return Err(Diagnostic::input(span, "this param follows others, and cannot be set"));
        }
        self.scope.stamps.find(NameKind::Param, stamp, span)
    }

    pub(super) fn counter_id(&self, stamp: Stamp, span: Span) -> Result<CounterId> {
        self.scope.stamps.find(NameKind::Counter, stamp, span)
    }
}
