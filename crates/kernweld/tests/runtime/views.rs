//! Views by leading indices, branches, and counts that the device computed.

use kernweld::prelude::*;
use kernweld::{Backend, ErrorKind, Formula};

use crate::devices::{ALL, Outcome, assert_fails, cases};
use crate::programs::{both, expect, programs};

cases![
    a_view_is_what_remains_of_its_buffer on ALL,
    a_view_out_of_range_is_empty on ALL,
    operations_work_on_views_in_place on ALL,
    comparisons_give_one_or_zero on ALL,
    a_branch_runs_one_side on ALL,
    a_branch_guards_what_the_host_works_out on ALL,
    branches_hold_loops_and_products on ALL,
    the_device_counts_for_what_follows on ALL,
    a_count_is_read_when_its_node_starts on ALL,
    an_element_is_an_index_or_a_number_of_any_type on ALL,
    a_uniform_takes_a_shape on &["reference"],
    the_builder_has_views_branches_and_counts on ALL,
    the_builder_refuses_what_files_do on &["reference"],
    scopes_keep_names_apart on &["reference"],
];

const DECLARATIONS: &str = "params = { p = 4, one = 1 }
    buffers.m = { type = 'i32', shape = [4, 2], role = 'input', data = [5, -2, 7, -4, 3, -6, 9, -1] }
    buffers.u = { type = 'u32', shape = [8], role = 'input', data = [0, 1, 0, 1, 1, 3, 2, 1] }
    buffers.cube = { type = 'i32', shape = [2, 2, 2] }
    buffers.rows = { type = 'i32', shape = [4, 2] }
    buffers.live = { type = 'u32', shape = [1] }";

fn check(device: &Device, nodes: &str, y: [i32; 8]) -> Outcome {
    let text = format!("{DECLARATIONS}\nnodes = [{nodes}]");
    expect(device, &text, y)?;
    if device.info().backend == Backend::Reference {
        let [mut program, _] = programs(device, &text);
        let report = program.check()?;
        assert!(report.passed(), "{text}\n{report}");
    }
    Ok(())
}

/// `t` counts to 3: in a loop whose count is a param, in one that is fixed, and in one that is unrolled.
fn check_loop(device: &Device, body: &str, after: &str, y: [i32; 8]) -> Outcome {
    let unroller = ", { kernel = 'k:put', groups = [0], args = { at = 0, value = 0, K = 't' } }";
    let forms = if device.info().backend == Backend::Reference { 3 } else { 2 };
    [("'p'", ""), ("4", ""), ("4", unroller)].into_iter().take(forms).try_for_each(|(count, more)| {
        check(device, &format!("{{ repeat = {count}, counter = 't', body = [{body}{more}] }}, {after}"), y)
    })
}

const ROWS: &str = "{ copy = 'rows', to = 'y' }";

fn a_view_is_what_remains_of_its_buffer(device: &Device) -> Outcome {
    check_loop(device, "{ copy = 'm[t]', to = 'rows[3 - t]' }", ROWS, [9, -1, 3, -6, 7, -4, 5, -2])?;
    let cube = "{ copy = 'cube', to = 'y' }";
    check_loop(device, "{ copy = 'm[t]', to = 'cube[t % 2, t / 2]' }", cube, [5, -2, 3, -6, 7, -4, 9, -1])?;
    check_loop(device, "{ fill = 'cube[t / 2][t % 2][1..2]', value = 't + 1' }", cube, [0, 1, 0, 2, 0, 3, 0, 4])?;
    check_loop(device, "{ copy = 'm[t, one]', to = 'y[2 * t]' }", "", [-2, 0, -4, 0, -6, 0, -1, 0])?;
    let add = "{ kernel = 'k:add', groups = [1], args = { x = 'm[t]', y = 'rows[t / 2]' } }";
    check_loop(device, add, ROWS, [412, 394, 412, 393, 0, 0, 0, 0])?;
    let swap = "{ copy = 'm[t]', to = 'rows[0]' }, { swap = ['rows[0]', 'rows[t]'] }";
    check_loop(device, swap, ROWS, [0, 0, 7, -4, 3, -6, 9, -1])
}

