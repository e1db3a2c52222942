//! What real solvers have between their stencils, and how many launches a GPU needs for each.

use kernweld::{Backend, Language, OptimizationReport, Plan};
use kernweld_compiler::compile::Pass;

use crate::{Case, Spelling, assert_says};

const DECLARATIONS: &str = "@group(0) @binding(7) var<uniform> t: u32;
    fn inside(id: vec3u) -> bool { return id.x > 0 && id.y > 0 && id.x < w - 1 && id.y < h - 1; }
    fn around(i: u32) -> f32 { return 0.25 * (src[i - 1] + src[i + 1] + src[i - w] + src[i + w]); }";
const JACOBI: &str = "if inside(id) { let i = id.y * w + id.x; dst[i] = around(i) + other[i]; }";

impl Case {
    /// Declares floats of some shapes, each as `name role rows columns`.
    pub fn arrays(self, arrays: &[&str]) -> Case {
        arrays.iter().fold(self.declare(DECLARATIONS), |case, array| {
            let words: Vec<&str> = array.split(' ').collect();
            case.buffer(words[0], "f32", &words[2..].join("', '"), words[1])
        })
    }

    pub fn over(self, threads: &str, body: &str, args: &str) -> Case {
        let workgroup = if threads.contains(',') { "8, 8" } else { "64" };
        self.launch(Spelling(workgroup, &format!("threads = [{threads}]"), body), args)
    }

    pub fn jacobi(self, from: &str, to: &str) -> Case {
        self.over("'w', 'h'", JACOBI, &format!("src = '{from}', dst = '{to}', other = 'input'"))
    }
}

/// Checks that tiles keep the bits, on a grid that has tiles in its interior too. Gives a GPU's plan for a large grid.
#[track_caller]
fn tiled(program: impl Fn(Case) -> Case) -> OptimizationReport {
    for [w, h] in [[23, 17], [140, 75]] {
        assert_says(
            &program(Case::sized(w, h)).without(&[Pass::CostModel, Pass::Reader, Pass::SameWorkgroup]).agrees(),
            &["takes a tile"],
        );
    }
    program(Case::sized(4096, 2048)).report(Backend::Cuda)
}

#[test]
fn boundary_kernels_run_inside_tiles() {
    let walls = [
        "dst[row] = dst[row + 1]; dst[row + w - 1] = dst[row + w - 2];",
        "dst[row] = dst[row + w - 2]; dst[row + w - 1] = dst[row + 1];",
    ];
    for wall in walls {
        let report = tiled(|case| {
            case.arrays(&["p state h w", "old temp h w"]).repeat("repeat = 16", |case| {
                case.copy("p", "old")
                    .jacobi("old", "p")
                    .over("'h'", &format!("let row = id.x * w; if id.x < h {{ {wall} }}"), "dst = 'p'")
                    .over("'w'", "if id.x < w { dst[id.x] = dst[w + id.x]; dst[(h - 1) * w + id.x] = 1; }", "dst = 'p'")
            })
        });
        assert_says(&report, &["passes of copy p to old", "takes a tile"]);
        assert_eq!(report.final_node_count, 1, "{report:#}");
    }
}

#[test]
fn a_point_source_may_follow_the_counter() {
    for count in ["16", "19", "steps"] {
        let report = tiled(|mut case| {
            case.params = "steps = 21".into();
            case.arrays(&["u state h w", "next state h w"]).repeat(
                &format!("repeat = '{count}', counter = 't'"),
                |case| {
                    case.jacobi("u", "next")
                        .over("1", "if id.x == 0 { dst[h / 2 * w + w / 3] += f32(t); }", "dst = 'next'")
                        .node("{ swap = ['u', 'next'] }")
                },
            )
        });
        assert_says(&report, &["passes of k0 + k1", "takes a tile"]);
    }
}

