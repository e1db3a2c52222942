//! Shaped arrays, and launches over a shape.

use kernweld::ErrorKind::Input;
use kernweld::prelude::*;
use kernweld::{Backend, CompileOptions, Launch, Plan};

use crate::agree::{filled, result};
use crate::{ALL, Outcome, REFERENCE, assert_fails};

crate::cases! {
    each_axis_is_checked_by_itself on ALL,
    edges_follow_their_rules on ALL,
    edges_are_those_of_numpy on REFERENCE,
    launches_have_one_to_four_axes on ALL,
    shapes_count_items on ALL,
    ranges_have_shapes on ALL,
    a_view_has_the_axes_that_remain on ALL,
    wrong_shapes_are_refused_at_their_lines on REFERENCE,
    check_names_coordinates on REFERENCE,
    stencils_get_the_plans_of_their_flat_twins on REFERENCE,
}

fn with_contents<T: Data, const RANK: usize>(graph: &mut Graph, name: &str, array: &Shaped<T, RANK>) -> BufferRef<T> {
    let buffer = graph.state(name, array.shape());
    graph.set_contents(buffer, array.as_slice());
    buffer
}

fn each_axis_is_checked_by_itself(device: &Device) -> Outcome {
    type Plane = Shaped<u32, 2>;
    #[kernel(workgroup_size(4, 4))]
    fn shift(src: &Plane, loaded: &mut Plane, stored: &mut Plane, counted: &mut Plane) {
        let [y, x] = thread::index();
        loaded[[y, x]] = src[[y, x + 1]] + 10 * src[[y - 1, x]] + 100 * u32::from(src.contains([y, x - 1]));
        stored[[thread::y(), thread::x() - 1]] = src[[y, x]];
        atomic::add(&mut counted[[0, x + 2]], 1);
    }
    let mut graph = Graph::new("shift");
    let src = with_contents(&mut graph, "src", &Shaped::from_fn([2, 3], |[y, x]| (3 * y + x + 1) as u32));
    let [loaded, stored, counted] = ["loaded", "stored", "counted"].map(|name| graph.output(name, [2, 3]));
    graph.launch_over(src, shift(src, loaded, stored, counted));
    assert_eq!(result(device, &graph, loaded)?, [2, 103, 100, 15, 126, 130]);
    assert_eq!(result(device, &graph, stored)?, [2, 3, 0, 5, 6, 0]);
    assert_eq!(result(device, &graph, counted)?, [0, 0, 4, 0, 0, 0]);
    Ok(())
}

#[helper]
fn by_each_rule(array: &Shaped<i32, 2>, at: [i32; 2]) -> [i32; 4] {
    [array.clamped(at), array.wrapped(at), array.mirrored(at), array.reflected(at)]
}

/// Both for coordinates that come from a buffer, and for those that the optimizer knows to be near.
fn edges_follow_their_rules(device: &Device) -> Outcome {
    #[kernel]
    fn sample(array: &Shaped<i32, 2>, places: &[i32], far: &mut Shaped<[i32; 4], 2>, near: &mut Shaped<[i32; 4], 2>) {
        let [y, x] = thread::index();
        far[[y, x]] = by_each_rule(array, [places[y as usize], places[x as usize]]);
        near[[y, x]] = by_each_rule(array, [y - 2, x - 8]);
    }
    let places: Vec<i32> = (-12..13).chain([i32::MIN, i32::MIN + 1, i32::MAX - 1, i32::MAX]).collect();
    for shape in [[1, 2], [3, 5], [20, 31], [0, 3], [2, 0]] {
        let (array, size) = (Shaped::from_fn(shape, |[y, x]| 100 * y + x + 1), [places.len(); 2]);
        let mut graph = Graph::new("edges");
        let (items, given) = (with_contents(&mut graph, "array", &array), filled(&mut graph, "places", &places));
        let (far, near) = (graph.output("far", size), graph.output("near", size));
        graph.launch_over(far, sample(items, given, far, near));
        let mut program = device.compile(&graph)?;
        program.run()?;
        let host = |at| if array.is_empty() { [0; 4] } else { by_each_rule(&array, at) };
        let expected = Shaped::from_fn(size, |at| host(at.map(|at| places[at as usize])));
        assert_eq!(program.read(far)?, expected.as_slice(), "{shape:?}");
        assert_eq!(program.read(near)?, Shaped::from_fn(size, |[y, x]| host([y - 2, x - 8])).as_slice(), "{shape:?}");
    }
    Ok(())
}