fn a_view_out_of_range_is_empty(device: &Device) -> Outcome {
    check_loop(device, "{ fill = 'rows[2 * t - 1]', value = 't' }", ROWS, [0, 0, 1, 1, 0, 0, 2, 2])?;
    // An index that is too large for its own axis does not reach the next row.
    check_loop(device, "{ fill = 'rows[0, t]', value = 7 }", ROWS, [7, 7, 0, 0, 0, 0, 0, 0])?;
    check(
        device,
        "{ fill = 'rows[4]', value = 1 }, { fill = 'rows[-1]', value = 1 }, { fill = 'y[1 << 40]', value = 1 }",
        [0; 8],
    )?;
    let add = "{ kernel = 'k:add', groups = [1], args = { x = 'm[t + 3]', y = 'rows[t]' } }";
    check_loop(device, add, ROWS, [209, 199, 0, 0, 0, 0, 0, 0])?;
    let max = "{ op = 'max', args = { input = 'm[t + 2]', output = 'y[t]' } }";
    check_loop(device, max, "", [3, 9, i32::MIN, i32::MIN, 0, 0, 0, 0])
}

fn operations_work_on_views_in_place(device: &Device) -> Outcome {
    let cases = [
        ("op = 'sum', args = { input = 'm[t]', output = 'rows[t, 1]' }", [0, 3, 0, 3, 0, -3, 0, 8]),
        ("op = 'scan', args = { input = 'm[t]', output = 'rows[t + 1]' }", [0, 0, 5, 3, 7, 3, 3, -3]),
        ("copy = 'm[t]', to = 'rows[t]' }, { op = 'sort', args.keys = 'rows[t]'", [-2, 5, -4, 7, -6, 3, -1, 9]),
        (
            "copy = 'm[0]', to = 'rows[0]' }, { op = 'scan', args = { input = 'rows[t]', output = 'rows[t + 1]' }",
            [5, -2, 5, 3, 5, 8, 5, 13],
        ),
    ];
    for (node, y) in cases {
        check_loop(device, &format!("{{ {node} }}"), ROWS, y)?;
        let text =
            format!("{DECLARATIONS}\nnodes = [{{ repeat = 'p', counter = 't', body = [{{ {node} }}] }}, {ROWS}]");
        let [_, unoptimized] = programs(&Device::open("reference")?, &text);
        assert!(!unoptimized.plan().to_string().contains("a copy of"), "{}", unoptimized.plan());
    }
    let product = "{ op = 'matmul', args = { a = 'm[2 * t..2 * t + 2]', b = 'cube[t % 2]', output = 'rows[t]' } }";
    let product = format!("{{ copy = 'm', to = 'cube' }}, {product}");
    check_loop(device, &product, ROWS, [11, -2, -15, -38, -27, 18, 18, -53])
}

fn comparisons_give_one_or_zero(device: &Device) -> Outcome {
    let all = "(t < 1) + 2 * (t <= 1) + 4 * (t == 1) + 8 * (t != one) + 16 * (t * 0.5 >= 1) + 32 * (1 << t > 2 + 2)";
    check_loop(device, &format!("{{ fill = 'y[t]', value = '{all}' }}"), "", [11, 6, 24, 56, 0, 0, 0, 0])
}

fn a_branch_runs_one_side(device: &Device) -> Outcome {
    let sides = "body = [{ fill = 'y[t]', value = 1 }], otherwise = [{ fill = 'y[t + 4]', value = 2 }]";
    for condition in ["t % 2", "u[t]", "u[t] > 0", "u[t..t + 1]", "(t == 1) + (t == p - 1)"] {
        check_loop(device, &format!("{{ when = '{condition}', {sides} }}"), "", [0, 1, 0, 1, 2, 0, 2, 0])?;
    }
    // The side that runs changes the flag, and the other still does not run.
    let flips = "{ when = 'live', body = [{ fill = 'live', value = 0 }, { fill = 'y[t]', value = 1 }], \
        otherwise = [{ fill = 'live', value = 9 }, { fill = 'y[t]', value = 2 }] }";
    check_loop(device, flips, "", [2, 1, 2, 1, 0, 0, 0, 0])?;
    let nested = "{ when = 't > 0', body = [{ when = 'u[t]', body = [{ fill = 'y[t]', value = 1 }], \
        otherwise = [{ fill = 'y[t]', value = 2 }] }] }";
    check_loop(device, nested, "", [0, 1, 2, 1, 0, 0, 0, 0])?;
    // A side that sizes rule out is not read.
    let settled =
        "{ when = '1 > 2', body = [{ kernel = 'missing.wgsl:main' }], otherwise = [{ copy = 'x', to = 'y' }] }";
    check(device, settled, [1, 2, 3, 4, 5, 6, 7, 8])
}

