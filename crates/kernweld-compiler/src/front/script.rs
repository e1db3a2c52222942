//! Kernels that another language has already taken apart into typed scalars, as the Python package does.
//!
//! A *script* is a flat list of instructions, with mutable variables and early exits. It has no rules of its own for types or
//! for arithmetic, since those are the other language's. This is `y[i] = 2 * x[i]`:
//!
//! ```text
//! 1: Builtin(GlobalId(0))    2: Load(x at 1)    3: Constant(F32, 2.0)    4: Binary(Mul, 3, 2)    5: Store(y at 1, 4)
//! ```

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::common::code::Code;
use super::common::collective::{across_subgroup, barrier, compare_exchange, update};
use super::common::place::{Home, Place};
use super::common::scalar::Scalar;
use super::common::scalar_value::ScalarValue;
use super::common::types::{Kind, Shape, Ty};
use super::rust::{Method, float};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::{BindingKind, Function};
use crate::ir::{self, AtomicOp, Binary, Builtin, Compare, Fence, Label, Op, Style, Unary};

/// The number of an instruction, which stands for its result or for the region that it opens.
type Id = u32;

#[derive(Deserialize)]
pub struct Script {
    name: String,
    place: usize,
    /// Without one, each thread is on its own.
    workgroup: Option<[u32; 3]>,
    /// The buffers and uniforms among them are its bindings, in this order.
    memories: Vec<(Scalar, Memory)>,
    /// Each with its number and its place.
    body: Vec<(Id, usize, Instruction)>,
}

/// Each but a uniform or a variable is a list of so many scalars.
#[derive(Deserialize)]
enum Memory {
    Buffer(String, u32),
    Uniform(String),
    Workgroup(u32),
    Private(u32),
    Variable,
}

/// A memory, the position of an array's first element in it, and for each axis a coordinate, an extent and a stride.
#[derive(Deserialize)]
struct Cell(usize, u32, Vec<(Id, u32, i64)>);

#[derive(Deserialize)]
enum Instruction {
    Constant(Scalar, u64),
    Builtin(Builtin),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    Compare(Compare, Id, Id),
    Select(Id, Id, Id),
    Float(FloatFunction, Vec<Id>),
    Convert(Scalar, Id),
    Bitcast(Scalar, Id),
    /// One of some values of a type, by an index.
    Lookup(Vec<Id>, Id),
    Load(Cell),
    Store(Cell, Id),
    AtomicLoad(Cell),
    Atomic(AtomicOp, Cell, Id),
    CompareExchange(Cell, Id, Id),
    Subgroup(Collective, Id),
    Barrier(Fence),
    /// The text before each value, and the rest.
    Print(Vec<(String, Style, Id)>, String),
    If(Id),
    Else,
    Scope,
    Loop,
    Exit(Id),
    End,
}

/// Those that take more than one operation of the IR.
#[derive(Clone, Copy, Deserialize)]
enum FloatFunction {
    IsNan,
    IsInfinite,
    IsFinite,
    IsNegative,
    CopySign,
    Hypot,
    Cbrt,
    ExpM1,
    Log1p,
    Log10,
    IntegerPower,
}

#[derive(Deserialize)]
enum Collective {
    Ballot(u8),
    Reduce(Binary),
    InclusiveSum,
    ExclusiveSum,
    First,
    Shuffle(Id),
}

struct Importer<'k> {
    code: &'k Code,
    memories: Vec<Place<'k>>,
    values: FxHashMap<Id, ScalarValue<'k>>,
    labels: FxHashMap<Id, Label>,
}

/// `places` has a span for each number that the script gives as a place.
pub fn import(script: &Script, places: &[Span]) -> Result<Function> {
    let span = places[script.place];
    let code = Code::new(span);
    ir::Emit::kernel(&mut *code.builder()).workgroup = Some(script.workgroup.unwrap_or([1; 3]));
    let memories = script.memories.iter().map(|(scalar, memory)| memory.declare(&code, *scalar));
    let memories = memories.collect::<Result<_>>()?;
    let mut importer = Importer { code: &code, memories, values: FxHashMap::default(), labels: FxHashMap::default() };
    for (id, place, instruction) in &script.body {
        code.locate(places[*place]);
        code.spend(1)?;
        if let Some(value) = importer.run(*id, instruction)? {
            importer.values.insert(*id, value);
        }
    }
    drop(importer);
    code.finish(script.name.clone(), span)
}

fn list(scalar: Scalar, len: u32) -> Ty {
    Shape::list(Shape::leaf(Kind::Scalar, scalar), Some(len), scalar.element().size() as u32, true)
}

impl Memory {
    fn declare<'k>(&self, code: &'k Code, scalar: Scalar) -> Result<Place<'k>> {
        Ok(match *self {
            Memory::Buffer(ref name, len) => code.bind(name.clone(), BindingKind::Storage, list(scalar, len))?,
            Memory::Uniform(ref name) => {
                code.bind(name.clone(), BindingKind::Uniform, Shape::leaf(Kind::Scalar, scalar))?
            }
            Memory::Workgroup(len) => Place::new(code, Home::workgroup(code, &list(scalar, len)), list(scalar, len)),
            Memory::Private(len) => Place::private(code, list(scalar, len)),
            Memory::Variable => Place::private(code, Shape::leaf(Kind::Scalar, scalar)),
        })
    }
}

