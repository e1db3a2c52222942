//! `matmul` by each of its ways, and `top_k`. The factors are small whole numbers, so every order of addition is exact.

use half::{bf16, f16};
use kernweld::Scalar;

use crate::case::{Case, cases};
use crate::value::{Value, compare, tabulate, whole_floats, words};

cases![transposed, batches, narrow_floats, vectors, small_tiles, large_tiles, views_that_move, epilogues, greatest_few];

const FLAGS: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

/// A batch of two axes, of `m` by `k` times `k` by `n` matrices.
#[derive(Clone, Copy)]
struct Product {
    batches: [[usize; 2]; 2],
    sides: [usize; 3],
    transposed: [bool; 2],
}

fn single(sides: [usize; 3], transposed: [bool; 2]) -> Product {
    Product { batches: [[1; 2]; 2], sides, transposed }
}

impl Product {
    fn shape(self, which: usize) -> [usize; 4] {
        let ([outer, inner], flag) = (self.batches[which], usize::from(self.transposed[which]));
        [outer, inner, self.sides[which + flag], self.sides[which + 1 - flag]]
    }

    fn factor(self, which: usize) -> Vec<f32> {
        whole_floats(self.shape(which).iter().product::<usize>() + which).split_off(which)
    }

    fn result(self) -> Vec<f32> {
        let ([m, k, n], factors) = (self.sides, [0, 1].map(|which| self.factor(which)));
        let [outer, inner] = [0, 1].map(|axis| self.batches[0][axis].max(self.batches[1][axis]));
        let at = |which: usize, number: usize, row: usize, column: usize| {
            let [own_outer, own_inner, rows, columns] = self.shape(which);
            let matrix = number / inner % own_outer * own_inner + number % own_inner;
            let (row, column) = if self.transposed[which] { (column, row) } else { (row, column) };
            factors[which][(matrix * rows + row) * columns + column]
        };
        tabulate(outer * inner * m * n, |i| {
            (0..k).map(|depth| at(0, i / n / m, i / n % m, depth) * at(1, i / n / m, depth, i % n)).sum()
        })
    }
}

/// A case that is given one product after another.
#[derive(Default)]
struct Products {
    case: Option<Case>,
    nodes: Vec<String>,
}

impl Products {
    fn add<A: Scalar + Value, B: Scalar + Value, C: Scalar + Value>(&mut self, product: Product) -> &mut Self {
        let [a, b, c] = ["a", "b", "c"].map(|role| format!("{role}{}", self.nodes.len()));
        let case = self.case.take().unwrap_or_else(|| Case::new(""));
        let case = matrices::<A>(case, &a, &product.shape(0), &product.factor(0));
        let case = matrices::<B>(case, &b, &product.shape(1), &product.factor(1));
        self.case = Some(equal_in_value::<C>(case, &c, &product.result()));
        let [of_a, of_b] = product.transposed;
        let args = format!("a = '{a}', b = '{b}', output = '{c}', transpose_a = {of_a}, transpose_b = {of_b}");
        self.nodes.push(format!("{{ op = 'matmul', args = {{ {args} }} }}"));
        self
    }

    fn case(&mut self) -> Case {
        self.case.take().unwrap_or_default().nodes(&self.nodes.join(", "))
    }
}

fn cast<T: Scalar>(values: &[f32]) -> Vec<T> {
    values.iter().map(|&value| kernweld::Cast::cast(value)).collect()
}

fn matrices<T: Scalar + Value>(case: Case, name: &str, shape: &[usize], values: &[f32]) -> Case {
    let ty = <T as Value>::NAME;
    case.keys(&format!("buffers.{name} = {{ type = '{ty}', shape = {shape:?}, role = 'input' }}"))
        .write(name, &cast::<T>(values))
}

/// A sum that cancels may be either zero.
fn equal_in_value<T: Scalar + Value>(case: Case, name: &str, values: &[f32]) -> Case {
    let (name, expected) = (name.to_owned(), cast::<T>(values));
    case.buffer::<T>(&name, "output", values.len())
        .check(move |results| compare(&results.get::<T>(&name), &expected, |a, b| a == b, |at| format!("{name}[{at}]")))
}

fn transposed() -> Case {
    let mut products = Products::default();
    for flags in FLAGS {
        products.add::<f32, f32, f32>(single([20, 13, 68], flags));
    }
    products.case()
}

/// cuBLAS takes one axis in a call, and a step of 0 for a factor that is broadcast.
fn batches() -> Case {
    let (mut products, sides) = (Products::default(), [18, 5, 17]);
    let batches = [[[2, 3], [2, 3]], [[1, 1], [1, 3]], [[1, 3], [1, 1]], [[2, 1], [1, 3]]];
    for (batches, transposed) in batches.into_iter().zip(FLAGS) {
        products.add::<f32, f32, f32>(Product { batches, sides, transposed });
    }
    products.add::<f32, f32, f32>(Product { batches: [[1, 40]; 2], sides: [3; 3], transposed: FLAGS[1] }).case()
}

