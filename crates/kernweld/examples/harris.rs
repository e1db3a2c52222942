//! The Harris corner response, as `examples/harris` has it in WGSL: ten small steps, which fuse.

use kernweld::prelude::*;

/// The pixel at an offset from this thread's. Past the edge of the image it is the nearest one.
#[helper]
fn near(image: &[f32], [w, h]: [i32; 2], dx: i32, dy: i32) -> f32 {
    let x = (thread::x() as i32 + dx).clamp(0, w - 1);
    let y = (thread::y() as i32 + dy).clamp(0, h - 1);
    image[(y * w + x) as usize]
}

/// The gradient along `(dx, dy)`, smoothed across it.
#[kernel]
fn sobel(src: &[f32], dst: &mut [f32], size: [i32; 2], (dx, dy): (i32, i32)) {
    let mut sides = [0.0; 2];
    for (side, (x, y)) in sides.iter_mut().zip([(dx, dy), (-dx, -dy)]) {
        *side = near(src, size, x - dy, y - dx) + 2.0 * near(src, size, x, y) + near(src, size, x + dy, y + dx);
    }
    dst[thread::y() * size[0] as usize + thread::x()] = (sides[0] - sides[1]) * 0.125;
}

#[kernel]
fn box_sum(src: &[f32], dst: &mut [f32], size: [i32; 2]) {
    let mut sum = 0.0;
    for dy in -1..=1 {
        for dx in -1..=1 {
            sum += near(src, size, dx, dy);
        }
    }
    dst[thread::y() * size[0] as usize + thread::x()] = sum;
}

#[kernel]
fn corner_response(sxx: &[f32], syy: &[f32], sxy: &[f32], dst: &mut [f32], k: f32) {
    let i = thread::x();
    let (det, trace) = (sxx[i] * syy[i] - sxy[i] * sxy[i], sxx[i] + syy[i]);
    dst[i] = det - k * trace * trace;
}

pub fn harris(w: i32, h: i32) -> Graph {
    let mut graph = Graph::new("harris");
    let image = graph.input::<[f32; 3]>("image", [h, w]);
    let response = graph.output::<f32>("response", [h, w]);
    let k = graph.param("k", 0.04);
    let [gray, ix, iy] = ["gray", "ix", "iy"].map(|name| graph.named_temp(name, [h, w]));

    graph.map(image, gray, expr!(|[r, g, b]| 0.299 * r + 0.587 * g + 0.114 * b));
    graph.launch([w, h], sobel(gray, ix, [w, h], (1, 0)));
    graph.launch([w, h], sobel(gray, iy, [w, h], (0, 1)));
    let [sxx, syy, sxy] = [(ix, ix), (iy, iy), (ix, iy)].map(|(a, b)| {
        let (product, sum) = (graph.temp([h, w]), graph.temp([h, w]));
        graph.zip(a, b, product, expr!(|a, b| a * b));
        graph.launch([w, h], box_sum(product, sum, [w, h]));
        sum
    });
    graph.launch(w * h, corner_response(sxx, syy, sxy, response, k));
    graph
}

fn main() -> kernweld::Result<()> {
    let (w, h) = (64, 48);
    let is_lit = |i: i32| (20..40).contains(&(i % w)) && (10..30).contains(&(i / w));
    let square: Vec<_> = (0..w * h).map(|i| [f32::from(is_lit(i)); 3]).collect();

    let mut program = Device::auto()?.compile(&harris(w, h))?;
    program.write("image", &square)?;
    program.run()?;
    for (i, _) in (0..).zip(program.read::<f32>("response")?).filter(|&(_, response)| response > 0.4) {
        println!("a corner at ({}, {})", i % w, i / w);
    }
    Ok(())
}
