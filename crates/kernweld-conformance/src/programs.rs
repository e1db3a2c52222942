//! Whole programs, written as WebGPU programs usually are.

use crate::case::{Case, cases};
use crate::value::{tabulate, whole_floats, words};

cases![prefix_sum, bitonic_sort, tiled_matmul, boids, histogram];

fn prefix_sum() -> Case {
    let values: Vec<u32> = words(5000).into_iter().map(|word| word % 100).collect();
    let sums: Vec<u32> = values.iter().scan(0, |sum, x| Some(std::mem::replace(sum, *sum + x))).collect();
    Case::new(include_str!("programs/prefix_sum.wgsl"))
        .state("items", &values, &sums)
        .temp::<u32>("blockSums", 40)
        .output("total", &[values.iter().sum::<u32>()])
        .nodes(
            r#"{ kernel = "k.wgsl:scanBlocks", groups = [8, 5] },
            { kernel = "k.wgsl:scanBlocks", groups = [1], args = { items = "blockSums", blockSums = "total" } },
            { kernel = "k.wgsl:addBlockSums", groups = [8, 5] }"#,
        )
}

fn bitonic_sort() -> Case {
    let keys: Vec<i32> = words(1024).into_iter().map(|word| word as i32).collect();
    let mut sorted = keys.clone();
    sorted.sort_unstable();
    Case::new(include_str!("programs/bitonic_sort.wgsl")).state("keys", &keys, &sorted).nodes(
        r#"{ repeat = 11, counter = "stage", body = [
            { repeat = "stage", counter = "round", body = [{ kernel = "k.wgsl:exchange", threads = [1024] }] },
        ] }"#,
    )
}

fn tiled_matmul() -> Case {
    let (m, k, n) = (37, 45, 50);
    let (a, b, bias) = (whole_floats(m * k), whole_floats(k * n), whole_floats(n));
    let product = |at: usize| (0..k).map(|i| a[at / n * k + i] * b[i * n + at % n]).sum::<f32>();
    Case::new(include_str!("programs/tiled_matmul.wgsl"))
        .keys(&format!("sizes.M = {m}\nsizes.K = {k}\nparams.N = {n}"))
        .input("a", &a)
        .input("b", &b)
        .input("bias", &bias)
        .temp::<f32>("c", m * n)
        .output("activated", &tabulate(m * n, |at| (product(at) + bias[at % n]).abs()))
        .nodes(r#"{ kernel = "k.wgsl:matmul", groups = [4, 3] }, { kernel = "k.wgsl:activate", threads = ["M * 50"] }"#)
}

fn boids() -> Case {
    // Positions lie on a lattice that no radius touches, so rounding cannot change who is near.
    let flock: Vec<f32> = words(4 * 150).into_iter().map(|word| (word % 64) as f32 / 32.0 - 1.0).collect();
    let birds: Vec<[f64; 4]> = flock.as_chunks::<4>().0.iter().map(|bird| bird.map(f64::from)).collect();
    let moved = birds.iter().enumerate().flat_map(|(index, own)| {
        let within = |radius: f64| {
            let others = birds.iter().enumerate().filter(|(other, _)| *other != index).map(|(_, bird)| bird);
            others.filter(|bird| (bird[0] - own[0]).hypot(bird[1] - own[1]) < radius).collect::<Vec<_>>()
        };
        let (near, crowding) = (within(0.3), within(0.1));
        let [x, y] = [0, 1].map(|axis| {
            let pull: f64 = near.iter().map(|bird| 0.02 * (bird[axis] - own[axis]) + 0.05 * bird[2 + axis]).sum();
            let push: f64 = crowding.iter().map(|bird| own[axis] - bird[axis]).sum();
            own[2 + axis] + pull / near.len().max(1) as f64 + 0.5 * push
        });
        let brake = x.hypot(y).max(0.5) / 0.5;
        [own[0] + 0.04 * x / brake, own[1] + 0.04 * y / brake, x / brake, y / brake]
    });
    Case::new(include_str!("programs/boids.wgsl"))
        .keys("params.deltaT = 0.04")
        .input("before", &flock)
        .close_output("after", moved.collect(), 1e-5)
        .nodes(r#"{ kernel = "k.wgsl:main", threads = [150], args = { params = { sight = 0.3, space = 0.1 } } }"#)
}

fn histogram() -> Case {
    let pixels = words(10_007);
    let mut bins = [0_u32; 256];
    for [r, g, b, _] in pixels.iter().map(|pixel| pixel.to_le_bytes().map(usize::from)) {
        bins[(54 * r + 183 * g + 19 * b) >> 8] += 1;
    }
    let tallest = bins.iter().max().copied().map(f64::from).unwrap();
    Case::new(include_str!("programs/histogram.wgsl"))
        .input::<u8>("pixels", bytemuck::cast_slice(&pixels))
        .output("bins", &bins)
        .temp::<u32>("tallest", 1)
        .close_output("heights", bins.map(|count| f64::from(count) / tallest).into(), 1e-6)
        .nodes(
            r#"{ kernel = "k.wgsl:count", groups = [7] }, { kernel = "k.wgsl:findTallest", threads = [256] },
            { kernel = "k.wgsl:scale", threads = [256] }"#,
        )
}
