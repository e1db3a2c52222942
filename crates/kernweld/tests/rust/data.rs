//! Structs, vectors, generics, and the arguments of kernels.

use kernweld::ErrorKind;
use kernweld::prelude::*;

use crate::agree::{agree, filled, result};
use crate::{ALL, Outcome, REFERENCE, assert_fails};

crate::cases! {
    structs_lie_in_buffers on ALL,
    structs_have_methods on ALL,
    narrow_members_keep_their_values on ALL,
    vectors on ALL,
    tables_and_large_arrays on ALL,
    kernels_are_generic on ALL,
    arguments_of_every_kind on ALL,
    expressions_capture on ALL,
    wgsl_must_agree_on_layout on REFERENCE,
    mistakes_point_at_rust_lines on REFERENCE,
}

#[derive(Clone, Copy, Debug, PartialEq, Data)]
#[repr(C)]
struct Particle {
    position: Vec3,
    id: u32,
    history: [f32; 2],
    color: [u8; 4],
}

#[derive(Clone, Copy, PartialEq, Value)]
enum Mode {
    Still,
    Moving = 7,
}

#[derive(Clone, Copy, Value)]
struct Settings {
    is_on: bool,
    mode: Mode,
    wind: Vec3,
    skipped: usize,
}

fn structs_lie_in_buffers(device: &Device) -> Outcome {
    #[helper]
    fn advance(particle: &mut Particle, settings: Settings) {
        let Particle { position, history, .. } = particle;
        *history = [history[1], position.y];
        match settings.mode {
            Mode::Moving if settings.is_on => particle.position += settings.wind * 0.5,
            Mode::Still | Mode::Moving => return,
        }
        particle.color[particle.id as usize % 4] += settings.mode as u8;
        *particle = Particle { id: particle.id + 10, ..*particle };
    }
    #[kernel]
    fn step(particles: &mut [Particle], settings: Settings) {
        if thread::x() != settings.skipped {
            advance(&mut particles[thread::x()], settings);
        }
    }
    let particle = |id| Particle { position: Vec3::splat(id as f32), id, history: [1.0, 2.0], color: [1, 2, 3, 4] };
    let mut expected: Vec<_> = (0..9).map(particle).collect();
    let settings = Settings { is_on: true, mode: Mode::Moving, wind: Vec3::new(2.0, 4.0, 6.0), skipped: 8 };
    let mut graph = Graph::new("particles");
    let particles = filled(&mut graph, "particles", &expected);
    graph.launch(9, step(particles, settings));
    expected[..8].iter_mut().for_each(|particle| advance(particle, settings));
    assert_eq!(result(device, &graph, particles)?, expected);
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Value)]
struct Complex<T>(T, T);

#[helper]
impl<T: Scalar> Complex<T> {
    const I: Self = Self(T::ZERO, T::ONE);

    fn new(real: T) -> Self {
        Self(real, T::ZERO)
    }

    fn times(self, other: &Self) -> Self {
        Complex(self.0 * other.0 - self.1 * other.1, self.0 * other.1 + self.1 * other.0)
    }

    fn turn(&mut self) {
        *self = Self::times(*self, &Self::I);
    }

    /// It has the name of a built-in method.
    fn abs(&self) -> T {
        self.0.max(self.1)
    }
}

fn structs_have_methods(device: &Device) -> Outcome {
    agree!(device, [-3, 0, 4], |a: i32, b| -> [i32; 4] {
        let mut pair = [Complex::new(a), Complex(b, 1)];
        pair[1].turn();
        let Complex(real, imaginary) = pair[0].times(&pair[1]).times(&pair[1]);
        [real, imaginary, pair[1].abs().abs(), i32::from(pair[0] == Complex(4, 0))]
    })
}

fn narrow_members_keep_their_values(device: &Device) -> Outcome {
    #[derive(Clone, Copy, Default, PartialEq, Value)]
    struct Hit {
        is_near: bool,
        span: [f32; 2],
        tag: (u8, i16),
    }
    const HITS: [Hit; 2] = [
        Hit { is_near: true, span: [1.0, 2.0], tag: (200, -3) },
        Hit { is_near: false, span: [3.0, 4.0], tag: (1, i16::MIN) },
    ];
    agree!(device, [0, 1, 2, 3], |a: u32, b| -> [i32; 4] {
        let (a, b) = (a as usize, b as usize);
        let mut hits = [if a == 3 { Hit::default() } else { HITS[a % 2] }; 3];
        hits[b % 3].tag.0 = hits[0].tag.0.wrapping_add(100);
        hits[a % 3].is_near ^= true;
        let Hit { is_near, span, tag } = hits[1];
        [span[b % 2] as i32, tag.0 as i32 + tag.1 as i32, is_near.into(), (hits[0] == hits[2]).into()]
    })
}