#[test]
fn reports_tell_a_tiled_loop_from_the_upkeep_of_its_counter() {
    let step = JACOBI.replace("other[i]", "f32(t)");
    let case = Case::sized(4096, 2048).arrays(&["u state h w", "v state h w"]);
    let case = case.repeat("repeat = 1681, counter = 't'", |case| {
        case.over("'w', 'h'", &step, "src = 'u', dst = 'v'").node("{ swap = ['u', 'v'] }")
    });
    let report = case.without(&[Pass::Alternate]).report(Backend::Cuda);
    assert_says(&report, &["passes of k0", "takes a tile"]);
    // One launch resets the counter. The loop has a tile and an advance, and its last pass a tile and a copy back.
    assert_eq!(report.final_node_count, 5, "{report:#}");
}

/// A wave, after each step of which `extra` runs with these threads. It has the wave in `src` and a record in `dst`.
fn recorded(case: Case, threads: &str, extra: &str) -> Case {
    case.arrays(&["u state h w", "next state h w", "trace state 16 3*w"]).repeat("repeat = 16, counter = 't'", |case| {
        let args = if extra.contains("other") { ", other = 'input'" } else { "" };
        case.jacobi("u", "next")
            .over(threads, extra, &format!("src = 'next', dst = 'trace'{args}"))
            .node("{ swap = ['u', 'next'] }")
    })
}

#[test]
fn receivers_are_stored_by_the_tile_that_owns_their_cell() {
    for (threads, receiver) in [
        ("1", "if id.x == 0 { dst[2 * t] = src[5 * w + 3]; dst[2 * t + 1] = src[h / 2 * w + w / 2]; }"),
        ("'w'", "if id.x < w { dst[t * w + id.x] = src[7 * w + id.x]; }"),
        ("'w'", "if id.x < w { dst[id.x * 16 + t] = src[7 * w + id.x]; }"),
        ("'w'", "if id.x < w && t % 3 == 0 { dst[t / 3 % 4 * w + id.x] = src[7 * w + id.x]; }"),
        ("3", "if id.x < 3 { dst[3 * t + id.x] = src[u32(abs(other[id.x]) * 300) + t]; }"),
        ("1", "if id.x == 0 { dst[t] = src[t * w * h / 8] + 1; }"),
    ] {
        let report = tiled(|case| recorded(case, threads, receiver));
        assert_says(&report, &["passes of k0 + k1", "takes a tile"]);
    }
}

#[test]
fn a_record_whose_order_matters_keeps_iterations_apart() {
    let program = |case| recorded(case, "'w'", "if id.x < w { dst[t + id.x] = src[7 * w + id.x]; }");
    program(Case::sized(140, 75)).without(&[Pass::CostModel]).agrees();
    assert_says(&program(Case::sized(4096, 2048)).report(Backend::Cuda), &["the order of the writes to `trace`"]);
}

#[test]
fn a_source_may_be_wherever_the_data_says() {
    let report = tiled(|case| {
        case.arrays(&["u state h w", "next state h w"]).repeat("repeat = 16, counter = 't'", |case| {
            let source = "if id.x == 0 { dst[u32(abs(other[0]) * 300) + 5 * t] += 1; }";
            case.jacobi("u", "next").over("1", source, "dst = 'next', other = 'input'").node("{ swap = ['u', 'next'] }")
        })
    });
    assert_says(&report, &["passes of k0 + k1", "takes a tile"]);
}

#[test]
fn sources_in_one_cell_keep_their_order() {
    for (threads, source) in [
        ("1", "if id.x == 0 { dst[77 + t] = 1; dst[154 - 10 * t] = 2; dst[84] = 5; dst[77 + t] = 3; }"),
        ("4", "if id.x < 4 { dst[77 * id.x + 37 * t] += f32(id.x); }"),
    ] {
        let case =
            Case::sized(23, 17).arrays(&["u state h w", "v state h w"]).repeat("repeat = 8, counter = 't'", |case| {
                case.jacobi("u", "v").over(threads, source, "dst = 'v'").node("{ swap = ['u', 'v'] }")
            });
        assert_says(&case.without(&[Pass::CostModel, Pass::SameWorkgroup]).agrees(), &["k0 + k1", "takes a tile"]);
    }
}

