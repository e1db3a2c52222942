use kernweld::Backend;
use kernweld_compiler::compile::Pass;

use crate::{Case, ELEMENTWISE, Spelling, assert_says, results_on};

/// The ways that kernels read `src` at `(x + dx, y + dy)`, all signed.
const EDGES: [&str; 6] = [
    "return src[clamp(y + dy, 0, i32(h) - 1) * i32(w) + clamp(x + dx, 0, i32(w) - 1)];",
    "let p = clamp(vec2(x, y) + vec2(dx, dy), vec2(0), vec2i(vec2(w, h)) - 1); return src[u32(p.y) * w + u32(p.x)];",
    "return src[(u32(y + dy) + h) % h * w + (u32(x + dx) + w) % w];",
    "if (x + dx < 0 || x + dx >= i32(w) || y + dy < 0 || y + dy >= i32(h)) { return 0.0; } return src[(y + dy) * i32(w) + x + dx];",
    "var u = x + dx; var v = y + dy; if (u < 0) { u = -u; } else if (u >= i32(w)) { u = 2 * i32(w) - 2 - u; }
     if (v < 0) { v += i32(h); } if (v >= i32(h)) { v -= i32(h); } return src[v * i32(w) + u];",
    "let u = u32(x) + u32(dx); let v = u32(y) + u32(dy); return select(0.0, src[v * w + u], u < w && v < h);",
];

const CROSS: &str = "let x = i32(u32(i) % w); let y = i32(u32(i) / w); dst[i] = at(x, y, -1, 0) + at(x, y, 1, 0) - at(x, y, 0, -1) * at(x, y, 0, 1);";

pub fn with_edges(case: Case, edge: usize) -> Case {
    case.declare(&format!("fn at(x: i32, y: i32, dx: i32, dy: i32) -> f32 {{ {} }}", EDGES[edge]))
}

pub fn cross(case: Case, from: &str, to: &str) -> Case {
    case.spelled(ELEMENTWISE[8], CROSS, &format!("src = '{from}', dst = '{to}'"))
}

#[test]
fn stencils_of_stencils_fuse_with_any_edge_rule_on_any_grid() {
    for edge in 0..EDGES.len() {
        for grid in [0, 7, 9] {
            with_edges(Case::new().temps("a b").without(&[Pass::CostModel]), edge)
                .map("src[i] * 1.5", "src = 'input', dst = 'a'")
                .spelled(ELEMENTWISE[grid], CROSS, "src = 'a', dst = 'b'")
                .spelled(ELEMENTWISE[8], CROSS, "src = 'b', dst = 'output'")
                .takes_no_temporary(1);
        }
    }
}

#[test]
fn a_large_grid_gets_an_interior_and_keeps_its_results() {
    for edge in 0..EDGES.len() {
        let case = cross(with_edges(Case::sized(203, 110).temps("a"), edge), "input", "a");
        cross(case, "a", "output").takes_no_temporary(1);
    }
}

#[test]
fn a_producer_fuses_in_every_spelling() {
    for spelling in ELEMENTWISE {
        let case = Case::new().temps("t").spelled(spelling, "dst[i] = src[i] * 1.5;", "src = 'input', dst = 't'");
        case.map("src[i + 1u] - src[i - 1u]", "src = 't', dst = 'output'").takes_no_temporary(1);
    }
}

#[test]
fn a_border_that_is_never_written_reads_as_zero() {
    let interior = "if (id.x == 0u || id.y == 0u || id.x >= w - 1u || id.y >= h - 1u) { return; }
                    let i = id.y * w + id.x; dst[i] = src[i - 1u] + src[i + w];";
    let [first, second] = ["src = 'input', dst = 't'", "src = 't', dst = 'output'"];
    let spelling = Spelling("8, 8", "threads = ['w', 'h']", interior);
    Case::new().temps("t").launch(spelling, first).launch(spelling, second).takes_no_temporary(1);
}

#[test]
fn gathers_channels_and_several_readers_fuse() {
    let produce = |case: Case| case.temps("t").map("src[i] * 1.5", "src = 'input', dst = 't'");
    let gather = produce(Case::new().buffer("count", "u32", "len", "input"))
        .map("src[2u * count[i]]", "src = 't', dst = 'output'");
    gather.takes_no_temporary(1);

    let channels = Case::new().buffer("pairs", "f32", "2 * len", "temp");
    let channels = channels.spelled(
        ELEMENTWISE[0],
        "dst[2u * i] = src[i]; dst[2u * i + 1u] = -src[i];",
        "src = 'input', dst = 'pairs'",
    );
    channels.map("src[2u * i + 3u] * src[i]", "src = 'pairs', dst = 'output'").takes_no_temporary(1);

    let two =
        produce(Case::new().buffer("second", "f32", "len", "output")).map("src[i + 1u]", "src = 't', dst = 'output'");
    two.map("src[n - 1u - i]", "src = 't', dst = 'second'").only(Pass::Reader).takes_no_temporary(2);
}

#[test]
fn it_works_with_a_param_length_and_in_a_loop() {
    let pair = |case: Case| {
        case.map("src[i] * 1.5", "src = 'input', dst = 't'")
            .map("dst[i] + src[i + 1u] - src[i - 1u]", "src = 't', dst = 'output'")
    };
    pair(Case::new().temps("t").with_param_length()).takes_no_temporary(1);
    Case::new().temps("t").without(&[Pass::Invariants, Pass::Tile]).repeat("repeat = 3", pair).takes_no_temporary(2);
}

