//! Every float operation on the result of every other, on special values. A C compiler that sees both may fold them
//! into something else, and the result would then differ from that of two launches.
//!
//! Each pair is tried with each compiler, type and shape, on one of the instruction sets. With `KERNWELD_LARGE` set, it
//! is tried on all of them, and with more constants.

use kernweld_compiler::ir::eval::Bits;
use kernweld_compiler::ir::{Binary, Compare, Op, Unary};

use super::operations::is_nan;
use super::*;

const SPECIALS: usize = 10;
/// Each triple of special values, in whole workgroups.
const ROWS: u32 = SPECIALS.pow(3).next_multiple_of(16) as u32;
/// More would make the source so long that it is optimized less.
const PAIRS_IN_A_LAUNCH: usize = 130;

fn bits(ty: Type, number: f64) -> u64 {
    if ty == Type::F32 { (number as f32).raw() } else { number.raw() }
}

fn specials(ty: Type) -> [u64; SPECIALS] {
    let [zero, one, infinity] = [0.0, 1.0, f64::INFINITY].map(|number| bits(ty, number));
    let sign = bits(ty, -0.0);
    [zero, sign, one, sign | one, infinity, sign | infinity, 1, sign | 1, bits(ty, 0.3), bits(ty, f64::NAN)]
}

#[derive(Clone, Copy, Debug)]
enum Operand {
    /// What the operation is applied to.
    Subject,
    Loaded,
    Constant(f64),
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Unary(Unary),
    /// Converts to this type and back.
    Through(Type),
    Binary(Binary, [Operand; 2]),
    Fma([Operand; 3]),
    /// `if a < b { a } else { b }`
    Lesser([Operand; 2]),
}

fn forms(is_large: bool) -> Vec<Form> {
    use {Binary::*, Operand::*, Unary::*};
    let mut forms = Vec::from([Neg, Abs, Floor, Ceil, Round, Trunc, Sqrt].map(Form::Unary));
    forms.extend([Type::I32, Type::F32].map(Form::Through));
    forms.extend([Add, Sub, Mul, Div, Rem, Min, Max].map(|op| Form::Binary(op, [Subject, Loaded])));
    forms.extend([Sub, Div].map(|op| Form::Binary(op, [Loaded, Subject])));
    forms.extend(
        [[Subject, Loaded, Loaded], [Loaded, Loaded, Subject], [Subject, Loaded, Constant(0.0)]].map(Form::Fma),
    );
    forms.push(Form::Lesser([Subject, Constant(0.0)]));
    let with = |(op, number)| Form::Binary(op, [Constant(number), Subject]);
    forms.extend([(Add, 0.0), (Sub, 0.0), (Mul, -1.0), (Mul, 0.0), (Max, 0.0)].map(with));
    if is_large {
        for number in [0.0, -0.0, -1.0, 2.0, f64::INFINITY] {
            forms.extend([Sub, Div, Min].map(|op| Form::Binary(op, [Subject, Constant(number)])));
            forms.extend([Form::Fma([Subject, Constant(number), Loaded]), with((Sub, number))]);
        }
        forms.extend([Add, Sub, Mul, Div].map(|op| Form::Binary(op, [Subject, Subject])));
        forms.extend([Type::U32, Type::I64].map(Form::Through));
    }
    forms
}

/// `load` gives the next operand that is not known.
fn apply(builder: &mut Builder, form: Form, subject: Value, load: &mut impl FnMut(&mut Builder) -> Value) -> Value {
    let ty = builder.type_of(subject);
    let mut value = |operand| match operand {
        Operand::Subject => subject,
        Operand::Loaded => load(builder),
        Operand::Constant(number) => builder.constant(ty, bits(ty, number)),
    };
    let op = match form {
        Form::Unary(op) => Op::Unary(op, subject),
        Form::Through(other) => Op::Convert(builder.op(other, Op::Convert(subject))),
        Form::Binary(op, [a, b]) => Op::Binary(op, value(a), value(b)),
        Form::Fma([a, b, c]) => Op::Fma(value(a), value(b), value(c)),
        Form::Lesser(operands) => {
            let [a, b] = operands.map(value);
            Op::Select(builder.compare(Compare::Lt, a, b), a, b)
        }
    };
    builder.op(ty, op)
}

/// Along x the operands are vectors, and along y they are scalars. Each pair loads its own after the store of the one
/// before, since some folds apply only to a value that has one use.
fn case(ty: Type, axis: u8, pairs: &[[Form; 2]]) -> Case {
    let mut builder = Builder::new(Some([if axis == 0 { 16 } else { 1 }, 1, 1]));
    let [data] = bindings(&mut builder);
    let row = builder.builtin(Builtin::GlobalId(axis));
    let at = |builder: &mut Builder, column: u32| cell(data, ty, builder.binary_u32(Binary::Add, row, column * ROWS));
    let columns = [0, 1, 2].map(|column| at(&mut builder, column));
    for (column, [inner, outer]) in (3..).zip(pairs) {
        let mut next = columns.into_iter().cycle();
        let mut load = |builder: &mut Builder| builder.load(next.next().unwrap());
        let first = load(&mut builder);
        let between = apply(&mut builder, *inner, first, &mut load);
        let (result, to) = (apply(&mut builder, *outer, between, &mut load), at(&mut builder, column));
        builder.store(to, result);
    }
    let column = |place| (0..ROWS as usize).map(move |row| specials(ty)[row / SPECIALS.pow(place) % SPECIALS]);
    let cells = (0..3).flat_map(column).chain(std::iter::repeat_n(0, pairs.len() * ROWS as usize));
    let grid = if axis == 0 { [ROWS / 16, 1, 1] } else { [1, ROWS, 1] };
    Case { kernel: builder.finish().unwrap(), grid, params: Vec::new(), buffers: vec![encode(ty, cells)] }
}

#[test]
fn no_pair_of_operations_is_refolded() {
    let is_large = setting("KERNWELD_LARGE").is_some();
    let forms = forms(is_large);
    let pairs: Vec<[Form; 2]> =
        forms.iter().flat_map(|&inner| forms.iter().map(move |&outer| [inner, outer])).collect();
    let (devices, mut faults) = (devices(), Vec::new());
    let isas: Vec<_> = available_isas().collect();
    for (turn, (ty, axis)) in [(Type::F32, 0), (Type::F32, 1), (Type::F64, 0), (Type::F64, 1)].into_iter().enumerate() {
        for (number, pairs) in pairs.chunks(PAIRS_IN_A_LAUNCH).enumerate() {
            let cases = [case(ty, axis, pairs)];
            let expected = decode(ty, &run(&Reference, &cases)[0][0]);
            let isa = isas[(turn + number) % isas.len()];
            for (device, cpu) in devices.iter().filter(|(_, cpu)| is_large || cpu.compiler.isa == isa) {
                let found = decode(ty, &run(cpu, &cases)[0][0]);
                let results = expected.chunks(ROWS as usize).zip(found.chunks(ROWS as usize)).skip(3);
                for (pair, (expected, found)) in pairs.iter().zip(results) {
                    let differ = |(a, b): &(&u64, &u64)| a != b && !(is_nan(ty, **a) && is_nan(ty, **b));
                    faults.extend(expected.iter().zip(found).find(differ).map(|(expected, found)| {
                        format!("{device}, {ty} along axis {axis}: {pair:?} gives {found:#x}, not {expected:#x}")
                    }));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
