//! Fields of records that are moved together, and streaming stores.

use kernweld_compiler::ir::{Binary, Compare};

use super::*;

const THREADS: u32 = 83;

/// Loads some cells of each thread's record, and stores sums of them to others. Row 1 fails the guard of its loads.
fn case(stride: u32, loaded: &[u32], stored: &[u32], in_place: bool) -> Case {
    let mut builder = Builder::new(None);
    let [input, output] = bindings(&mut builder);
    let [x, y] = [0, 1].map(|axis| builder.builtin(Builtin::GlobalId(axis)));
    let [width, cells, one] = [THREADS, stride, 1].map(|number| builder.u32(number));
    let thread = builder.multiply_add(y, width, x);
    let (first, guard) = (builder.binary(Binary::Mul, thread, cells), Some(builder.compare(Compare::Ne, y, one)));
    let (mut sum, mut sums) = (thread, Vec::new());
    for &offset in loaded {
        let index = builder.binary_u32(Binary::Add, first, offset);
        let value = builder.load(Access { guard, ..cell(if in_place { output } else { input }, Type::U32, index) });
        sum = builder.multiply_add(sum, width, value);
        sums.push(sum);
    }
    for (&offset, &sum) in stored.iter().zip(sums.iter().rev().cycle()) {
        let index = builder.binary_u32(Binary::Add, first, offset);
        builder.store(cell(output, Type::U32, index), sum);
    }
    let contents = encode(Type::U32, (0..u64::from(3 * THREADS * stride)).map(|cell| cell * 7919));
    Case { kernel: builder.finish().unwrap(), grid: [THREADS, 3, 1], params: Vec::new(), buffers: vec![contents; 2] }
}

#[test]
fn records_keep_each_field_and_leave_the_others_alone() {
    let whole = [2, 4, 8, 9, 16].map(|stride| {
        let cells: Vec<u32> = (0..stride).collect();
        case(stride, &cells, &cells, stride == 8)
    });
    let parts =
        [case(6, &[5, 0, 2, 3], &[4, 1, 2, 5, 1], true), case(21, &[1, 20, 3, 4, 2, 17], &[19, 9, 10, 11, 12], false)];
    let cases: Vec<Case> = whole.into_iter().chain(parts).collect();
    let expected = run(&Reference, &cases);
    for (device, cpu) in devices() {
        assert_eq!(run(&cpu, &cases).iter().zip(&expected).position(|(a, b)| a != b), None, "{device}");
    }
}

#[test]
fn a_large_output_is_whole_however_its_rows_are_aligned() {
    let mut builder = Builder::new(None);
    let [output] = bindings(&mut builder);
    let ([x, y], width) = ([0, 1].map(|axis| builder.builtin(Builtin::GlobalId(axis))), builder.u32(1028));
    let index = builder.multiply_add(y, width, x);
    builder.store(cell(output, Type::U32, index), index);
    let expected = encode(Type::U32, 0..1028 * 1024);
    let (kernel, buffers) = (builder.finish().unwrap(), vec![vec![0; expected.len()]]);
    let cases = [Case { kernel, grid: [1028, 1024, 1], params: Vec::new(), buffers }];
    for (device, cpu) in devices() {
        assert!(run(&cpu, &cases)[0][0] == expected, "{device}");
    }
}