/// As `numpy.pad([1, 2, 3], 4, mode)` has them.
fn edges_are_those_of_numpy(_: &Device) -> Outcome {
    let array = Shaped::from_fn([1, 3], |[_, x]| x + 1);
    let padded = |rule: usize| Vec::from_iter((-4..7).map(|x| by_each_rule(&array, [0, x])[rule]));
    assert_eq!(padded(0), [1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3]);
    assert_eq!(padded(1), [3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1]);
    assert_eq!(padded(2), [3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1]);
    assert_eq!(padded(3), [1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]);
    Ok(())
}

#[helper]
fn digits<const RANK: usize>(at: [i32; RANK]) -> i32 {
    let mut number = 1;
    for digit in at {
        number = 10 * number + digit;
    }
    number
}

#[kernel]
fn number<const RANK: usize>(dst: &mut Shaped<i32, RANK>) {
    let at = thread::index::<RANK>();
    dst[at] += digits(at) + 100_000 * digits(dst.shape());
}

fn launches_have_one_to_four_axes(device: &Device) -> Outcome {
    fn over<const RANK: usize>(device: &Device, shape: [i32; RANK]) -> Outcome {
        let mut graph = Graph::new("numbers");
        let dst = graph.output("dst", shape);
        graph.launch_over(shape, number::<RANK>(dst));
        let expected = Shaped::from_fn(shape, |at| digits::<RANK>(at) + 100_000 * digits(shape));
        assert_eq!(result(device, &graph, dst)?, expected.as_slice());
        Ok(())
    }
    over(device, [7])?;
    over(device, [3, 5])?;
    over(device, [2, 3, 5])?;
    over(device, [2, 4, 3, 5])?;
    over(device, [2, 0, 3, 5])?;

    // An ordinary grid has its axes the other way round, and may follow a param.
    let mut graph = Graph::new("grid");
    let (dst, columns) = (graph.output("dst", [2, 3]), graph.param("columns", 2));
    graph.launch((columns, 2), number::<2>(dst));
    assert_eq!(result(device, &graph, dst)?, [12_300_100, 12_300_101, 0, 12_300_110, 12_300_111, 0]);
    Ok(())
}

#[kernel]
fn measure<T: Data + Value, const RANK: usize>(array: &Shaped<T, RANK>, shape: &mut [i32; RANK]) {
    *shape = array.shape();
}

fn shape_of<T: Data + Value, const RANK: usize>(device: &Device, graph: &Graph, of: BufferRef<T>) -> Vec<i32> {
    let mut graph = graph.clone();
    let shape = graph.output("shape", RANK);
    graph.launch(1, measure::<T, RANK>(of, shape));
    result(device, &graph, shape).unwrap()
}

fn shapes_count_items(device: &Device) -> Outcome {
    #[derive(Clone, Copy, Debug, PartialEq, Data)]
    #[repr(C)]
    struct Cell {
        flow: Vec2,
        kind: u32,
    }
    #[kernel]
    fn advect(src: &Shaped<Cell, 2>, dst: &mut Shaped<Cell, 2>) {
        let [y, x] = thread::index();
        let cell = &mut dst[[y, x]];
        cell.flow.y = src.wrapped([y, x + 1]).flow.x + src[[y, x + 1]].flow[1];
        cell.kind = src.len() as u32;
    }
    let cell = |x: i32, y: i32, kind| Cell { flow: Vec2::new(x, y).cast(), kind };
    let mut graph = Graph::new("items");
    let src = with_contents(&mut graph, "src", &Shaped::from_fn([2, 2], |[y, x]| cell(2 * y + x, 10, 0)));
    let dst = graph.output("dst", [2, 2]);
    graph.launch_over(dst, advect(src, dst));
    assert_eq!(result(device, &graph, dst)?, [11, 0, 13, 2].map(|y| cell(0, y, 4)));

    let (points, floats) = (graph.temp::<Vec3>([4, 1]), graph.temp::<f32>([5, 6]));
    assert_eq!(shape_of::<_, 2>(device, &graph, points), [4, 1]);
    assert_eq!(shape_of::<f32, 3>(device, &graph, points.cast()), [4, 1, 3]);
    assert_eq!(shape_of::<Vec3, 2>(device, &graph, floats.cast()), [5, 2]);
    assert_eq!(shape_of::<[f32; 6], 1>(device, &graph, floats.cast()), [5]);
    Ok(())
}