fn vectors(device: &Device) -> Outcome {
    let values = [Vec3::new(1.0, 2.0, 2.0), Vec3::new(-4.0, 0.5, 8.0)];
    let close = |host: [Vec3; 6], kernel| host.iter().zip(kernel).all(|(a, b)| a.distance(b) < 1e-4);
    agree!(
        device,
        values,
        |a: Vec3, b| -> [Vec3; 6] {
            let mut c = 2.0 * a - b / 4.0;
            c.y = -a.dot(b);
            c[a.x.abs() as usize % 3] += 1.0;
            c *= Vec3 { z: 3.0, ..Vec3::ONE } - Vec3 { x: 0.5, ..Default::default() };
            let cell = b.floor().cast::<i32>().clamp(Vec3::ZERO, Vec3::splat(5));
            let [x, y] = Vec2::new(a.length(), a.distance(b)).to_array();
            [c, a.cross(b), -a.normalize(), cell.cast(), Vec3::from([x, y, f32::from(a == b)]), a.min(b).abs()]
        },
        close
    )
}

fn tables_and_large_arrays(device: &Device) -> Outcome {
    const WEIGHTS: [[u32; 3]; 2] = [[1, 2, 1], [4, 8, 16]];
    agree!(device, [0, 1, 5, 140], |a: u32, b| -> [u32; 2] {
        let mut counts = [0; 150];
        for i in 0..=a as usize {
            counts[i * 7 % 150] += WEIGHTS[i % 2][i % 3];
        }
        let copy = counts;
        counts[b as usize] = 99;
        let row = &copy[b as usize..][..3];
        [row[0] + row[2] + row.len() as u32, counts[5]]
    })
}

fn kernels_are_generic(device: &Device) -> Outcome {
    #[kernel(workgroup_size(WIDTH))]
    fn window<T: Scalar, const WIDTH: usize, const MEAN: bool>(x: &[T], y: &mut [T], bias: T) {
        let mut sum = T::ZERO;
        for k in 0..WIDTH {
            sum += x[thread::x() + k];
        }
        y[thread::x()] = bias + if MEAN { sum / WIDTH.cast() } else { sum };
    }
    let mut graph = Graph::new("generic");
    let (floats, integers) = (filled(&mut graph, "f", &[1.0_f32, 2.0, 4.0]), filled(&mut graph, "i", &[1, 2, 4]));
    let (means, sums) = (graph.output("means", 2), graph.output("sums", 4));
    graph.launch(2, window::<f32, 2, true>(floats, means, 0.25));
    graph.launch(2, window::<i32, 2, false>(integers, sums.slice(..2), 10));
    graph.launch(2, window::<i32, 3, false>(integers, sums.slice(2..), 0));
    assert_eq!(result(device, &graph, means)?, [1.75, 3.25]);
    assert_eq!(result(device, &graph, sums)?, [13, 16, 7, 6]);
    Ok(())
}

fn arguments_of_every_kind(device: &Device) -> Outcome {
    #[kernel]
    fn note(
        log: &mut [[u32; 3]],
        total: &mut u32,
        taps: &[u32; 2],
        pass: usize,
        (gain, is_on): (u32, bool),
        from: u32,
    ) {
        log[pass] = [from, taps[1] * gain, u32::from(is_on)];
        *total += from + 1;
    }
    #[kernel]
    fn coordinates(cells: &mut [u32], depth: usize, is_marked: bool) {
        let (x, y, z) = (thread::x(), thread::y(), thread::z());
        cells[(z * thread::count_y() + y) * thread::count_x() + x] +=
            (100 * z + 10 * y + x + depth) as u32 * u32::from(is_marked);
    }
    let mut graph = Graph::new("arguments");
    let (log, total, taps) = (graph.output("log", 2), graph.output("total", 1), filled(&mut graph, "taps", &[3, 4]));
    let (cells, depth, is_marked) =
        (graph.output("cells", 13), graph.param("depth", 1), graph.param("is_marked", false));
    graph.repeat(2, |graph, pass| {
        graph.launch(1, note(log, total, taps, pass, (5, true), total));
    });
    graph.launch((3, 2, depth), coordinates(cells, depth, is_marked));
    let mut program = device.compile(&graph)?;
    program.set(depth, 2)?;
    program.set(is_marked, true)?;
    program.run()?;
    assert_eq!((program.read(log)?, program.read(total)?), (vec![[0, 20, 1], [1, 20, 1]], vec![3]));
    assert_eq!(program.read(cells)?, [2, 3, 4, 12, 13, 14, 102, 103, 104, 112, 113, 114, 0]);
    Ok(())
}

