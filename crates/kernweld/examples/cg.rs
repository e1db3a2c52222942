//! Conjugate gradients, as `examples/cg` has them in WGSL. The whole solve is one graph, and stops on the device.

use kernweld::prelude::*;

/// 4.1 on the diagonal, -1 for each neighbour, and zero outside the grid.
#[kernel]
fn apply_operator(src: &[f32], dst: &mut [f32], w: usize, h: usize) {
    let (x, y) = (thread::x(), thread::y());
    let i = y * w + x;
    let mut value = 4.1 * src[i];
    for (is_inside, neighbour) in [(x > 0, i - 1), (x + 1 < w, i + 1), (y > 0, i - w), (y + 1 < h, i + w)] {
        if is_inside {
            value -= src[neighbour];
        }
    }
    dst[i] = value;
}

fn dot(graph: &mut Graph, a: BufferRef<f32>, b: BufferRef<f32>) -> BufferRef<f32> {
    let (products, total) = (graph.temp(a.len()), graph.temp(1));
    graph.zip(a, b, products, expr!(|a, b| a * b));
    graph.sum(products, total);
    total
}

fn ratio(graph: &mut Graph, above: BufferRef<f32>, below: BufferRef<f32>) -> BufferRef<f32> {
    let quotient = graph.temp(1);
    graph.zip(above, below, quotient, expr!(|above, below| if below > 0.0 { above / below } else { 0.0 }));
    quotient
}

/// It stops once `|r| < tolerance * |b|`, which never holds for a tolerance of 0.
pub fn cg(w: usize, h: usize, steps: u32) -> Graph {
    let mut graph = Graph::new("cg");
    let (b, x) = (graph.input::<f32>("b", [h, w]), graph.output::<f32>("x", [h, w]));
    let tolerance = graph.param("tolerance", 0.0_f32);
    let [r, p, ap] = ["r", "p", "ap"].map(|name| graph.named_temp::<f32>(name, [h, w]));
    let (rr, done) = (graph.temp(1), graph.temp(1));

    // x starts at zero, so r = p = b.
    graph.copy(b, r);
    graph.copy(b, p);
    let bb = dot(&mut graph, b, b);
    graph.copy(bb, rr);
    graph.repeat_until(steps, done, |graph, _| {
        graph.launch([w, h], apply_operator(p, ap, w, h));
        let pap = dot(graph, p, ap);
        let alpha = ratio(graph, rr, pap);
        graph.zip(x, p, x, expr!(|x, p| x + alpha * p));
        graph.zip(r, ap, r, expr!(|r, ap| r - alpha * ap));
        let rr_next = dot(graph, r, r);
        let beta = ratio(graph, rr_next, rr);
        graph.zip(r, p, p, expr!(|r, p| r + beta * p));
        graph.copy(rr_next, rr);
        graph.zip(rr, bb, done, expr!(|rr, bb| u32::from(rr.sqrt() < tolerance * bb.sqrt())));
    });
    graph
}

fn main() -> kernweld::Result<()> {
    let (w, h) = (256, 256);
    let mut program = Device::auto()?.compile(&cg(w, h, 200))?;
    program.write("b", &vec![1.0_f32; w * h])?;
    program.set("tolerance", 1e-5)?;
    program.run()?;
    // Far from the edges, each row of the operator sums to 0.1.
    println!("x is {:.3} in the middle", program.read::<f32>("x")?[h / 2 * w + w / 2]);
    Ok(())
}