fn a_branch_guards_what_the_host_works_out(device: &Device) -> Outcome {
    let text = "params.n = 0\nnodes = [{ when = 'n > 0', body = [{ kernel = 'k:count', groups = ['n - 1'] }, \
        { fill = 'y[7]', value = '12 / n' }], otherwise = [{ fill = 'y[6]', value = -1 }] }]";
    for mut program in programs(device, text) {
        for (n, y) in [(0, [0, 0, 0, 0, 0, 0, -1, 0]), (3, [1, 1, 0, 0, 0, 0, 0, 4]), (-5, [0, 0, 0, 0, 0, 0, -1, 0])] {
            program.set("n", n)?;
            program.run()?;
            assert_eq!(program.read::<i32>("y")?, y);
        }
    }
    Ok(())
}

fn branches_hold_loops_and_products(device: &Device) -> Outcome {
    let tally = "{ kernel = 'k:put', groups = [1], args = { at = 't', value = 's + 1' } }";
    let ends = format!(
        "{{ repeat = 9, counter = 's', until = 'live', body = [{tally}, {{ fill = 'live', value = 's >= t' }}] }}"
    );
    check_loop(device, &format!("{{ when = 'u[t]', body = [{ends}] }}"), "", [0, 3, 0, 10, 0, 0, 0, 0])?;
    let inside = "{ repeat = 99, counter = 't', until = 'live', body = [\
        { when = 't % 3 == 0', body = [{ kernel = 'k:count', groups = ['t / 3'] }] }, { fill = 'live', value = 't == 10' }] }";
    check(device, inside, [3, 2, 1, 0, 0, 0, 0, 0])?;

    let mut graph = Graph::new("powers");
    let (flags, step) = (graph.input::<u32>("flags", 4), graph.input::<f32>("step", [2, 2]));
    let (power, next) = (graph.state::<f32>("power", [2, 2]), graph.temp::<f32>([2, 2]));
    graph.set_contents(flags, &[1, 0, 0, 7]);
    [step, power].into_iter().for_each(|matrix| graph.set_contents(matrix, &[1.0, 1.0, 1.0, 0.0]));
    graph.repeat(4, |graph, t| {
        graph.when(graph.view(flags, t), |graph| {
            graph.matmul(power, step, next);
            graph.swap(power, next);
        });
    });
    for mut program in both(device, &graph) {
        program.run()?;
        assert_eq!(program.read(power)?, [3.0, 2.0, 2.0, 1.0]);
    }
    Ok(())
}

const COMPACT: &str = "{ op = 'compact', args = { input = 'x', keep = 'u', output = 'rows', count = 'live' } }";

fn the_device_counts_for_what_follows(device: &Device) -> Outcome {
    let cases = [
        ("{ kernel = 'k:count', groups = ['live[0]'] }", [1, 1, 1, 1, 1, 1, 0, 0]),
        ("{ kernel = 'k:quads', threads = ['live[0] / 2'] }", [1, 1, 1, 1, 0, 0, 0, 0]),
        ("{ kernel = 'k:count', groups = ['live[0] - 99'] }", [0; 8]),
        (
            "{ repeat = 'live[0]', body = [{ fill = 'live', value = 0 }, { kernel = 'k:count', groups = [1] }] }",
            [6, 0, 0, 0, 0, 0, 0, 0],
        ),
        ("{ copy = 'rows[0..live[0] - 1]', to = 'y' }", [2, 4, 5, 6, 7, 0, 0, 0]),
        ("{ op = 'min', args = { input = 'rows[0..live[0]]', output = 'y[u[5]]' } }", [0, 0, 0, 2, 0, 0, 0, 0]),
        ("{ kernel = 'k:add', groups = [1], args.x = 'x[u[6]..live[0]]' }", [403, 404, 405, 406, 400, 400, 400, 400]),
        (
            "{ kernel = 'k:put', groups = [1], args = { at = 'live[0]', value = '2 * live[0] + u[8]' } }",
            [0, 0, 0, 0, 0, 0, 12, 0],
        ),
    ];
    cases.into_iter().try_for_each(|(node, y)| check(device, &format!("{COMPACT}, {node}"), y))
}

