//! A kernel that a script has written out term by term.

use kernweld_compiler::emit::c;
use kernweld_compiler::ir::eval::Bits;
use kernweld_compiler::ir::{Binary, Op};

use super::*;
use crate::run::backend::cpu::compiler::effort;

const TERMS: u32 = 4000;
const THREADS: u32 = 100;

/// `y[i] = w[0] * (x[i] + 0) + w[1] * (x[i] + 1) + ...`
fn weighted_sum() -> Case {
    let mut builder = Builder::new(None);
    let [x, w, y] = bindings(&mut builder);
    let id = builder.builtin(Builtin::GlobalId(0));
    let own = builder.load(cell(x, Type::F32, id));
    let mut sum = own;
    for term in 0..TERMS {
        let (index, offset) = (builder.u32(term), builder.constant(Type::F32, (term as f32).raw()));
        let (weight, moved) = (builder.load(cell(w, Type::F32, index)), builder.binary(Binary::Add, own, offset));
        sum = builder.op(Type::F32, Op::Fma(weight, moved, sum));
    }
    builder.store(cell(y, Type::F32, id), sum);
    let floats = |count: u32| encode(Type::F32, (0..count).map(|number| (0.1 * (number % 37) as f32).raw()));
    let buffers = [THREADS, TERMS, THREADS].map(floats).into();
    Case { kernel: builder.finish().unwrap(), grid: [THREADS, 1, 1], params: Vec::new(), buffers }
}

#[test]
fn a_long_kernel_is_hardly_optimized_and_keeps_its_bits() {
    let (cases, isa) = ([weighted_sum()], available_isas().next().unwrap());
    let source = c::source([(Id::new(0), &cases[0].kernel)], isa);
    assert!(effort(&source).starts_with("-Og"), "{} bytes", source.len());
    let expected = run(&Reference, &cases);
    for (device, cpu) in devices().iter().filter(|(_, cpu)| cpu.compiler.isa == isa) {
        assert!(run(cpu, &cases) == expected, "{device}");
    }
}