#[test]
fn a_tile_may_stream_around_a_short_z() {
    for depth in [2, 3, 5] {
        let at = |z: &str, x: &str| format!("(({z}) % {depth} * h + id.y) * w + ({x}) % w");
        let [own, below, above] =
            [at("id.z", "id.x"), at(&format!("id.z + {depth} - 1"), "id.x"), at("id.z + 1", "id.x + 1")];
        let step = format!("if id.x < w && id.y < h {{ dst[{own}] = 0.4 * src[{below}] - 0.5 * src[{above}]; }}");
        let receiver = format!("if id.x < {depth} {{ dst[t * {depth} + id.x] = src[id.x * n + 4 * w + 3]; }}");
        let arrays = [format!("u state {depth} h w"), format!("v state {depth} h w"), "trace output 30".into()];
        let case = Case::sized(20, 9).arrays(&arrays.each_ref().map(String::as_str));
        let case = case.repeat("repeat = 6, counter = 't'", |case| {
            case.over(&format!("'w', 'h', {depth}"), &step, "src = 'u', dst = 'v'")
                .over("5", &receiver, "src = 'v', dst = 'trace'")
                .node("{ swap = ['u', 'v'] }")
        });
        assert_says(&case.without(&[Pass::CostModel, Pass::SameWorkgroup]).agrees(), &["k0 + k1", "takes a tile"]);
    }
}

#[test]
fn the_channels_of_an_image_may_be_threads() {
    let report = tiled(|case| {
        case.arrays(&["u state 3 h w", "next state 3 h w"]).repeat("repeat = 16", |case| {
            let blur = "if inside(id) { let i = (id.z * h + id.y) * w + id.x; dst[i] = around(i); }";
            case.over("'w', 'h', 3", blur, "src = 'u', dst = 'next'").node("{ swap = ['u', 'next'] }")
        })
    });
    assert_says(&report, &["passes of k0", "in blocks of 4 x 4"]);
}

#[test]
fn a_flat_launch_may_cover_the_interior_of_a_box() {
    let step = "let x = id.x % (w - 2); let y = id.x / (w - 2) % (h - 2); let z = id.x / ((w - 2) * (h - 2));
        let i = ((z + 1) * h + y + 1) * w + x + 1;
        if id.x < (w - 2) * (h - 2) * 8 { dst[i] = around(i) + src[i - w * h] - src[i + w * h]; }";
    let case = Case::sized(36, 20).arrays(&["u state 10 h w", "next state 10 h w"]).repeat("repeat = 8", |case| {
        case.over("'(w - 2) * (h - 2) * 8'", step, "src = 'u', dst = 'next'").node("{ swap = ['u', 'next'] }")
    });
    assert_says(&case.without(&[Pass::CostModel]).agrees(), &["passes of k0", "takes a tile"]);
}

#[test]
fn arrays_may_have_unequal_halos_and_be_updated_in_place() {
    let report = tiled(|case| {
        case.arrays(&["u state h+2 w+2", "fx temp h w+1", "fy temp h+1 w"]).repeat("repeat = 8", |case| {
            let at = "let i = (id.y + 1) * (w + 2) + id.x + 1;";
            let along_x = format!(
                "{at} if id.x <= w && id.y < h {{ dst[id.y * (w + 1) + id.x] = max(src[i] - src[i - 1], -0.2); }}"
            );
            let along_y =
                format!("{at} if id.x < w && id.y <= h {{ dst[id.y * w + id.x] = src[i] - src[i - w - 2]; }}");
            let update = format!(
                "{at} let x = id.y * (w + 1) + id.x; let y = id.y * w + id.x;
                if id.x < w && id.y < h {{ dst[i] += 0.1 * (src[x + 1] - src[x] + other[y + w] - other[y]); }}"
            );
            case.over("'w + 1', 'h'", &along_x, "src = 'u', dst = 'fx'")
                .over("'w', 'h + 1'", &along_y, "src = 'u', dst = 'fy'")
                .over("'w', 'h'", &update, "src = 'fx', other = 'fy', dst = 'u'")
        })
    });
    assert_eq!(report.final_node_count, 1, "{report:#}");
    assert_says(&report, &["allocated nothing for fx, fy"]);
}