fn narrow_floats() -> Case {
    let batch = |sides, transposed| Product { batches: [[1, 2]; 2], sides, transposed };
    Products::default()
        .add::<f16, f16, f16>(batch([24, 40, 16], FLAGS[1]))
        .add::<f16, f16, f32>(batch([19, 7, 15], FLAGS[2]))
        .add::<bf16, bf16, bf16>(single([9, 67, 11], FLAGS[0]))
        .add::<bf16, bf16, f32>(batch([16, 24, 24], FLAGS[3]))
        .add::<f32, f16, f32>(single([9, 8, 12], FLAGS[0]))
        .case()
}

/// With the matrix along `k` and across it, and with `k` whole and in parts.
fn vectors() -> Case {
    Products::default()
        .add::<f32, f32, f32>(single([1, 100, 36], FLAGS[0]))
        .add::<f32, f32, f32>(single([37, 260, 1], FLAGS[0]))
        .add::<f32, f16, f32>(single([1, 72, 24], FLAGS[0]))
        .add::<f32, bf16, f32>(single([1, 72, 9], FLAGS[1]))
        .add::<f32, f32, f32>(single([1, 20_001, 1], FLAGS[0]))
        .case()
}

/// No library takes integers. The last has `k` in parts on a GPU.
fn small_tiles() -> Case {
    Products::default()
        .add::<i32, i32, i32>(single([66, 19, 7], FLAGS[1]))
        .add::<i32, i32, i32>(single([8, 20, 68], FLAGS[2]))
        .add::<i32, i32, i32>(single([5, 300, 6], FLAGS[0]))
        .case()
}

/// These fill a GPU with tiles of 128 by 128, and cuBLAS takes no factors of two types.
fn large_tiles() -> Case {
    let batch = |sides, transposed| Product { batches: [[1, 128], [1, 1]], sides, transposed };
    Products::default().add::<f32, f16, f32>(batch([68, 9, 68], FLAGS[3])).case()
}

/// A counter's matrices have fixed addresses, and a param's do not.
fn views_that_move() -> Case {
    let product = Product { batches: [[1, 1], [1, 3]], sides: [5, 8, 12], transposed: FLAGS[0] };
    let case = Case::new("")
        .keys("params.layer = 2")
        .keys("buffers.all = { type = 'f32', shape = [3, 5, 12], role = 'output' }")
        .nodes(
            "{ repeat = 3, counter = 't', body = [{ op = 'matmul', args = { b = 'b[t]', output = 'all[t]' } }] },
            { op = 'matmul', args = { b = 'b[layer]', output = 'one' } }",
        );
    let case = matrices::<f32>(case, "a", &[5, 8], &product.factor(0));
    let case = matrices::<f32>(case, "b", &[3, 8, 12], &product.factor(1));
    let all = product.result();
    let agree = |name: &'static str, expected: Vec<f32>| {
        move |results: &crate::case::Results| {
            compare(&results.get::<f32>(name), &expected, |a, b| a == b, |at| format!("{name}[{at}]"))
        }
    };
    equal_in_value::<f32>(case, "one", &all[120..])
        .check(agree("all", all.clone()))
        .run_again()
        .set("layer", 3)
        .check(agree("one", vec![0.0; 60]))
}

fn epilogues() -> Case {
    let [tiled, row] = [single([70, 8, 68], FLAGS[0]), single([1, 40, 68], FLAGS[1])];
    let bias = whole_floats(68);
    let layer = |product: Product| {
        Vec::from_iter(product.result().iter().zip(bias.iter().cycle()).map(|(sum, bias)| (sum + bias).max(0.0)))
    };
    let case = Case::new(
        "var<storage> bias: array<f32>;
        var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x < arrayLength(&y) { y[id.x] = max(y[id.x] + bias[id.x % 68u], 0.0); }
        }",
    )
    .input("bias", &bias)
    .nodes(
        "{ op = 'matmul', args = { output = 'y' } }, { kernel = 'k.wgsl:main', threads = [4760] },
        { op = 'matmul', args = { a = 'x', b = 'w', output = 'z', transpose_b = true } },
        { kernel = 'k.wgsl:main', threads = [68], args = { y = 'z' } }",
    );
    let case = matrices::<f32>(case, "a", &[70, 8], &tiled.factor(0));
    let case = matrices::<f16>(case, "b", &[8, 68], &tiled.factor(1));
    let case = matrices::<f32>(case, "x", &[40], &row.factor(0));
    let case = matrices::<f32>(case, "w", &[68, 40], &row.factor(1));
    equal_in_value::<f32>(equal_in_value::<f32>(case, "y", &layer(tiled)), "z", &layer(row))
}

/// Many elements are equal, and the first of those wins.
fn greatest_few() -> Case {
    let items: Vec<f32> = words(2 * 3001).into_iter().map(|word| (word % 2000) as f32 - 1500.0).collect();
    let (mut values, mut indices) = (Vec::new(), Vec::new());
    for line in items.chunks(3001) {
        let mut order = tabulate(line.len(), |at| at as u32);
        order.sort_by(|&a, &b| line[b as usize].total_cmp(&line[a as usize]));
        values.extend(order[..5].iter().map(|&at| line[at as usize]));
        indices.extend(&order[..5]);
    }
    matrices::<f32>(Case::new(""), "input", &[2, 3001], &items)
        .output("values", &values)
        .output::<u32>("indices", &indices)
        .nodes("{ op = 'top_k' }")
}
