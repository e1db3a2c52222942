//! Operations among other nodes: fusion, loops, new buffers, graph files and mistakes.

use kernweld::ErrorKind;
use kernweld::prelude::*;

use crate::agree::result;
use crate::{ALL, Outcome, REFERENCE, assert_fails};

crate::cases! {
    what_comes_before_fuses_in on ALL,
    what_follows_a_scan_fuses_in on ALL,
    products_in_loops_follow_new_buffers on ALL,
    graph_files_have_each_operation on REFERENCE,
    mistakes_are_named on REFERENCE,
}

fn what_comes_before_fuses_in(device: &Device) -> Outcome {
    type Finish = fn(&mut Graph, BufferRef<u32>, BufferRef<u32>);
    type OutputLen = fn(usize) -> usize;
    // With the most launches that each may take.
    let operations: [(usize, OutputLen, Finish); 4] = [
        (2, |_| 1, |graph, x, y| _ = graph.sum(x, y)),
        (2, |_| 1, |graph, x, y| _ = graph.argmax(x, y)),
        (3, |len| len, |graph, x, y| _ = graph.scan(x, y)),
        (2, |_| 10, |graph, x, y| _ = graph.histogram(x, y)),
    ];
    for ((launches, output_len, finish), len) in operations.into_iter().flat_map(|it| [(it, 100_003), (it, 1 << 22)]) {
        // To draw each number twice for the two passes of a scan may cost more than to store it.
        for is_random in [false, output_len(len) < len] {
            let mut graph = Graph::new("fused");
            let x = if is_random { graph.temp::<u32>(len) } else { graph.input("x", len) };
            let (digits, y) = (graph.temp::<u32>(len), graph.output::<u32>("y", output_len(len)));
            if is_random {
                graph.random(x, 5);
            }
            graph.map(x, digits, expr!(|x| x % 10));
            finish(&mut graph, digits, y);
            for info in [device.info(), &kernweld::Backend::Cuda.typical()] {
                let plan = kernweld::Plan::new(&graph, info, &Default::default())?;
                let visible = 4 * (output_len(len) + if is_random { 0 } else { len });
                let spare = plan.report().final_memory_footprint as usize - visible;
                assert!(plan.report().final_node_count <= launches && spare < len / 50, "{plan}\n{:#}", plan.report());
            }
        }
    }
    Ok(())
}

fn what_follows_a_scan_fuses_in(device: &Device) -> Outcome {
    for len in [1000, 100_003] {
        let mut graph = Graph::new("running digits");
        let (x, sums, y) = (graph.input::<u32>("x", len), graph.temp::<u32>(len), graph.output::<u32>("y", len));
        graph.scan(x, sums);
        graph.map(sums, y, expr!(|sum| sum % 10));
        let plan = kernweld::Plan::new(&graph, &kernweld::Backend::Cuda.typical(), &Default::default())?;
        let spare = plan.report().final_memory_footprint as usize - 8 * len;
        assert!(spare < len, "{plan}\n{:#}", plan.report());

        let mut program = device.compile(&graph)?;
        program.write(x, &vec![3; len])?;
        program.run()?;
        assert_eq!(program.read(y)?, Vec::from_iter((1..=len as u32).map(|count| 3 * count % 10)));
    }
    Ok(())
}

fn products_in_loops_follow_new_buffers(device: &Device) -> Outcome {
    let mut graph = Graph::new("powers");
    let (step, power) = (graph.input::<f32>("step", [2, 2]), graph.output::<f32>("power", [2, 2]));
    let (next, largest, done) = (graph.temp::<f32>([2, 2]), graph.temp::<f32>(1), graph.temp::<u32>(1));
    graph.copy(step, power);
    graph.repeat_until(100, done, |graph, _| {
        graph.matmul(power, step, next).name("advance");
        graph.copy(next, power);
        graph.max(power, largest);
        graph.map(largest, done, expr!(|largest| u32::from(largest > 50.0)));
    });
    let mut program = device.compile(&graph)?;
    for (matrix, wanted) in
        [([1.0, 1.0, 1.0, 0.0], [55.0, 34.0, 34.0, 21.0]), ([2.0, 0.0, 0.0, 1.0], [64.0, 0.0, 0.0, 1.0])]
    {
        program.bind(step, &device.buffer_from(&matrix)?)?;
        program.run()?;
        assert_eq!(program.read(power)?, wanted);
    }
    assert!(program.profile()?.kernels.iter().any(|kernel| kernel.name.contains("advance")));
    Ok(())
}

