//! The examples, as other authors would have written them.

use std::path::Path;

use kernweld::{Backend, CompileOptions, Graph, OptimizationReport, Plan};

use crate::{assert_says, literal, results};

/// An example's graph file and kernels.
#[derive(Clone)]
struct Example([String; 2]);

const FILES: [&str; 2] = ["graph.toml", "kernels.wgsl"];

impl Example {
    fn load(name: &str) -> Example {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name);
        Example(FILES.map(|file| std::fs::read_to_string(folder.join(file)).unwrap()))
    }

    #[track_caller]
    fn with(self, old: &str, new: &str) -> Example {
        assert!(self.0.iter().any(|text| text.contains(old)), "the example has no `{old}`");
        Example(self.0.map(|text| text.replace(old, new)))
    }

    /// Makes a kernel a function of its `id`, which `body` calls as `@`.
    #[track_caller]
    fn wrapping(self, kernel: &str, workgroup: &str, body: &str) -> Example {
        let head = format!("fn {kernel}(@builtin(global_invocation_id) id: vec3u)");
        let attributes = self.0[1].split(&head).next().unwrap().lines().last().unwrap().to_owned();
        let builtins = "@builtin(global_invocation_id) id: vec3u, @builtin(workgroup_id) group: vec3u,
                        @builtin(local_invocation_index) lane: u32";
        let body = body.replace('@', &format!("one_{kernel}"));
        self.with(
            &format!("{attributes}\n{head}"),
            &format!(
                "@compute @workgroup_size({workgroup}) fn {kernel}({builtins}) {{ {body} }}\nfn one_{kernel}(id: vec3u)"
            ),
        )
    }

    /// With some of its sizes changed.
    fn graph(&self, sizes: &[(&str, u32)]) -> Graph {
        let (folder, [toml, wgsl]) = (tempfile::tempdir().unwrap(), &self.0);
        let resized = |line: &str| {
            let size = sizes.iter().find(|(name, _)| line.starts_with(&format!("{name} = ")));
            size.map_or(format!("{line}\n"), |(name, value)| format!("{name} = {value}\n"))
        };
        for (file, text) in FILES.iter().zip([&toml.lines().map(resized).collect(), wgsl]) {
            std::fs::write(folder.path().join(file), text).unwrap();
        }
        Graph::load(folder.path().join(FILES[0])).unwrap()
    }

    /// Checks the launches on the CPU and on CUDA, whose report it gives, and the results at a smaller size.
    #[track_caller]
    fn takes(&self, launches: [usize; 2], smaller: &[(&str, u32)]) -> OptimizationReport {
        let (graph, small, options) = (self.graph(&[]), self.graph(smaller), CompileOptions::default());
        let [cpu, cuda] =
            [Backend::Cpu, Backend::Cuda].map(|backend| Plan::new(&graph, &backend.typical(), &options).unwrap());
        let found = [&cpu, &cuda].map(|plan| plan.report().final_node_count);
        assert_eq!(found, launches, "{cpu}{:#}\n{cuda}{:#}", cpu.report(), cuda.report());
        assert!(results(&small, &options) == results(&small, &literal()), "the results differ");
        cuda.report().clone()
    }
}

const IMAGE: &[(&str, u32)] = &[("w", 37), ("h", 35)];
const FIELD: &[(&str, u32)] = &[("w", 37), ("h", 35), ("steps", 5)];

#[test]
fn black_scholes_with_a_block_for_each_thread() {
    let kernels = ["total_volatility", "compute_d1", "subtract", "normal_cdf", "discount", "price_call", "price_put"];
    for index in ["8u * id.x + k", "512u * group.x + 64u * k + lane"] {
        let body = format!("for (var k = 0u; k < 8u; k++) {{ @(vec3({index}, 0u, 0u)); }}");
        let example = Example::load("black-scholes").with("threads = [\"n\"]", "groups = [\"(n + 511) / 512\"]");
        kernels
            .iter()
            .fold(example, |example, kernel| example.wrapping(kernel, "64", &body))
            .takes([1, 1], &[("n", 1003)]);
    }
}