fn ranges_have_shapes(device: &Device) -> Outcome {
    #[kernel]
    fn last(window: &Shaped<u32, 1>, found: &mut [u32; 2]) {
        *found = [window.clamped(9), window[2]];
    }
    let mut graph = Graph::new("ranges");
    let (rows, line) = (graph.temp::<f32>([9, 5]), filled(&mut graph, "line", &[1_u32, 2, 3, 4]));
    assert_eq!(shape_of::<_, 2>(device, &graph, rows.slice(10..30)), [4, 5]);
    assert_eq!(shape_of::<_, 1>(device, &graph, rows.slice(1..8)), [7]);

    let (start, found) = (graph.param("start", 0_u32), graph.output("found", 2));
    let window = graph.range(line, start, start + 3);
    graph.launch(1, last(window, found));
    let mut program = device.compile(&graph)?;
    for (first, expected) in [(0, [3, 3]), (2, [4, 0]), (7, [0, 0])] {
        program.set(start, first)?;
        program.run()?;
        assert_eq!(program.read(found)?, expected);
    }
    Ok(())
}

fn a_view_has_the_axes_that_remain(device: &Device) -> Outcome {
    #[kernel]
    fn roll(src: &Shaped<Vec2<i32>, 2>, dst: &mut Shaped<i32, 2>) {
        let [y, x] = thread::index();
        dst[[y, x]] = src.wrapped([y + 1, x]).x + src[[y, x + 1]].y + 1000 * src.shape()[0];
    }
    let stack = Shaped::from_fn([2, 2, 2], |[z, y, x]| Vec2::new(4 * z + 2 * y + x, 100));
    let mut graph = Graph::new("views");
    let (src, dst) = (with_contents(&mut graph, "src", &stack), graph.output("dst", [3, 2, 2]));
    graph.repeat(3, |graph, layer| {
        let (src, dst) = (graph.view(src, layer), graph.view(dst, layer));
        graph.launch_over(dst, roll(src, dst));
    });
    // The last view of `src` is out of range, and so has no rows.
    assert_eq!(result(device, &graph, dst)?, [2102, 2003, 2100, 2001, 2106, 2007, 2104, 2005, 0, 0, 0, 0]);
    Ok(())
}

fn wrong_shapes_are_refused_at_their_lines(_: &Device) -> Outcome {
    let refused = |text: &str, line: u32, add: fn(&mut Graph, BufferRef<i32>)| {
        let mut graph = Graph::new("wrong");
        let plane = graph.output("plane", [2, 3]);
        add(&mut graph, plane);
        let error = assert_fails(graph.validate(), Input, text).to_string();
        assert!(error.contains(&format!("{}:{line}:", file!())), "{error}");
    };
    let rank = "`dst` has the rank 3, but what it is given of `plane` has the shape [2, 3]";
    refused(rank, line!(), |graph, plane| _ = graph.launch(1, number::<3>(plane)));
    let coordinates = "asks for 2 coordinates, but the launch is over the shape [6]";
    refused(coordinates, line!(), |graph, plane| _ = graph.launch_over(6, number::<2>(plane)));
    refused("needs 1 to 4 axes", line!(), |graph, plane| _ = graph.launch_over([1; 5], number::<2>(plane)));
    refused("is negative", line!(), |graph, plane| _ = graph.launch_over([2, -1], number::<2>(plane)));
    refused("at most 2147483647", line!(), |graph, plane| _ = graph.launch_over([1, 1_u32 << 31], number::<2>(plane)));
    refused("overflows 32 bits", line!(), |graph, plane| _ = graph.launch_over([1 << 30; 4], number::<2>(plane)));
    refused("`launch_over` takes", line!() + 2, |graph, _| {
        let block = graph.temp([1; 4]);
        graph.launch(1, number::<4>(block));
    });
    Ok(())
}