fn load(nodes: &str) -> kernweld::Result<Graph> {
    let folder = tempfile::tempdir().unwrap();
    let text = format!(
        r#"nodes = [{nodes}]
        params = {{ seed = 3, rate = 0.5 }}
        [buffers]
        x = {{ type = "i32", shape = [2, 3], role = "input", data = [3, -1, 4, -1, 5, 0] }}
        keep = {{ type = "u32", shape = [6], role = "state", data = [1, 0, 2, 0, 2, 9] }}
        turned = {{ type = "i32", shape = [3, 2] }}
        y = {{ type = "i32", shape = [6], role = "output" }}
        z = {{ type = "u32", shape = [3], role = "output" }}"#
    );
    std::fs::write(folder.path().join("graph.toml"), text).unwrap();
    Graph::load(folder.path().join("graph.toml"))
}

fn graph_files_have_each_operation(device: &Device) -> Outcome {
    let mut drawn = Graph::new("drawn");
    let bits = drawn.output::<u32>("z", 3);
    drawn.random(bits, 3);
    let drawn = result(device, &drawn, bits)?;
    let turn = r#"{ op = "transpose", args = { input = "x", output = "turned" } },"#;
    for (nodes, y, z) in [
        (r#"{ op = "sum", args = { input = "x", output = "y[1..3]", axis = -1 } }"#, [0, 6, 4, 0, 0, 0], &[0; 3][..]),
        (r#"{ op = "min", args = { input = "x", output = "y[0..3]", axis = 0 } }"#, [-1, -1, 0, 0, 0, 0], &[0; 3]),
        (r#"{ op = "max", args = { input = "x[0..4]", output = "y[0..1]" } }"#, [4, 0, 0, 0, 0, 0], &[0; 3]),
        (r#"{ op = "argmin", args = { input = "x", output = "z[0..1]" } }"#, [0; 6], &[1, 0, 0]),
        (r#"{ op = "argmax", args = { input = "x", output = "z", axis = 0 } }"#, [0; 6], &[0, 1, 0]),
        (r#"{ op = "scan", args = { input = "x", output = "y" } }"#, [3, 2, 6, 5, 10, 10], &[0; 3]),
        (r#"{ op = "scan", args = { input = "x", output = "y", exclusive = true } }"#, [0, 3, 2, 6, 5, 10], &[0; 3]),
        (
            r#"{ copy = "x", to = "y" }, { op = "sort", args = { keys = "keep", values = "y" } }"#,
            [-1, -1, 3, 4, 5, 0],
            &[0; 3],
        ),
        (
            r#"{ op = "compact", args = { input = "x", output = "y", count = "z[0..1]" } }"#,
            [3, 4, 5, 0, 0, 0],
            &[4, 0, 0],
        ),
        (r#"{ op = "histogram", args = { input = "keep", output = "z" } }"#, [0; 6], &[2, 1, 2]),
        (
            &format!(r#"{turn} {{ op = "matmul", args = {{ a = "x", b = "turned", output = "y[0..4]" }} }}"#),
            [26, -8, -8, 26, 0, 0],
            &[0; 3],
        ),
        (
            r#"{ op = "matmul", args = { a = "x", b = "x[1]", output = "y[0..2]", transpose_b = true } },
               { op = "matmul", args = { a = "x", b = "y[0..2]", output = "y[3..6]", transpose_a = true } }"#,
            [-8, 26, 0, -50, 138, -32],
            &[0; 3],
        ),
        (
            r#"{ op = "top_k", args = { input = "x[0..5]", values = "y[0..3]", indices = "z" } }"#,
            [5, 4, 3, 0, 0, 0],
            &[4, 2, 0],
        ),
        (r#"{ op = "random", args = { output = "z", seed = "seed", distribution = "uniform" } }"#, [0; 6], &drawn),
    ] {
        let mut program = device.compile(&load(nodes)?)?;
        program.run()?;
        assert_eq!((&*program.read::<i32>("y")?, &*program.read::<u32>("z")?), (&y[..], z), "{nodes}");
    }
    Ok(())
}

fn mistakes_are_named(_: &Device) -> Outcome {
    for (op, args, message) in [
        ("summ", "", "unknown library operation `summ`"),
        ("sum", r#"input = "x""#, "`sum` needs the argument `output`"),
        ("sum", r#"input = "x", output = "y", axes = 0"#, "unknown argument `axes`"),
        ("sum", r#"input = "x", output = "y""#, "`sum` needs 1 i32 in `output`, but `y` is i32 of shape [6]"),
        ("sum", r#"input = "x", output = "y", axis = 2"#, "there is no axis 2: `x` is i32 of shape [2, 3]"),
        ("max", r#"input = "x[0..0]", output = "y[0..1]""#, "there is no `max` of no elements"),
        ("argmax", r#"input = "x", output = "y[0..1]""#, "`argmax` needs 1 u32 in `output`"),
        ("scan", r#"input = "x", output = "y", exclusive = 1"#, "`exclusive`"),
        ("sort", r#"keys = "x""#, "`sort` stores to `x`, which is an input"),
        ("sort", r#"keys = "y", values = "z""#, "an element or a row in `values` for each of `keys`"),
        ("sort", r#"keys = "y[0..3]", values = "y[2..5]""#, "which overlap"),
        ("compact", r#"input = "x", keep = "x", output = "y", count = "z""#, "`compact` needs u32 in `keep`"),
        ("histogram", r#"input = "x", output = "z""#, "`histogram` needs u32 in `input`"),
        ("transpose", r#"input = "y", output = "turned""#, "`transpose` needs two dimensions in `input`"),
        ("transpose", r#"input = "turned", output = "turned""#, "`transpose` gives the shape [2, 3]"),
        ("matmul", r#"a = "x", b = "x", output = "y""#, "as many columns in `a` as rows in `b`"),
        ("matmul", r#"a = "x", b = "x", output = "y", transpose_b = 1"#, "`transpose_b`"),
        ("matmul", r#"a = "x", b = "z", output = "y[0..2]""#, "`matmul` needs i32 in `a` and `b`"),
        ("matmul", r#"a = "x[0, 0]", b = "x", output = "y""#, "`matmul` needs an axis"),
        ("top_k", r#"input = "x", values = "y[0..3]", indices = "z""#, "for each of 2 lines"),
        ("top_k", r#"input = "x[0]", values = "y", indices = "keep""#, "from 0 to 3 elements in `values`"),
        ("top_k", r#"input = "x", values = "y[0..2]", indices = "z""#, "`top_k` needs 2 u32 in `indices`"),
        ("random", r#"output = "y", distribution = "normal""#, "normal random numbers are floats"),
        ("random", r#"output = "y", seed = -1"#, "the seed is -1"),
        ("random", r#"output = "y", seed = "rate""#, "the param `rate` is a float"),
    ] {
        let error = assert_fails(load(&format!("{{ op = {op:?}, args = {{ {args} }} }}")), ErrorKind::Input, message);
        assert!(error.to_string().contains("graph.toml:1"), "{error}");
    }
    let mut graph = Graph::new("wrong");
    let (x, y) = (graph.temp::<f32>(4), graph.temp::<f32>(3));
    graph.scan(x, y);
    assert_fails(graph.validate(), ErrorKind::Input, &format!("graphs.rs:{}", line!() - 1));
    Ok(())
}