#[test]
fn cg_with_four_elements_for_each_thread() {
    let body = "for (var k = 0u; k < 4u; k++) { @(vec3(4u * id.x + k, 0u, 0u)); }";
    let example = Example::load("cg").with("threads = [\"n\"]", "threads = [\"(n + 3) / 4\"]");
    let example =
        ["multiply", "axpy", "xpay"].iter().fold(example, |example, kernel| example.wrapping(kernel, "64", body));
    example.takes([8, 6], FIELD);
}

#[test]
fn cg_with_a_param_length() {
    let example = Example::load("cg")
        .with("n = \"w * h\"", "len = \"w * h\"")
        .with("(n + 4095)", "(len + 4095)")
        .with("shape = [\"n\"]", "shape = [\"len\"]");
    for n in [1295, 1000] {
        example.clone().with("[params]", &format!("[params]\nn = {n}")).takes([8, 7], FIELD);
    }
}

#[test]
fn gray_scott_with_a_counter() {
    let example = Example::load("gray-scott")
        .with("repeat = \"steps\"", "repeat = \"steps\"\ncounter = \"step\"")
        .with("    dt: f32,", "    dt: f32, step: u32,")
        .with("reaction.feed * (1.0", "(reaction.feed + 0.001 * f32(reaction.step)) * (1.0");
    // One launch resets it before the loop. With tiles, the pair of launches that is left over has one to advance it.
    assert_says(&example.takes([2, 5], FIELD), &["two counters take turns"]);
}

#[test]
fn gray_scott_with_a_laplacian_of_the_interior() {
    // One launch zeroes the borders before the loop.
    Example::load("gray-scott")
        .with("laplacian\"\n  threads = [\"w\", \"h\"]", "laplacian\"\n  threads = [\"w - 2\", \"h - 2\"]")
        .wrapping("laplacian", "32, 8", "if (id.x < W - 2u && id.y < H - 2u) { @(id + vec3(1u, 1u, 0u)); }")
        .takes([2, 2], FIELD);
}

const PLANAR: [&str; 4] = ["to_gray", "sobel_x", "sobel_y", "box_sum"];

#[test]
fn harris_in_tiles_that_are_lines_of_threads() {
    let grids = [
        ("\"(w + 15) / 16\", \"(h + 15) / 16\"", "group.xy"),
        ("\"(w + 15) / 16 * ((h + 15) / 16)\"", "vec2(group.x % columns, group.x / columns)"),
    ];
    for (grid, tile) in grids {
        let body =
            format!("let columns = (size.w + 15u) / 16u; @(vec3(16u * {tile} + vec2(lane % 16u, lane / 16u), 0u));");
        let example = Example::load("harris").with("threads = [\"w\", \"h\"]", &format!("groups = [{grid}]"));
        PLANAR.iter().fold(example, |example, kernel| example.wrapping(kernel, "256", &body)).takes([1, 1], IMAGE);
    }
}

#[test]
fn harris_with_zeros_past_the_edges() {
    let test = "if (x < 0 || y < 0 || x >= i32(size.w) || y >= i32(size.h)) { return 0.0; } let cx = x;";
    Example::load("harris")
        .with("let cx = clamp(x, 0, i32(size.w) - 1);", test)
        .with("clamp(y, 0, i32(size.h) - 1)", "y")
        .takes([1, 1], IMAGE);
}

#[test]
fn harris_of_the_interior() {
    let body = "if (all(id.xy > vec2(0u)) && all(id.xy < vec2(size.w, size.h) - 1u)) { @(id); }";
    let example = Example::load("harris");
    PLANAR[1..].iter().fold(example, |example, kernel| example.wrapping(kernel, "16, 16", body)).takes([1, 1], IMAGE);
}

#[test]
fn harris_with_a_param_size() {
    // Neighbours share little where the pitch is a param, so the cost model keeps the products, and on the CPU `gray`.
    Example::load("harris")
        .with("w = 509\nh = 383", "columns = 509\nrows = 383")
        .with("[\"h\", \"w\"", "[\"rows\", \"columns\"")
        .with("[\"w * h\"]", "[\"n\"]")
        .with("[params]", "[params]\nw = 37\nh = 30\nn = 1110")
        .takes([3, 2], &[("columns", 37), ("rows", 35)]);
}