fn check_names_coordinates(device: &Device) -> Outcome {
    const LINE: u32 = line!();
    #[kernel]
    fn left(src: &Shaped<f32, 2>, dst: &mut Shaped<f32, 2>) {
        let [y, x] = thread::index();
        dst[[y, x]] = src[[1, x - 1]];
        dst[[y, x]] += src.clamped([y, x - 1]) + if x > 0 && src[[y, x - 1]] > 0.0 { 1.0 } else { 0.0 };
    }
    let mut graph = Graph::new("left");
    let (field, dst) = (graph.state("field", [2, 3]), graph.output("dst", [2, 3]));
    graph.launch_over(dst, left(field, dst));
    let check = device.compile(&graph)?.check()?;
    assert_eq!(Vec::from_iter(check.findings.iter().map(|finding| finding.count)), [2], "{check}");
    for text in ["reads `field` at [1, -1]", "`src` has the shape [2, 3]", &format!("{}:{}:", file!(), LINE + 4)] {
        assert!(check.to_string().contains(text), "{check}");
    }
    Ok(())
}

fn stencils_get_the_plans_of_their_flat_twins(_: &Device) -> Outcome {
    const W: i32 = 2048;
    const H: i32 = 1500;
    let steps = |backend: Backend, step: fn(BufferRef<f32>, BufferRef<f32>) -> Launch| {
        let mut graph = Graph::new("heat");
        let (field, next) = (graph.state("field", [H, W]), graph.named_temp("next", [H, W]));
        graph.repeat(48, |graph, _| {
            graph.launch_over(field, step(field, next)).name("step");
            graph.swap(field, next);
        });
        Plan::new(&graph, &backend.typical(), &CompileOptions::default())
    };
    let mut failures = Vec::new();
    macro_rules! twins {
        (|$src:ident, $y:ident, $x:ident| $($shaped:expr, $flat:expr;)*) => {$({
            #[helper]
            fn shaped_at($src: &Shaped<f32, 2>, $y: i32, $x: i32) -> f32 {
                $shaped
            }
            #[helper]
            fn flat_at($src: &[f32], $y: i32, $x: i32) -> f32 {
                $flat
            }
            #[kernel]
            fn shaped(a: &Shaped<f32, 2>, b: &mut Shaped<f32, 2>) {
                let [y, x] = thread::index();
                let around = shaped_at(a, y - 1, x) + shaped_at(a, y + 1, x) + shaped_at(a, y, x - 1) + shaped_at(a, y, x + 1);
                b[[y, x]] = 0.5 * a[[y, x]] + 0.125 * around;
            }
            #[kernel]
            fn flat(a: &[f32], b: &mut [f32]) {
                let (y, x) = (thread::y() as i32, thread::x() as i32);
                let around = flat_at(a, y - 1, x) + flat_at(a, y + 1, x) + flat_at(a, y, x - 1) + flat_at(a, y, x + 1);
                b[(y * W + x) as usize] = 0.5 * a[(y * W + x) as usize] + 0.125 * around;
            }
            for backend in [Backend::Cpu, Backend::Cuda, Backend::Vulkan] {
                // A plan prints its loops with the passes that they fuse, and its launches with their grids.
                let [shaped, flat] = [steps(backend, shaped)?, steps(backend, flat)?];
                if shaped.to_string() != flat.to_string() || !shaped.to_string().contains("passes each time") {
                    failures.push(format!("{} on {backend}:\n{shaped}\n{flat}", stringify!($shaped)));
                }
            }
        })*};
    }
    twins! { |src, y, x|
        src.clamped([y, x]), src[(y.clamp(0, H - 1) * W + x.clamp(0, W - 1)) as usize];
        src.wrapped([y, x]), src[((y + H) % H * W + (x + W) % W) as usize];
        src.reflected([y, x]), src[(y.abs().min(2 * H - 2 - y) * W + x.abs().min(2 * W - 2 - x)) as usize];
        src.mirrored([y, x]), src[(y.max(-1 - y).min(2 * H - 1 - y) * W + x.max(-1 - x).min(2 * W - 1 - x)) as usize];
        src[[y, x]], if (0..H).contains(&y) && (0..W).contains(&x) { src[(y * W + x) as usize] } else { 0.0 };
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