#[test]
fn planes_of_one_buffer_are_fields_of_their_own() {
    let report = tiled(|case| {
        let step = |to: &str, from: &str| {
            format!(
                "if inside(id) {{ let i = id.y * w + id.x; src[{to} + i] += 0.3 * around({from} + i) - src[2 * n + i]; }}"
            )
        };
        case.arrays(&["f state 3 h w"]).repeat("repeat = 8", |case| {
            case.over("'w', 'h'", &step("0", "n"), "src = 'f'").over("'w', 'h'", &step("n", "0"), "src = 'f'")
        })
    });
    assert_eq!(report.final_node_count, 1, "{report:#}");
}

#[test]
fn a_smoother_joins_its_residual_and_the_restriction_of_that() {
    let report = tiled(|case| {
        let restrict = "let i = 2 * (id.y * w + id.x);
            if id.x > 0 && id.y > 0 && id.x < w / 2 - 1 && id.y < h / 2 - 1 { dst[id.y * (w / 2) + id.x] = src[i] + around(i); }";
        case.arrays(&["u state h w", "next temp h w", "r temp h w", "coarse state h/2 w/2"]).repeat(
            "repeat = 4",
            |case| {
                case.repeat("repeat = 2", |case| case.jacobi("u", "next").node("{ swap = ['u', 'next'] }"))
                    .jacobi("u", "r")
                    .over("'w / 2', 'h / 2'", restrict, "src = 'r', dst = 'coarse'")
                    .node("{ barrier = true }")
            },
        )
    });
    assert_says(&report, &["fused k0 + k1 + k2:", "takes a tile"]);
    assert_says(&report, &["removed copy u back"]);
}

#[test]
fn a_sum_in_the_loop_leaves_one_launch_for_the_stencils() {
    let report = tiled(|case| {
        let update = "if id.x < w && id.y < h { let i = id.y * w + id.x; dst[i] += (src[i] - src[i - min(id.x, 1)]) / other[0]; }";
        case.arrays(&["u state h w", "slope temp h w", "most temp 1"]).repeat("repeat = 6", |case| {
            case.node("{ op = 'max', args = { input = 'u', output = 'most' } }")
                .over("'w', 'h'", "if id.x < w && id.y < h { let i = id.y * w + id.x; dst[i] = src[i + min(w - 1 - id.x, 1)] - src[i]; }", "src = 'u', dst = 'slope'")
                .over("'w', 'h'", update, "src = 'slope', other = 'most', dst = 'u'")
        })
    });
    assert_says(&report, &["allocated nothing for slope"]);
    // The first level of the maximum is in the tile, and also before the loop.
    assert_says(&report, &["k0 + k1 + max: chunks", "takes a tile"]);
    assert_eq!(report.final_node_count, 4, "{report:#}");
}

#[test]
fn two_sums_of_one_array_share_their_loop() {
    let case = Case::sized(6144, 4096).temps("squares").buffer("sums", "f32", "2", "output");
    let sums = |case: Case| {
        case.node("{ op = 'sum', args = { input = 'input', output = 'sums[0]' } }")
            .map("src[i] * src[i]", "src = 'input', dst = 'squares'")
            .node("{ op = 'sum', args = { input = 'squares', output = 'sums[1]' } }")
    };
    let plan = kernweld::Plan::new(&sums(case).graph(), &Backend::Cuda.typical(), &Default::default()).unwrap();
    let code = plan.emit(kernweld::Language::Cuda).unwrap();
    let first = code.split("__global__").nth(1).unwrap();
    assert_eq!(first.matches("for (;;)").count(), 1, "{first}");
    sums(Case::sized(700, 300).temps("squares").buffer("sums", "f32", "2", "output")).agrees();
}