fn a_count_is_read_when_its_node_starts(device: &Device) -> Outcome {
    // The second `compact` stores the count that its own ranges end at.
    let again = "{ op = 'compact', args = { input = 'rows[0..live[0]]', keep = 'u[0..live[0]]', output = 'y[0..live[0]]', \
        count = 'live' } }, { copy = 'live as i32', to = 'y[7]' }";
    check(device, &format!("{{ fill = 'y', value = 9 }}, {COMPACT}, {again}"), [4, 6, 7, 8, 9, 9, 9, 4])?;
    let own = "buffers.own = { type = 'u32', shape = [8], role = 'state', data = [5, 0, 0, 0, 0, 0, 0, 0] }
        nodes = [{ fill = 'own[0..own[0]]', value = 'own[0] - 4' }, { copy = 'own as i32', to = 'y' }]";
    expect(device, own, [1, 1, 1, 1, 1, 0, 0, 0])
}

fn an_element_is_an_index_or_a_number_of_any_type(device: &Device) -> Outcome {
    check_loop(
        device,
        "{ kernel = 'k:put', groups = [1], args = { at = 't', value = 'u[t + 5]' } }",
        "",
        [3, 2, 1, 0, 0, 0, 0, 0],
    )?;
    let chase = (0..40).fold("t - 1".to_owned(), |index, _| format!("next[{index}]"));
    let text = format!(
        "buffers.next = {{ type = 'u32', shape = [3], role = 'input', data = [1, 2, 0] }}
        nodes = [{{ repeat = 8, counter = 't', body = [{{ fill = 'y[t]', value = '{chase}' }}] }}]"
    );
    expect(device, &text, [0, 1, 2, 0, 0, 0, 0, 0])
}

fn a_uniform_takes_a_shape(device: &Device) -> Outcome {
    check(
        device,
        "{ kernel = 'k:put', groups = [1], args = { at = 'm.shape[-1]', value = 'm.shape[0] * 10' } }",
        [0, 0, 40, 0, 0, 0, 0, 0],
    )?;
    let text = "buffers.a = { type = 'u8', shape = [2, 3, 5] }\nnodes = [{ kernel = 'k:vector', groups = [1], args.v = 'a.shape' }]";
    let [mut program, _] = programs(device, text);
    program.run()?;
    assert_eq!(program.read::<f32>("f")?, [2.0, 3.0, 5.0]);

    let wgsl = "var<storage, read_write> y: vec2u; var<uniform> size: vec2u; @compute @workgroup_size(1) fn main() { y = size; }";
    let mut graph = Graph::new("shape");
    let (images, y) = (graph.temp::<Vec3>([9, 4, 6]), graph.output::<u32>("y", 2));
    graph.launch(1, Wgsl::new("k", wgsl).entry("main").arg("size", graph.shape(graph.view(images, 2))));
    let mut program = device.compile(&graph)?;
    program.run()?;
    assert_eq!(program.read(y)?, [4, 6]);
    Ok(())
}

#[kernel]
fn ramp(y: &mut [u32], from: u32) {
    y[thread::x()] = from + thread::x() as u32;
}

#[kernel]
fn flip(from: &Shaped<u32, 2>, to: &mut Shaped<u32, 2>) {
    let [y, x] = thread::index();
    to[[y, x]] = from.clamped([x, y]) + 100;
}

