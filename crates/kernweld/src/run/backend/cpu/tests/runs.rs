//! Each thing that a free kernel's fast body assumes, alone, with its edge and the wrap of its type in every lane.

use kernweld_compiler::ir::{Binary, Compare, Op, Unary};

use super::*;

const WIDTH: u32 = 100;

/// Where the linear value starts, and the bound that it meets.
fn rows() -> Vec<[u32; 2]> {
    let starts = [0, 1 << 31].into_iter().flat_map(|wrap: u32| (0..70).map(move |lane| wrap.wrapping_sub(lane)));
    let edges = (0..70).flat_map(|lane| [[500, 500 + lane], [500, 500 - lane]]);
    starts.flat_map(|start| [0, 77, 1 << 31, !0, !0 >> 1].map(|bound| [start, bound])).chain(edges).collect()
}

/// An operation on the linear value and the bound.
type Form = Box<dyn Fn(&mut Builder, Value, Value) -> Value>;

fn forms() -> Vec<Form> {
    let mut forms: Vec<Form> = Vec::new();
    for op in [Binary::Min, Binary::Max, Binary::Div, Binary::Rem] {
        forms.push(Box::new(move |builder, x, bound| builder.binary(op, x, bound)));
    }
    for (op, flipped) in
        [(Compare::Lt, false), (Compare::Lt, true), (Compare::Le, false), (Compare::Le, true), (Compare::Ne, false)]
    {
        forms.push(Box::new(move |builder, x, bound| {
            let holds = if flipped { builder.compare(op, bound, x) } else { builder.compare(op, x, bound) };
            builder.select(holds, x, bound)
        }));
    }
    forms.push(Box::new(|builder, x, _| builder.unary(Unary::Abs, x)));
    forms.push(Box::new(|builder, x, _| builder.binary_u32(Binary::Shr, x, 7)));
    forms.push(Box::new(|builder, x, _| {
        let ty = builder.type_of(x);
        let mask = builder.constant(ty, 127);
        builder.binary(Binary::And, mask, x)
    }));
    forms
}

/// Each plane of the grid takes a branch of its own, so one form's assumptions do not cut another's runs short.
fn case(ty: Type, stride: i32) -> Case {
    let (mut builder, rows, forms) = (Builder::new(None), rows(), forms());
    let [table, output] = bindings(&mut builder);
    let [x, y, z] = [0, 1, 2].map(|axis| builder.builtin(Builtin::GlobalId(axis)));
    let [start, bound] = [0, 1].map(|column| {
        let [two, column] = [2, column].map(|number| builder.u32(number));
        let index = builder.multiply_add(y, two, column);
        builder.load(cell(table, ty, index))
    });
    let (typed_x, stride) = (builder.op(ty, Op::Convert(x)), builder.constant(ty, stride as u64));
    let linear = builder.multiply_add(typed_x, stride, start);
    let [width, height] = [WIDTH, rows.len() as u32].map(|extent| builder.u32(extent));
    let row = builder.multiply_add(z, height, y);
    let index = builder.multiply_add(row, width, x);
    for (plane, form) in (0..).zip(&forms) {
        let plane = builder.u32(plane);
        let is_chosen = builder.compare(Compare::Eq, z, plane);
        builder.begin_if(is_chosen);
        let result = form(&mut builder, linear, bound);
        // Only a value that an address or a guard depends on is assumed to be linear.
        let guard = Some(builder.compare(Compare::Eq, result, result));
        builder.store(Access { memory: output, ty, index, guard }, result);
        builder.end();
    }
    let grid = [WIDTH, rows.len() as u32, forms.len() as u32];
    let table = encode(Type::U32, rows.into_iter().flatten().map(u64::from));
    let buffers = vec![table, vec![0; 4 * grid.iter().product::<u32>() as usize]];
    Case { kernel: builder.finish().unwrap(), grid, params: Vec::new(), buffers }
}

#[test]
fn runs_end_at_each_edge() {
    let kinds = [(Type::U32, 1), (Type::I32, 1), (Type::I32, -1), (Type::U32, 3)];
    let cases = kinds.map(|(ty, stride)| case(ty, stride));
    let expected = run(&Reference, &cases);
    // The lengths are scalar code, which is the same for every device.
    for (device, cpu) in devices().into_iter().take(1) {
        for ((kind, found), expected) in kinds.iter().zip(run(&cpu, &cases)).zip(&expected) {
            let row = found[1].iter().zip(&expected[1]).position(|(a, b)| a != b).map(|byte| byte / 4 / WIDTH as usize);
            let place = row.map(|row| (row / rows().len(), rows()[row % rows().len()]));
            assert_eq!(place, None, "{device}: {kind:?} differs in this form, with this start and bound");
        }
    }
}
