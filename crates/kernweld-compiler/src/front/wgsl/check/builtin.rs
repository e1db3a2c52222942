//! The table of built-in functions.

use super::overload::Class::{Any, Float, Integer, Number, Only, Signed};
use super::overload::Form::{self, *};
use super::overload::{Callee, Signature};
use crate::front::common::scalar::Scalar::{Bool, F32, I32, U32};
use crate::front::wgsl::compute::{Bits, Function, Linear, Math};
use crate::front::wgsl::tree::{Intrinsic, Source};
use crate::ir::{AtomicOp, Binary, Fence, Subgroup, Unary};

type Signatures = &'static [Signature];

const WORD: Form = Fixed(1, U32);
const TRUTH: Form = Fixed(1, Bool);

const FLOAT_1: Signatures = &[Signature(Float, &[T], T)];
const FLOAT_2: Signatures = &[Signature(Float, &[T, T], T)];
const FLOAT_3: Signatures = &[Signature(Float, &[T, T, T], T)];
const NUMBER_1: Signatures = &[Signature(Number, &[T], T)];
const NUMBER_2: Signatures = &[Signature(Number, &[T, T], T)];
const INTEGER_1: Signatures = &[Signature(Integer, &[T], T)];
const ANY_1: Signatures = &[Signature(Any, &[T], T)];
const VOTE: Signatures = &[Signature(Any, &[TRUTH], TRUTH)];
const FROM_LANE: Signatures = &[Signature(Any, &[T, Lane], T)];
const BY_DISTANCE: Signatures = &[Signature(Any, &[T, WORD], T)];
const BARRIER: Signatures = &[Signature(Any, &[], Nothing)];
const PACK_4: Signatures = &[Signature(Any, &[Fixed(4, F32)], WORD)];
const PACK_2: Signatures = &[Signature(Any, &[Fixed(2, F32)], WORD)];
const PACK_I8: Signatures = &[Signature(Any, &[Fixed(4, I32)], WORD)];
const PACK_U8: Signatures = &[Signature(Any, &[Fixed(4, U32)], WORD)];
const UNPACK_4: Signatures = &[Signature(Any, &[WORD], Fixed(4, F32))];
const UNPACK_2: Signatures = &[Signature(Any, &[WORD], Fixed(2, F32))];

const fn math(function: Math) -> Callee {
    Callee::Pure(Function::Math(function))
}

const fn unary(op: Unary) -> Callee {
    math(Math::Unary(op))
}

const fn linear(function: Linear) -> Callee {
    Callee::Pure(Function::Linear(function))
}

const fn bits(function: Bits) -> Callee {
    Callee::Pure(Function::Bits(function))
}

const fn subgroup(op: Subgroup) -> Callee {
    Callee::Intrinsic(Intrinsic::Subgroup(op))
}

const fn shuffle(source: Source) -> Callee {
    Callee::Intrinsic(Intrinsic::Shuffle(source))
}

const fn barrier(fence: Fence) -> Callee {
    Callee::Intrinsic(Intrinsic::Barrier(fence))
}