#[test]
fn a_scratch_buffer_that_is_reused_does_not_stop_it() {
    let case = cross(with_edges(Case::new().temps("a b"), 0), "input", "a");
    case.map("src[i + 1u]", "src = 'a', dst = 'b'")
        .map("src[i + 2u]", "src = 'b', dst = 'a'")
        .map("src[i + 3u]", "src = 'a', dst = 'output'")
        .takes_no_temporary(1);
}

#[test]
fn a_producer_whose_input_changes_first_is_refused() {
    let case =
        Case::new().temps("t").buffer("field", "f32", "len", "state").map("src[i] * 1.5", "src = 'field', dst = 't'");
    case.clone().map("src[i + 1u]", "src = 't', dst = 'field'").takes(2);
    case.map("src[i] + 1.0", "src = 'field', dst = 'field'")
        .map("src[i + 1u]", "src = 't', dst = 'output'")
        .only(Pass::Reader)
        .takes(3);
}

#[test]
fn a_scatter_is_no_function_of_the_index() {
    let case = Case::new().temps("t").spelled(ELEMENTWISE[0], "dst[i * 3u % n] = src[i];", "src = 'input', dst = 't'");
    case.map("src[i + 1u]", "src = 't', dst = 'output'").only(Pass::Reader).takes(3);
}

#[test]
fn the_cost_model_refuses_to_compute_a_dear_value_many_times() {
    let case = Case::sized(1024, 1024)
        .temps("t")
        .map("pow(sin(src[i]), cos(src[i])) + atan2(exp(src[i]), tanh(src[i]))", "src = 'input', dst = 't'")
        .spelled(
            ELEMENTWISE[0],
            "var sum = 0.0; for (var k = 0u; k < 50u; k++) { sum += src[i * k % n]; } dst[i] = sum;",
            "src = 't', dst = 'output'",
        );
    for backend in [Backend::Cpu, Backend::Cuda] {
        assert_eq!(case.report(backend).final_node_count, 2);
        assert_says(&case.report(backend), &["did not compute k0 inside k1", "cost model"]);
        assert_says(&case.report(backend), &["kept k1 apart from k0", "by the cost model computing it again"]);
        assert_eq!(case.clone().without(&[Pass::CostModel]).report(backend).final_node_count, 1);
    }
}

#[test]
fn the_cpu_does_not_take_records_apart_many_times() {
    let blurred = |stride: u32| {
        let fields = format!("src[{stride}u * i] + src[{stride}u * i + 1u] + src[{stride}u * i + 2u]");
        let case =
            Case::sized(1024, 1024).temps("a b").buffer("records", "f32", &format!("{stride} * len + 2"), "input");
        cross(cross(with_edges(case, 0).map(&fields, "src = 'records', dst = 'a'"), "a", "b"), "b", "output")
    };
    assert_eq!(blurred(1).report(Backend::Cpu).final_node_count, 1);
    assert_says(&blurred(8).report(Backend::Cpu), &["did not compute k0 inside", "cost model"]);
}

/// Loads at fixed distances share an address on the CPU, and those of one record share their vectors.
#[test]
fn neighbours_and_fields_keep_their_bits_on_the_cpu() {
    let offsets: [&[u32]; 6] = [&[0], &[1, 0], &[2, 0], &[0, 1, 2, 3], &[3, 1, 6, 7], &[210, 0, 5, 1, 211]];
    for base in [Case::new(), Case::new().with_param_length()] {
        let mut case = base.buffer("records", "f32", "4 * len + 3", "input");
        for (stride, (number, offsets)) in
            (1..=4).flat_map(|stride| offsets.iter().enumerate().map(move |each| (stride, each)))
        {
            let sum =
                offsets.iter().fold("1.0".to_owned(), |sum, by| format!("({sum}) * 0.5 - src[{stride}u * i + {by}u]"));
            let name = format!("sum{stride}_{number}");
            case = case.buffer(&name, "f32", "len", "output").map(&sum, &format!("src = 'records', dst = '{name}'"));
        }
        for case in [case.clone().only(Pass::Reader), case] {
            let [compiled, interpreted] =
                ["cpu", "reference"].map(|device| results_on(device, &case.graph(), &case.options));
            assert!(compiled == interpreted);
        }
    }
}

#[test]
fn a_long_chain_of_stencils_does_not_blow_up() {
    let mut case = cross(with_edges(Case::new().temps("a b"), 0), "input", "a");
    for _ in 0..30 {
        case = cross(cross(case, "a", "b"), "b", "a");
    }
    let case = cross(case, "a", "output");
    let unchecked = case.clone().without(&[Pass::CostModel, Pass::Tile]).options;
    for (backend, options) in
        [(Backend::Cpu, &case.options), (Backend::Cuda, &case.options), (Backend::Cuda, &unchecked)]
    {
        let plan = kernweld::Plan::new(&case.graph(), &backend.typical(), options).unwrap();
        let lines = plan.emit(kernweld::Language::Ir).unwrap().lines().count();
        assert!(lines < 40_000 && plan.report().final_node_count <= 62, "{lines} lines\n{:#}", plan.report());
        if !options.disabled.is_empty() {
            assert_says(plan.report(), &["kept", "computed it again would be too large to compile quickly"]);
        }
    }
}
