//! Every exact operation on every type, with edge values: as vectors, as scalars, and with a constant operand.

use kernweld_compiler::ir::eval::Bits;
use kernweld_compiler::ir::{Binary, Compare, Op, Unary};

use super::*;

const NUMBERS: [Type; 6] = [Type::I32, Type::U32, Type::I64, Type::U64, Type::F32, Type::F64];
const EDGES: usize = 48;
const ROWS: u32 = (EDGES * EDGES + 2000) as u32;

fn edges(ty: Type) -> [u64; EDGES] {
    let power = |exponent| 2_f64.powi(exponent);
    let (least, greatest) = if ty == Type::F32 { (power(-149), f32::MAX.into()) } else { (5e-324, f64::MAX) };
    #[rustfmt::skip]
    let floats = [
        0.0, 0.5, 1.0, 1.5, 2.5, 0.3, least, greatest, f64::INFINITY, f64::NAN, 65504.0, 65520.0, power(-25),
        3.0 * power(-25), power(-14), 1.0 + power(-11), power(23) - 0.5, power(23) + 1.0, power(31), power(31) + 0.5,
        power(32), power(52) + 1.0, power(63), power(64),
    ];
    #[rustfmt::skip]
    let integers: [u64; EDGES / 2] = [
        0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 0x3ff, 0x400, 0x7c00, 0x7c01, 0xffff, 0x100_0001, 0x7fff_ffff, 0x8000_0000,
        0xffff_ffff, 1 << 32, (1 << 60) + (1 << 36) + 1, (1 << 63) - 1, 1 << 63, (1 << 63) + (1 << 39) + 1,
    ];
    std::array::from_fn(|index| {
        let (float, integer) = (floats[index / 2], integers[index / 2]);
        let (float, integer) = if index % 2 == 0 { (float, integer) } else { (-float, integer.wrapping_neg()) };
        match ty {
            Type::F32 => (float as f32).raw(),
            Type::F64 => float.raw(),
            _ => integer & ty.mask(),
        }
    })
}

/// Three columns: each pair of edge values, and then random bits.
fn operands(ty: Type) -> Vec<u8> {
    let (edges, mut random) = (edges(ty), fastrand::Rng::with_seed(1));
    let mut values = Vec::new();
    for column in 0..3 {
        values.extend((0..EDGES * EDGES).map(|row| edges[[row, row / EDGES, row / 7][column] % EDGES]));
        values.extend((EDGES * EDGES..ROWS as usize).map(|_| random.u64(..) & ty.mask()));
    }
    encode(ty, values)
}

/// Each operation that the verifier might allow on these operands, with its result type.
fn candidates(builder: &mut Builder, ty: Type, [a, b, c]: [Value; 3]) -> Vec<(Type, Op)> {
    use {Binary::*, Unary::*};
    let (less, equal) = (builder.compare(Compare::Lt, a, b), builder.compare(Compare::Eq, b, c));
    let count = builder.op(Type::U32, Op::Convert(b));
    let mut ops = vec![(ty, Op::Fma(a, b, c)), (ty, Op::Select(less, b, c)), (Type::Bool, Op::Unary(Not, less))];
    let unary = [Neg, Not, Abs, CountOnes, LeadingZeros, ReverseBits, Floor, Ceil, Round, Trunc, Sqrt];
    ops.extend(unary.map(|op| (ty, Op::Unary(op, a))));
    ops.extend([(Type::U32, Op::Unary(ToHalf, a)), (Type::F32, Op::Unary(FromHalf, a))]);
    ops.extend([(Type::U32, Op::Unary(ToBfloat, a)), (Type::F32, Op::Unary(FromBfloat, a))]);
    ops.extend([Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor].map(|op| (ty, Op::Binary(op, a, b))));
    ops.extend([Shl, Shr].map(|op| (ty, Op::Binary(op, a, count))));
    ops.extend([Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le].map(|op| (Type::Bool, Op::Compare(op, a, b))));
    ops.extend(NUMBERS.into_iter().flat_map(|to| [(to, Op::Convert(a)), (to, Op::Bitcast(a))]));
    if ty == Type::U32 {
        ops.extend([And, Or, Xor].map(|op| (Type::Bool, Op::Binary(op, less, equal))));
        ops.extend([Compare::Eq, Compare::Ne].map(|op| (Type::Bool, Op::Compare(op, less, equal))));
        ops.push((Type::Bool, Op::Select(less, equal, less)));
    }
    for index in [0, 3, 7, 8, 35] {
        let constant = builder.constant(ty, edges(ty)[index]);
        ops.extend([Div, Rem].map(|op| (ty, Op::Binary(op, a, constant))));
        ops.push((ty, Op::Binary(Sub, constant, a)));
    }
    ops
}