#[test]
fn each_refusal_has_its_reason() {
    for (second, reason) in [
        ("dst[i] = src[(h - 1 - id.y) * w + id.x] + src[i];", "reads of `a` at"),
        ("dst[u32(src[i + 1]) % n] = 1;", "is not affine in the thread's ids"),
        (
            "var sum = 0.0; for (var k = 0u; k < u32(other[i]); k++) { sum += src[i + k % 2]; } dst[i] = sum;",
            "a loop that is not unrolled",
        ),
        ("dst[i] = src[i + 1]; other[id.x % 2] += 1;", "is not of the grid's shape"),
    ] {
        let other = if second.contains("other[id") { "few" } else { "input" };
        let case = Case::sized(2048, 2048).arrays(&["a state h w", "b state h w", "few state 2"]).jacobi("b", "a");
        let body = format!("let i = id.y * w + id.x; if inside(id) {{ {second} }}");
        let report =
            case.over("'w', 'h'", &body, &format!("src = 'a', dst = 'b', other = '{other}'")).report(Backend::Cuda);
        assert_says(&report, &["kept k1 apart from k0", "no tile takes both", reason]);
    }
}

#[test]
fn a_loop_is_not_fused_across_a_barrier_that_it_needs() {
    let sums = "row[ids.local.x] = src[id.x]; var a = 0.0; var b = 0.0;
        for (var j = 0u; j < 2000; j++) { a += src[j]; }
        workgroupBarrier();
        for (var j = 0u; j < 2000; j++) { b += src[j] * row[(j + ids.local.x) % 64]; }
        dst[id.x] = a + b;";
    let case = Case::sized(64, 32).temps("t").declare("var<workgroup> row: array<f32, 64>;");
    let case = case.over("'n'", sums, "src = 'input', dst = 't'").map("2 * src[i]", "src = 't', dst = 'output'");
    case.takes(1);
    // The interpreter runs a workgroup's threads in step, which would hide the race.
    case.agrees_on_cpu();
}

#[test]
fn a_tiled_loop_leaves_a_binding_for_its_counter() {
    for bindings in 3..7 {
        let mut limits = kernweld::Limits::APPLE;
        limits.max_bindings = bindings;
        let case = Case::sized(1024, 1024).arrays(&["u state h w", "v state h w"]).within(limits);
        let step = JACOBI.replace("other[i]", "f32(t)");
        let case = case.repeat("repeat = 16, counter = 't'", |case| {
            case.over("'w', 'h'", &step, "src = 'u', dst = 'v'")
                .over("'w', 'h'", &step, "src = 'v', dst = 'u'")
                .jacobi("u", "v")
        });
        let plan = kernweld::Plan::new(&case.graph(), &Backend::Vulkan.typical(), &case.options).unwrap();
        plan.emit(kernweld::Language::Wgsl).unwrap();
    }
}

/// Checks the bits of bands at any cost, and gives the CPU's plan for a large grid.
#[track_caller]
fn banded(program: impl Fn(Case) -> Case) -> OptimizationReport {
    let small = program(Case::sized(37, 61)).without(&[Pass::CostModel, Pass::Reader, Pass::Tile, Pass::SameWorkgroup]);
    assert_says(&small.agrees(), &["takes a band"]);
    small.agrees_on_cpu();
    program(Case::sized(4096, 4096)).report(Backend::Cpu)
}

#[test]
fn bands_take_boundary_kernels_and_planes() {
    let report = banded(|case| {
        let walls = "let row = id.x * w; if id.x < h { dst[row] = dst[row + 1]; dst[row + w - 1] = dst[row + w - 2]; }";
        case.arrays(&["p state h w", "old temp h w"]).repeat("repeat = 16", |case| {
            case.copy("p", "old")
                .jacobi("old", "p")
                .over("'h'", walls, "dst = 'p'")
                .over("'w'", "if id.x < w { dst[id.x] = dst[w + id.x]; dst[(h - 1) * w + id.x] = 1; }", "dst = 'p'")
                .over("1", "if id.x == 0 { dst[h / 2 * w + w / 3] += 1; }", "dst = 'p'")
        })
    });
    assert_says(&report, &["passes of k0 + k1 + k2 + k3", "takes a band"]);
    let report = banded(|case| {
        let step =
            "if inside(id) { let i = id.y * w + id.x; dst[i] = around(n + i); dst[n + i] = around(i) - src[i]; }";
        case.arrays(&["f state 2 h w", "old state 2 h w"])
            .repeat("repeat = 8", |case| case.copy("f", "old").over("'w', 'h'", step, "src = 'old', dst = 'f'"))
    });
    assert_says(&report, &["passes of k0", "takes a band"]);
}

