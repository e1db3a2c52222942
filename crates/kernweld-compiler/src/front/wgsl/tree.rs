//! A file that has been checked. Names are resolved, every load and conversion is explicit, and constant expressions
//! are replaced by their values.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::compute::Operation;
use super::types::{Type, View};
use crate::diagnostic::{Result, Span};
use crate::front::common::scalar::Scalar;
use crate::ir::{AtomicOp, Fence, Style, Subgroup};

crate::arena::id!(
    /// A declaration outside any function.
    GlobalId,
    "global"
);

/// A function's parameters count first, and then its `let`s and `var`s.
pub type LocalId = usize;

pub struct Global {
    pub name: String,
    pub span: Span,
    pub name_span: Span,
    pub role: Role,
    /// An error here is something that kernweld lacks. It is reported only if an entry point reaches it.
    pub definition: Result<Definition>,
    /// The declarations that it names.
    pub uses: BTreeSet<GlobalId>,
}

/// What a declaration is to the graph, even if kernweld cannot use it.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Kernel,
    Function,
    Binding,
    Override,
    Other,
}

pub enum Definition {
    Constant(Type, Constant),
    Type(Type),
    /// With its default.
    Override(Scalar, Option<Expression>),
    /// With its initializer.
    Variable(Arc<View>, Option<Expression>),
    /// A texture or a sampler.
    Handle(Type),
    Function(Function),
    /// An assertion that holds, or an entry point of another stage.
    Nothing,
}

pub struct Function {
    pub parameters: Vec<Type>,
    pub result: Type,
    pub must_use: bool,
    pub locals: usize,
    pub body: Block,
    /// Whether it may return from anywhere but its end.
    pub returns_early: bool,
    pub kernel: Option<Kernel>,
}

/// What a compute entry point has beyond a function.
pub struct Kernel {
    pub workgroup_size: Vec<Expression>,
    /// For each parameter, its built-in value, or `None` for a struct of them.
    pub inputs: Vec<Option<Input>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    GlobalId,
    GlobalIndex,
    LocalId,
    LocalIndex,
    WorkgroupId,
    WorkgroupIndex,
    WorkgroupCount,
    SubgroupLane,
    SubgroupSize,
    SubgroupId,
    SubgroupCount,
}

/// A value of a type that is known from elsewhere.
#[derive(Clone)]
pub enum Constant {
    /// As a register holds it.
    Scalar(u64),
    Parts(Arc<[Constant]>),
    /// The zero value, however large.
    Zero,
}

pub struct Expression {
    pub kind: ExpressionKind,
    pub ty: Type,
    pub span: Span,
}

pub enum ExpressionKind {
    Constant(Constant),
    Override(GlobalId),
    /// A reference to a variable outside any function, or the texture or sampler that it is.
    Global(GlobalId),
    /// A reference to a function's variable.
    Variable(LocalId),
    /// A parameter or a `let`.
    Local(LocalId),
    Load(Box<Expression>),
    /// A member, or an item at a constant index, of a value or a reference.
    Part(Box<Expression>, u32),
    Index(Box<Expression>, Box<Expression>),
    Swizzle(Box<Expression>, Vec<u32>),
    Apply(Operation, Vec<Expression>),
    /// `left && right` if the left operand's value that decides is `false`, and `left || right` if it is `true`.
    ShortCircuit {
        decides: bool,
        left: Box<Expression>,
        right: Box<Expression>,
    },
    Call(GlobalId, Vec<Expression>),
    Intrinsic(Intrinsic, Vec<Expression>),
    Print(Box<Format>, Vec<Expression>),
}

/// The format of a `debugPrintf`.
#[derive(Default)]
pub struct Format {
    /// For each value, the text before it and its style.
    pub before: Vec<(String, Style)>,
    pub end: String,
}

/// A built-in function that needs memory or other threads, so that it is never constant.
#[derive(Clone, Copy, PartialEq)]
pub enum Intrinsic {
    ArrayLength,
    BufferLength,
    /// `bufferView`, or with a third argument `bufferArrayView`.
    View,
    AtomicLoad,
    AtomicStore,
    Atomic(AtomicOp),
    CompareExchange,
    Barrier(Fence),
    UniformLoad,
    Ballot,
    Elect,
    Subgroup(Subgroup),
    Shuffle(Source),
    Texture(TextureCall),
}

/// A function whose first argument is a texture. The others are as WGSL has them.
#[derive(Clone, Copy, PartialEq)]
pub enum TextureCall {
    Dimensions,
    Layers,
    Levels,
    Load,
    Store,
    SampleLevel,
    SampleGrad,
    SampleCompareLevel,
    SampleBase,
    /// With the channel, which is no longer an argument.
    Gather(u8),
    GatherCompare,
}

/// How a shuffle finds the lane that it reads, from its own lane and its second argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Given,
    Up,
    Down,
    Xor,
    InQuad,
    /// With the mask that takes the place of the argument.
    QuadSwap(u64),
}

pub type Block = Vec<Statement>;

pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

pub enum StatementKind {
    Let(LocalId, Expression),
    /// With its initial value.
    Var(LocalId, Expression),
    Assign(Expression, Expression),
    Evaluate(Expression),
    /// The arms of an `else if` chain, and its last `else`.
    If(Vec<(Expression, Block)>, Block),
    /// The clauses with the bits of their selectors, and the default.
    Switch(Expression, Vec<(Vec<u64>, Block)>, Block),
    Loop(Box<Loop>),
    Break,
    Continue,
    Return(Option<Expression>),
}

pub struct Loop {
    /// The body up to the first statement that holds a `continue`. `continuing` may use what this declares.
    pub always: Block,
    pub skippable: Block,
    pub continuing: Block,
    pub break_if: Option<Expression>,
}

impl Constant {
    pub fn part(&self, index: usize) -> Constant {
        if let Constant::Parts(parts) = self { parts[index].clone() } else { Constant::Zero }
    }

    /// Those of a scalar.
    pub fn bits(&self) -> u64 {
        if let Constant::Scalar(bits) = *self { bits } else { 0 }
    }
}

impl Expression {
    pub fn constant(&self) -> Option<&Constant> {
        if let ExpressionKind::Constant(constant) = &self.kind { Some(constant) } else { None }
    }
}