fn expressions_capture(device: &Device) -> Outcome {
    struct Config {
        floor: f32,
    }
    let mut graph = Graph::new("captures");
    let (x, scale) = (filled(&mut graph, "x", &[1.0_f32, 9.0]), filled(&mut graph, "scale", &[2.0_f32]));
    let (y, gain) = (graph.output::<u32>("y", 2), graph.param("gain", 16.0_f32));
    #[allow(non_snake_case)]
    for (config, K) in [(Config { floor: 0.0 }, 0.5), (Config { floor: 2.0 }, 2.0)] {
        graph.map(x, x, expr!(|v| v.max(config.floor) * scale * K));
    }
    graph.map(x, y, expr!(|v| if v > 10.0 { v.sqrt() as u32 } else { (gain.sqrt() + gain * v) as u32 }));
    assert_eq!(result(device, &graph, y)?, [132, 6]);
    Ok(())
}

fn wgsl_must_agree_on_layout(_: &Device) -> Outcome {
    let check = |item: &str| {
        let text = format!(
            "struct Item {{ {item} }} var<storage, read_write> items: array<Item>;
            @compute @workgroup_size(1) fn main() {{ items[0] = items[1]; }}"
        );
        let mut graph = Graph::new("layout");
        graph.state::<Particle>("items", 4);
        graph.launch(1, Wgsl::new("k.wgsl", text).entry("main"));
        graph.validate()
    };
    assert_fails(
        check("position: vec3f, id: u32, history: vec2f"),
        ErrorKind::Input,
        "32 bytes in WGSL, and 28 in the buffer",
    );
    assert_fails(check("a: array<f32, 7>"), ErrorKind::Input, "f32 at byte 12");
    Ok(check("position: array<f32, 3>, id: u32, history: array<f32, 2>, color: u32")?)
}

fn mistakes_point_at_rust_lines(device: &Device) -> Outcome {
    const LINE: u32 = line!();
    #[kernel]
    fn stores(y: &mut [f32], _gain: f32) {
        y[0] = 1.0;
    }
    #[kernel]
    fn chooses(a: &[f32], y: &mut [f32]) {
        y[0] = if a[0] > 0.0 { a } else { &y[1..] }[0];
    }
    #[kernel]
    fn asks() {
        thread::local_x();
    }
    #[helper]
    fn ping() {
        pong();
    }
    #[helper]
    fn pong() {
        ping();
    }
    #[kernel]
    fn circle() {
        ping();
    }
    let refused = |text: &str, line: u32, add: fn(&mut Graph, BufferRef<f32>, BufferRef<f32>)| {
        let mut graph = Graph::new("wrong");
        let (x, y) = (graph.input("x", 4), graph.output("y", 2));
        add(&mut graph, x, y);
        let error = device.compile(&graph).unwrap_err().to_string();
        assert!(error.contains(text) && error.contains(&format!("{}:{line}:", file!())), "{error}");
    };
    refused("which is an input", LINE + 3, |graph, x, _| _ = graph.launch(1, stores(x, 1.0)));
    refused("choose or keep a reference", LINE + 7, |graph, x, y| _ = graph.launch(1, chooses(x, y)));
    refused("write recursion as a loop", LINE + 15, |graph, _, _| _ = graph.launch(1, circle()));
    refused("workgroup_size", LINE + 11, |graph, _, _| _ = graph.launch(1, asks()));
    refused("`_gain` is one value, but `x` has 4", line!(), |graph, x, y| _ = graph.launch(1, stores(y, x)));
    refused("an input has 4 and the output 2", line!(), |graph, x, y| _ = graph.map(x, y, expr!(|v| v)));
    Ok(())
}
