//! A Rust function as `#[kernel]` and `#[helper]` write it down.
//!
//! The tree is static and has no types. What rustc works out (the type and value of each literal and constant, what
//! each call calls) is in the tables of an [`Instance`], which the tree refers to by position.

use crate::front::common::scalar::Scalar;
use crate::graph::Number;
use crate::ir::{Binary, Builtin, Fence};

pub use crate::ir::{Notation, Style};

use super::Method;

/// A line and a column.
pub type At = (u32, u32);

#[derive(Debug)]
pub struct Syntax {
    pub name: &'static str,
    pub file: &'static str,
    pub at: At,
    /// Whether what it does is attributed to the line that calls it.
    pub tracks_caller: bool,
    pub receiver: Receiver,
    pub parameters: &'static [Pattern],
    pub body: Expr,
    /// How many of each there are. Every binding and every target of a `break` has a number of its own.
    pub locals: usize,
    pub labels: usize,
}

/// How a method takes `self`.
#[derive(Clone, Copy, Debug)]
pub enum Receiver {
    Value,
    Shared,
    Mutable,
}

/// A function for one choice of its generic arguments.
#[derive(Clone, Debug)]
pub struct Instance {
    pub syntax: &'static Syntax,
    pub constants: Vec<Constant>,
    pub types: Vec<Type>,
    /// Not yet described, since functions may call each other.
    pub callees: Vec<fn() -> Callee>,
}

#[derive(Clone, Debug)]
pub enum Callee {
    Helper(Instance),
    Method(Method),
    Intrinsic(Intrinsic),
    /// An operator that no helper overloads.
    BuiltIn,
    /// The lanes of a vector that make another.
    Swizzle(Vec<u32>),
    /// An operator, or a method of a helper trait, whose `impl` block lacks `#[helper]`. It has the words for it.
    Unmarked(&'static str),
}

#[derive(Clone, Debug)]
pub struct Constant {
    pub ty: Type,
    pub scalars: Vec<Number>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Scalar(Scalar),
    Vector(Scalar, u32),
    /// With no length, a slice.
    Array(Box<Type>, Option<usize>),
    /// The members of a tuple are named by their positions.
    Struct(Vec<(&'static str, Type)>),
}

#[derive(Debug)]
pub struct Expr(pub At, pub Kind);

type Inner = &'static Expr;
type List = &'static [Expr];

#[derive(Debug)]
pub enum Kind {
    Constant(usize),
    Local(usize),
    Tuple(List),
    Array(List),
    /// `[item; constant]`
    Repeat(Inner, usize),
    /// A type, the members that are written, and what follows `..`.
    Struct(usize, &'static [(&'static str, Expr)], Option<Inner>),
    Field(Inner, &'static str),
    Index(Inner, Inner),
    /// `list[range]`
    Slice(Inner, Range),
    Borrow {
        is_mutable: bool,
        of: Inner,
    },
    Deref(Inner),
    /// As each operator that may be overloaded, it has a callee.
    Neg(Inner, usize),
    Not(Inner, usize),
    Binary(Operator, Inner, Inner),
    And(Inner, Inner),
    Or(Inner, Inner),
    Cast(Inner, usize),
    /// With `is_method`, the first argument is borrowed or dereferenced as the callee needs. `result` is its type,
    /// where the arguments do not decide that.
    Call {
        callee: usize,
        is_method: bool,
        arguments: List,
        result: Option<usize>,
    },
    /// `place = value`, or `place op= value`.
    Assign(Option<Operator>, Inner, Inner),
    /// The `_` that an assignment may have on its left.
    Discard,
    /// Binds a pattern, and gives whether it matches.
    Let(&'static Pattern, Inner),
    /// Gives the value of the last.
    Block(List),
    /// The first arm whose condition holds, or else the last expression: an `if` chain or a `match`.
    Branch(&'static [(Expr, Expr)], Inner),
    /// What a `return`, a `continue` or the `break` of a labelled block leaves.
    Scope(usize, Inner),
    Loop(usize, Inner),
    For(usize, &'static Pattern, &'static Sequence, Inner),
    Break(usize, Inner),
    /// `println!`: its arguments, the text before each placeholder with its argument and style, and the rest.
    Print(List, &'static [(&'static str, usize, Style)], &'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// With its callee.
    Arithmetic(Binary, usize),
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Debug)]
pub struct Range {
    pub start: Option<Inner>,
    pub end: Option<Inner>,
    pub is_inclusive: bool,
}

/// What a `for` goes through.
#[derive(Debug)]
pub enum Sequence {
    Range {
        start: Inner,
        end: Inner,
        is_inclusive: bool,
    },
    /// The items of an array or slice. `borrows` marks `iter` and `iter_mut`.
    Items {
        list: Inner,
        borrows: bool,
    },
    Rev(&'static Sequence),
    Copied(&'static Sequence),
    Enumerate(&'static Sequence),
    StepBy(&'static Sequence, Inner),
    Skip(&'static Sequence, Inner),
    Take(&'static Sequence, Inner),
    Zip(&'static Sequence, &'static Sequence),
    /// With the parameter and the body of its closure.
    Map(&'static Sequence, &'static Pattern, Inner),
}

#[derive(Debug)]
pub enum Pattern {
    Any,
    Bind {
        local: usize,
        is_mutable: bool,
        inner: &'static Pattern,
    },
    Equal(Bound),
    Range {
        start: Option<Bound>,
        end: Option<Bound>,
        is_inclusive: bool,
    },
    Or(&'static [Pattern]),
    Deref(&'static Pattern),
    /// Of a tuple or an array: its first parts, and those after the `..`.
    Parts(&'static [Pattern], &'static [Pattern]),
    Fields(&'static [(&'static str, Pattern)]),
}

/// A number in a pattern.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    /// It has the type of what it is compared with.
    Literal(Number),
    Constant(usize),
}

/// A function of the modules `thread`, `workgroup`, `subgroup` and `atomic`.
#[derive(Clone, Debug)]
pub enum Intrinsic {
    Builtin(Builtin),
    LocalIndex,
    /// The thread's coordinates along so many axes.
    Index(usize),
    GroupSize(u8),
    ThreadCount(u8),
    Shared(Type),
    Barrier(Fence),
    Atomic(Atomic),
    Subgroup(Subgroup),
    /// `std::mem::swap`
    Swap,
    /// A float, and maybe another whose derivative it is to have.
    WithGradient,
}

#[derive(Clone, Copy, Debug)]
pub enum Atomic {
    Load,
    Store,
    Exchange,
    CompareExchange,
    Apply(Binary),
}

#[derive(Clone, Copy, Debug)]
pub enum Subgroup {
    Reduce(Binary),
    InclusiveSum,
    ExclusiveSum,
    Ballot,
    First,
    /// From a lane, or from the thread's own lane combined with a number.
    Shuffle(Option<Binary>),
}