const BY_VALUE: &[(&str, Callee, Signatures)] = &[
    ("all", math(Math::All), &[Signature(Only(Bool), &[T], S)]),
    ("any", math(Math::Any), &[Signature(Only(Bool), &[T], S)]),
    ("select", math(Math::Select), &[Signature(Any, &[T, T, TRUTH], T), Signature(Any, &[V, V, Bools], V)]),
    ("abs", unary(Unary::Abs), NUMBER_1),
    ("min", math(Math::Binary(Binary::Min)), NUMBER_2),
    ("max", math(Math::Binary(Binary::Max)), NUMBER_2),
    ("clamp", math(Math::Clamp), &[Signature(Number, &[T, T, T], T)]),
    ("sign", math(Math::Sign), &[Signature(Signed, &[T], T)]),
    ("saturate", math(Math::Saturate), FLOAT_1),
    ("floor", unary(Unary::Floor), FLOAT_1),
    ("ceil", unary(Unary::Ceil), FLOAT_1),
    ("round", unary(Unary::Round), FLOAT_1),
    ("trunc", unary(Unary::Trunc), FLOAT_1),
    ("fract", math(Math::Fract), FLOAT_1),
    ("sqrt", unary(Unary::Sqrt), FLOAT_1),
    ("inverseSqrt", unary(Unary::InverseSqrt), FLOAT_1),
    ("exp", unary(Unary::Exp), FLOAT_1),
    ("exp2", unary(Unary::Exp2), FLOAT_1),
    ("log", unary(Unary::Log), FLOAT_1),
    ("log2", unary(Unary::Log2), FLOAT_1),
    ("pow", math(Math::Binary(Binary::Pow)), FLOAT_2),
    ("sin", unary(Unary::Sin), FLOAT_1),
    ("cos", unary(Unary::Cos), FLOAT_1),
    ("tan", unary(Unary::Tan), FLOAT_1),
    ("asin", unary(Unary::Asin), FLOAT_1),
    ("acos", unary(Unary::Acos), FLOAT_1),
    ("atan", unary(Unary::Atan), FLOAT_1),
    ("atan2", math(Math::Binary(Binary::Atan2)), FLOAT_2),
    ("with_gradient", math(Math::Binary(Binary::WithGradient)), FLOAT_2),
    ("stop_gradient", math(Math::StopGradient), FLOAT_1),
    ("sinh", unary(Unary::Sinh), FLOAT_1),
    ("cosh", unary(Unary::Cosh), FLOAT_1),
    ("tanh", unary(Unary::Tanh), FLOAT_1),
    ("asinh", unary(Unary::Asinh), FLOAT_1),
    ("acosh", unary(Unary::Acosh), FLOAT_1),
    ("atanh", unary(Unary::Atanh), FLOAT_1),
    ("radians", math(Math::Radians), FLOAT_1),
    ("degrees", math(Math::Degrees), FLOAT_1),
    ("fma", math(Math::Fma), FLOAT_3),
    ("mix", math(Math::Mix), &[Signature(Float, &[T, T, T], T), Signature(Float, &[V, V, S], V)]),
    ("step", math(Math::Step), FLOAT_2),
    ("smoothstep", math(Math::SmoothStep), FLOAT_3),
    ("quantizeToF16", math(Math::QuantizeToF16), &[Signature(Only(F32), &[T], T)]),
    ("ldexp", math(Math::Ldexp), &[Signature(Float, &[T, Exponent], T)]),
    ("frexp", math(Math::Frexp), &[Signature(Float, &[T], Frexp)]),
    ("modf", math(Math::Modf), &[Signature(Float, &[T], Modf)]),
    ("dot", linear(Linear::Dot), &[Signature(Number, &[V, V], S)]),
    ("length", linear(Linear::Length), &[Signature(Float, &[T], S)]),
    ("distance", linear(Linear::Distance), &[Signature(Float, &[T, T], S)]),
    ("normalize", linear(Linear::Normalize), &[Signature(Float, &[V], V)]),
    ("cross", linear(Linear::Cross), &[Signature(Float, &[Vec3, Vec3], Vec3)]),
    ("faceForward", linear(Linear::FaceForward), &[Signature(Float, &[V, V, V], V)]),
    ("reflect", linear(Linear::Reflect), &[Signature(Float, &[V, V], V)]),
    ("refract", linear(Linear::Refract), &[Signature(Float, &[V, V, S], V)]),
    ("determinant", linear(Linear::Determinant), &[Signature(Float, &[Square], S)]),
    ("transpose", linear(Linear::Transpose), &[Signature(Float, &[Matrix], Transposed)]),
    ("countOneBits", bits(Bits::CountOnes), INTEGER_1),
    ("countLeadingZeros", bits(Bits::CountLeadingZeros), INTEGER_1),
    ("countTrailingZeros", bits(Bits::CountTrailingZeros), INTEGER_1),
    ("reverseBits", bits(Bits::Reverse), INTEGER_1),
    ("firstLeadingBit", bits(Bits::FirstLeadingBit), INTEGER_1),
    ("firstTrailingBit", bits(Bits::FirstTrailingBit), INTEGER_1),
    ("extractBits", bits(Bits::Extract), &[Signature(Integer, &[T, WORD, WORD], T)]),
    ("insertBits", bits(Bits::Insert), &[Signature(Integer, &[T, T, WORD, WORD], T)]),
    ("dot4I8Packed", bits(Bits::Dot4I8Packed), &[Signature(Any, &[WORD, WORD], Fixed(1, I32))]),
    ("dot4U8Packed", bits(Bits::Dot4U8Packed), &[Signature(Any, &[WORD, WORD], WORD)]),
    ("pack4x8snorm", bits(Bits::Pack4x8snorm), PACK_4),
    ("pack4x8unorm", bits(Bits::Pack4x8unorm), PACK_4),
    ("pack2x16snorm", bits(Bits::Pack2x16snorm), PACK_2),
    ("pack2x16unorm", bits(Bits::Pack2x16unorm), PACK_2),
    ("pack2x16float", bits(Bits::Pack2x16float), PACK_2),
    ("pack4xI8", bits(Bits::Pack4xI8), PACK_I8),
    ("pack4xU8", bits(Bits::Pack4xU8), PACK_U8),
    ("pack4xI8Clamp", bits(Bits::Pack4xI8Clamp), PACK_I8),
    ("pack4xU8Clamp", bits(Bits::Pack4xU8Clamp), PACK_U8),
    ("unpack4x8snorm", bits(Bits::Unpack4x8snorm), UNPACK_4),
    ("unpack4x8unorm", bits(Bits::Unpack4x8unorm), UNPACK_4),
    ("unpack2x16snorm", bits(Bits::Unpack2x16snorm), UNPACK_2),
    ("unpack2x16unorm", bits(Bits::Unpack2x16unorm), UNPACK_2),
    ("unpack2x16float", bits(Bits::Unpack2x16float), UNPACK_2),
    ("unpack4xI8", bits(Bits::Unpack4xI8), &[Signature(Any, &[WORD], Fixed(4, I32))]),
    ("unpack4xU8", bits(Bits::Unpack4xU8), &[Signature(Any, &[WORD], Fixed(4, U32))]),
    ("workgroupBarrier", barrier(Fence::Workgroup), BARRIER),
    ("textureBarrier", barrier(Fence::Buffers), BARRIER),
    ("storageBarrier", barrier(Fence::Buffers), BARRIER),
    ("subgroupBarrier", barrier(Fence::Subgroup), BARRIER),
    ("subgroupElect", Callee::Intrinsic(Intrinsic::Elect), &[Signature(Any, &[], TRUTH)]),
    (
        "subgroupBallot",
        Callee::Intrinsic(Intrinsic::Ballot),
        &[Signature(Any, &[TRUTH], Fixed(4, U32)), Signature(Any, &[], Fixed(4, U32))],
    ),
    ("subgroupAll", subgroup(Subgroup::Reduce(Binary::And)), VOTE),
    ("subgroupAny", subgroup(Subgroup::Reduce(Binary::Or)), VOTE),
    ("subgroupAdd", subgroup(Subgroup::Reduce(Binary::Add)), NUMBER_1),
    ("subgroupMul", subgroup(Subgroup::Reduce(Binary::Mul)), NUMBER_1),
    ("subgroupMin", subgroup(Subgroup::Reduce(Binary::Min)), NUMBER_1),
    ("subgroupMax", subgroup(Subgroup::Reduce(Binary::Max)), NUMBER_1),
    ("subgroupAnd", subgroup(Subgroup::Reduce(Binary::And)), INTEGER_1),
    ("subgroupOr", subgroup(Subgroup::Reduce(Binary::Or)), INTEGER_1),
    ("subgroupXor", subgroup(Subgroup::Reduce(Binary::Xor)), INTEGER_1),
    ("subgroupInclusiveAdd", subgroup(Subgroup::InclusiveScan(Binary::Add)), NUMBER_1),
    ("subgroupInclusiveMul", subgroup(Subgroup::InclusiveScan(Binary::Mul)), NUMBER_1),
    ("subgroupExclusiveAdd", subgroup(Subgroup::ExclusiveScan(Binary::Add)), NUMBER_1),
    ("subgroupExclusiveMul", subgroup(Subgroup::ExclusiveScan(Binary::Mul)), NUMBER_1),
    ("subgroupBroadcastFirst", subgroup(Subgroup::First), ANY_1),
    ("subgroupBroadcast", shuffle(Source::Given), FROM_LANE),
    ("subgroupShuffle", shuffle(Source::Given), FROM_LANE),
    ("subgroupShuffleUp", shuffle(Source::Up), BY_DISTANCE),
    ("subgroupShuffleDown", shuffle(Source::Down), BY_DISTANCE),
    ("subgroupShuffleXor", shuffle(Source::Xor), BY_DISTANCE),
    ("quadBroadcast", shuffle(Source::InQuad), FROM_LANE),
    ("quadSwapX", shuffle(Source::QuadSwap(1)), ANY_1),
    ("quadSwapY", shuffle(Source::QuadSwap(2)), ANY_1),
    ("quadSwapDiagonal", shuffle(Source::QuadSwap(3)), ANY_1),
];