#[test]
fn bands_take_each_layer_by_itself_where_no_stencil_crosses_layers() {
    let report = banded(|case| {
        let step = "if inside(id) && id.z < 3 { let i = id.z * n + id.y * w + id.x; dst[i] -= around(i); }";
        case.arrays(&["a state 3 h w", "b state 3 h w"]).repeat("repeat = 8", |case| {
            case.over("'w', 'h', 3", step, "src = 'a', dst = 'b'").over("'w', 'h', 3", step, "src = 'b', dst = 'a'")
        })
    });
    assert_says(&report, &["passes of k0 + k1", "takes a band"]);
}

#[test]
fn a_folded_temporary_may_feed_an_update_in_place() {
    let report = banded(|case| {
        let place = "let i = id.y * w + id.x; let below = min(id.y + 1, h - 1) * w + id.x; if id.x < w && id.y < h";
        let (first, update) =
            ("dst[i] = sqrt(1 + abs(src[below])) * src[i];", "dst[i] += 1e-3 * (src[below] - src[i]) / other[0];");
        case.arrays(&["u state h w", "t temp h w", "most temp 1"]).repeat("repeat = 4", |case| {
            case.node("{ op = 'max', args = { input = 'u', output = 'most' } }")
                .over("'w', 'h'", &format!("{place} {{ {first} }}"), "src = 'u', dst = 't'")
                .over("'w', 'h'", &format!("{place} {{ {update} }}"), "src = 't', other = 'most', dst = 'u'")
        })
    });
    assert_says(&report, &["fused k0 + k1", "reuses a few rows of each temporary"]);
}

#[test]
fn a_stencil_over_many_rows_stays_out_of_a_sum() {
    let program = |radius: u32| {
        let blur = format!(
            "if id.x < w && id.y < h - {radius} {{ var sum = 0.0;
            for (var k = 0u; k <= {radius}; k++) {{ sum += src[(id.y + k) * w + id.x] * other[(id.y + k) * w + id.x]; }}
            dst[id.y * w + id.x] = sum; }}"
        );
        let case = Case::sized(8192, 4096).arrays(&["a state h w", "t temp h-10 w", "total output 1"]);
        case.over("'w', 'h - 10'", &blur, "src = 'a', dst = 't', other = 'input'")
            .node("{ op = 'sum', args = { input = 't', output = 'total' } }")
            .report(Backend::Cuda)
    };
    assert_eq!([0, 10].map(|radius| program(radius).final_node_count), [2, 3]);
}

#[test]
fn a_box_that_is_updated_in_place_needs_no_halo() {
    let at = "let i = (id.z * h + id.y) * w + id.x; if inside(id) && id.z > 0 && id.z < 39";
    let program = |case: Case| {
        case.arrays(&["u state 40 h w", "flow temp 40 h w"])
            .over(
                "'w', 'h', 40",
                &format!("{at} {{ dst[i] = around(i) + src[i - w * h] + src[i + w * h]; }}"),
                "src = 'u', dst = 'flow'",
            )
            .over("'w', 'h', 40", &format!("{at} {{ dst[i] += 0.1 * src[i]; }}"), "src = 'flow', dst = 'u'")
    };
    let small = program(Case::sized(70, 20)).without(&[Pass::CostModel]);
    assert_says(&small.agrees(), &["takes a tile"]);
    let plan = Plan::new(&small.graph(), &Backend::Cuda.typical(), &small.options).unwrap();
    assert!(!plan.emit(Language::Cuda).unwrap().contains("__syncthreads"));
}