fn the_builder_has_views_branches_and_counts(device: &Device) -> Outcome {
    let mut graph = Graph::new("written plainly");
    let (x, keep, kept) = (graph.output::<u32>("x", 8), graph.temp::<u32>(8), graph.temp::<u32>(8));
    let (sums, live, n) = (graph.output::<u32>("sums", 4), graph.temp::<u32>(1), graph.param("n", 3_u32));
    graph.launch(n * 2, ramp(x, n + 7));
    graph.sum(graph.range(x, 0, n), graph.view(sums, 0));
    graph.map(x, keep, expr!(|x| x % 2));
    graph.compact(x, keep, kept, live);
    graph.min(graph.range(kept, 0, live), graph.view(sums, 1));
    graph.when_else(
        Formula::from(live).greater_than(2),
        |graph| _ = graph.launch(Formula::from(live) - 1, ramp(sums.slice(2..), 5)),
        |graph| _ = graph.fill(sums.slice(2..), 99),
    );
    let planes = graph.output::<u32>("planes", [3, 2, 2]);
    graph.launch(4, ramp(graph.view(planes, 0), 0));
    graph.repeat(n, |graph, t| _ = graph.launch_over([2, 2], flip(graph.view(planes, t), graph.view(planes, t + 1))));
    for mut program in both(device, &graph) {
        program.run()?;
        assert_eq!([program.read(x)?, program.read(sums)?], [vec![10, 11, 12, 13, 14, 15, 0, 0], vec![33, 11, 5, 6]]);
        assert_eq!(program.read(planes)?, [0, 1, 2, 3, 100, 102, 101, 103, 200, 201, 202, 203]);
        program.set(n, 1)?;
        program.run()?;
        assert_eq!(program.read(sums)?, [8, 9, 99, 99]);
    }
    Ok(())
}

fn the_builder_refuses_what_files_do(_: &Device) -> Outcome {
    type Mistake = fn(&mut Graph, BufferRef<Vec2>);
    let mistakes: [(Mistake, _); 4] = [
        (|graph, points| _ = graph.fill(graph.view(points, [0, 0, 0, 0]), Vec2::ONE), "4 is too many indices"),
        (|graph, points| _ = graph.fill(graph.view(points, [0, 0, 0]), Vec2::ONE), "only part of an item"),
        (
            |graph, points| _ = graph.fill(graph.view(points, Formula::from(0.5)), Vec2::ONE),
            "an index must be an integer",
        ),
        (|graph, points| _ = graph.when(points.cast::<u32>(), |_| {}), "only a u32 buffer"),
    ];
    for (add, message) in mistakes {
        let mut graph = Graph::new("wrong");
        let points = graph.output("points", [3, 2]);
        add(&mut graph, points);
        assert_fails(graph.validate(), ErrorKind::Input, message);
        assert_fails(graph.validate(), ErrorKind::Input, "views.rs:");
    }
    let mut graph = Graph::new("doubling");
    let first = graph.param("p", 1_u32);
    (0..60).fold(first, |p, _| graph.derive(p * p));
    assert_fails(graph.validate(), ErrorKind::Unsupported, "more than 100000 terms");
    Ok(())
}

fn scopes_keep_names_apart(device: &Device) -> Outcome {
    fn delay(graph: &mut Graph, x: BufferRef<f32>) {
        let held = graph.unnamed_state::<f32>(1);
        graph.swap(x, held);
        graph.scope("gain", |graph| {
            graph.param("factor", 2.0_f32);
            let wgsl = "var<storage, read_write> x: f32; var<uniform> factor: f32; @compute @workgroup_size(1) fn main() { x *= factor; }";
            graph.launch(1, Wgsl::new("k", wgsl).entry("main"));
        });
    }
    let mut graph = Graph::new("twice");
    let x = graph.output::<f32>("x", 1);
    graph.fill(x, 1.0);
    (0..2).for_each(|_| delay(&mut graph, x));
    assert_eq!(graph.params().map(|param| param.name).collect::<Vec<_>>(), ["gain.factor", "gain#2.factor"]);
    let mut program = device.compile(&graph)?;
    program.set("gain#2.factor", 10.0)?;
    for expected in [0.0, 0.0, 20.0] {
        program.run()?;
        assert_eq!(program.read(x)?, [expected]);
    }
    Ok(())
}