fn is_allowed(types: &Arena<Value, Type>, ty: Type, op: Op) -> bool {
    let mut kernel = Kernel::new(None);
    kernel.rebuild(|cursor, _| {
        types.items().iter().for_each(|&ty| _ = cursor.constant(ty, 0));
        cursor.op(ty, op);
    });
    ir::verify(&kernel).is_ok()
}

/// Along x the operands are vectors, and along y they are scalars. Each operation has its own output buffer.
fn case(ty: Type, axis: u8) -> (Case, Vec<(Type, Op)>) {
    // A free kernel would have the same arithmetic twice.
    let mut builder = Builder::new(Some([if axis == 0 { 16 } else { 1 }, 1, 1]));
    let [input] = bindings(&mut builder);
    let row = builder.builtin(Builtin::GlobalId(axis));
    let values = [0, 1, 2].map(|column| {
        let index = builder.binary_u32(Binary::Add, row, column * ROWS);
        builder.load(cell(input, ty, index))
    });
    let mut ops = candidates(&mut builder, ty, values);
    ops.retain(|&(ty, op)| is_allowed(&builder.kernel().types, ty, op));
    let mut buffers = vec![operands(ty)];
    for (ty, op) in &mut ops {
        let mut result = builder.op(*ty, *op);
        if *ty == Type::Bool {
            let (one, zero) = (builder.u32(1), builder.u32(0));
            (result, *ty) = (builder.select(result, one, zero), Type::U32);
        }
        let output = builder.kernel().memories.push(Memory::Binding(buffers.len() as u32));
        builder.store(cell(output, *ty, row), result);
        buffers.push(vec![0; ROWS as usize * ty.size() as usize]);
    }
    let (kernel, grid) = (builder.finish().unwrap(), if axis == 0 { [ROWS / 16, 1, 1] } else { [1, ROWS, 1] });
    (Case { kernel, grid, params: Vec::new(), buffers }, ops)
}

pub(super) fn is_nan(ty: Type, bits: u64) -> bool {
    ty == Type::F32 && f32::from_raw(bits).is_nan() || ty == Type::F64 && f64::from_raw(bits).is_nan()
}

#[test]
fn exact_operations_give_the_interpreters_bits() {
    let (cases, ops): (Vec<_>, Vec<_>) = NUMBERS.into_iter().flat_map(|ty| [case(ty, 0), case(ty, 1)]).unzip();
    let expected = run(&Reference, &cases);
    for (device, cpu) in devices() {
        for (number, found) in run(&cpu, &cases).iter().enumerate() {
            for (output, &(ty, op)) in (1..).zip(&ops[number]) {
                let pairs = decode(ty, &expected[number][output]).into_iter().zip(decode(ty, &found[output]));
                for (row, (expected, found)) in pairs.enumerate() {
                    assert!(
                        expected == found || is_nan(ty, expected) && is_nan(ty, found),
                        "{device}: {op:?} from {} to {ty} in case {number}, row {row}: {found:#x}, not {expected:#x}",
                        NUMBERS[number / 2],
                    );
                }
            }
        }
    }
}