/// Those whose first argument is a pointer, which decides their other types.
const BY_POINTER: &[(&str, Intrinsic)] = &[
    ("arrayLength", Intrinsic::ArrayLength),
    ("bufferLength", Intrinsic::BufferLength),
    ("workgroupUniformLoad", Intrinsic::UniformLoad),
    ("atomicLoad", Intrinsic::AtomicLoad),
    ("atomicStore", Intrinsic::AtomicStore),
    ("atomicAdd", Intrinsic::Atomic(AtomicOp::Apply(Binary::Add))),
    ("atomicSub", Intrinsic::Atomic(AtomicOp::Apply(Binary::Sub))),
    ("atomicMin", Intrinsic::Atomic(AtomicOp::Apply(Binary::Min))),
    ("atomicMax", Intrinsic::Atomic(AtomicOp::Apply(Binary::Max))),
    ("atomicAnd", Intrinsic::Atomic(AtomicOp::Apply(Binary::And))),
    ("atomicOr", Intrinsic::Atomic(AtomicOp::Apply(Binary::Or))),
    ("atomicXor", Intrinsic::Atomic(AtomicOp::Apply(Binary::Xor))),
    ("atomicExchange", Intrinsic::Atomic(AtomicOp::Exchange)),
    ("atomicCompareExchangeWeak", Intrinsic::CompareExchange),
];

pub fn by_value(name: &str) -> Option<(Callee, Signatures)> {
    BY_VALUE.iter().find(|each| each.0 == name).map(|&(_, callee, signatures)| (callee, signatures))
}

pub fn by_pointer(name: &str) -> Option<Intrinsic> {
    BY_POINTER.iter().find(|each| each.0 == name).map(|each| each.1)
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    BY_VALUE.iter().map(|each| each.0).chain(BY_POINTER.iter().map(|each| each.0))
}