impl FloatFunction {
    fn method(self) -> Method {
        match self {
            FloatFunction::IsNan => Method::is_nan,
            FloatFunction::IsInfinite => Method::is_infinite,
            FloatFunction::IsFinite => Method::is_finite,
            FloatFunction::IsNegative => Method::is_sign_negative,
            FloatFunction::CopySign => Method::copysign,
            FloatFunction::Hypot => Method::hypot,
            FloatFunction::Cbrt => Method::cbrt,
            FloatFunction::ExpM1 => Method::exp_m1,
            FloatFunction::Log1p => Method::ln_1p,
            FloatFunction::Log10 => Method::log10,
            FloatFunction::IntegerPower => Method::powi,
        }
    }
}

impl<'k> Importer<'k> {
    fn run(&mut self, id: Id, instruction: &Instruction) -> Result<Option<ScalarValue<'k>>> {
        let (code, values) = (self.code, &self.values);
        Ok(Some(match instruction {
            &Instruction::Constant(Scalar::Bool, bits) => code.bool(bits != 0),
            &Instruction::Constant(scalar, bits) => ScalarValue::known(code, scalar.unsigned(), bits).bitcast(scalar),
            Instruction::Builtin(builtin) => code.builtin(*builtin),
            Instruction::Unary(op, a) => values[a].unary(*op),
            Instruction::Binary(op, a, b) => values[a].binary(*op, values[b]),
            Instruction::Compare(op, a, b) => values[a].compare(*op, values[b]),
            Instruction::Select(condition, a, b) => values[condition].select(values[a], values[b]),
            Instruction::Float(function, operands) => {
                let operands: Vec<_> = operands.iter().map(|operand| values[operand]).collect();
                return Ok(float::call(function.method(), &operands));
            }
            Instruction::Convert(scalar, a) => values[a].cast(*scalar),
            Instruction::Bitcast(scalar, a) => values[a].bitcast(*scalar),
            Instruction::Lookup(items, index) => {
                let ty = list(values[&items[0]].scalar, items.len() as u32);
                code.index(&items.iter().map(|item| values[item]).collect(), ty, values[index])?.lane()
            }
            Instruction::Load(cell) => self.place(cell)?.load()?.lane(),
            Instruction::Store(cell, value) => return self.place(cell)?.store(&values[value].into()).map(|()| None),
            Instruction::AtomicLoad(cell) => {
                let place = self.place(cell)?;
                let Kind::Scalar(scalar) = place.ty.kind else { unreachable!("a cell is a scalar") };
                code.op(scalar, Op::AtomicLoad(place.access(scalar)))
            }
            Instruction::Atomic(op, cell, value) => update(&self.place(cell)?, *op, values[value]),
            Instruction::CompareExchange(cell, expected, value) => {
                compare_exchange(&self.place(cell)?, values[expected], values[value])
            }
            Instruction::Subgroup(collective, own) => self.subgroup(collective, values[own]),
            other => {
                self.control(id, other);
                return Ok(None);
            }
        }))
    }

    fn control(&mut self, id: Id, instruction: &Instruction) {
        let code = self.code;
        match instruction {
            Instruction::Barrier(fence) => barrier(code, *fence),
            Instruction::Print(pieces, end) => {
                let piece =
                    |(text, style, value): &(String, Style, Id)| (text.clone(), *style, self.values[value].value());
                let pieces = pieces.iter().map(piece).collect();
                ir::print_line(&mut *code.builder(), pieces, end.clone());
            }
            Instruction::If(condition) => code.begin_if(self.values[condition]),
            Instruction::Else => code.builder().begin_else(),
            Instruction::Scope => _ = self.labels.insert(id, code.builder().begin_scope()),
            Instruction::Loop => _ = self.labels.insert(id, code.builder().begin_loop()),
            Instruction::Exit(region) => code.builder().exit(self.labels[region]),
            Instruction::End => code.builder().end(),
            _ => unreachable!("the other instructions have results"),
        }
    }

    fn subgroup(&self, collective: &Collective, own: ScalarValue<'k>) -> ScalarValue<'k> {
        let op = match *collective {
            Collective::Ballot(word) => {
                return self.code.op(Scalar::U32, Op::Subgroup(ir::Subgroup::Ballot { word }, own.value()));
            }
            Collective::Reduce(op) => ir::Subgroup::Reduce(op),
            Collective::InclusiveSum => ir::Subgroup::InclusiveScan(Binary::Add),
            Collective::ExclusiveSum => ir::Subgroup::ExclusiveScan(Binary::Add),
            Collective::First => ir::Subgroup::First,
            Collective::Shuffle(lane) => ir::Subgroup::Shuffle(self.values[&lane].value()),
        };
        across_subgroup(op, own)
    }

    /// Only the coordinates are checked when the kernel runs, so the array itself has to be within its memory.
    fn place(&self, &Cell(memory, first, ref axes): &Cell) -> Result<Place<'k>> {
        let whole = &self.memories[memory];
        if !whole.ty.is_array() {
            return Ok(whole.clone());
        }
        let spans = || axes.iter().map(|&(_, extent, stride)| (i128::from(extent) - 1) * i128::from(stride));
        let [lowest, highest] =
            [i128::min, i128::max].map(|side| i128::from(first) + spans().map(|span| side(span, 0)).sum::<i128>());
        if axes.iter().all(|&(_, extent, _)| extent > 0) && (lowest < 0 || highest >= whole.ty.parts().into()) {
            return Err(Diagnostic::bug(self.code.span(), "an array reaches outside its memory"));
        }
        let axes: Vec<_> = axes.iter().map(|&(at, extent, stride)| (self.values[&at], extent, stride)).collect();
        Ok(whole.strided(first, &axes))
    }
}
