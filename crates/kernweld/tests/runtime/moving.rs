//! Loops, seeds, fills and library operations that follow params and counters, where no loop can be unrolled.

use kernweld::{Device, Graph, f16};

use crate::devices::{ALL, Outcome, cases};
use crate::programs::{both, expect, programs};

cases![
    inner_counts_follow_counters on ALL,
    a_negative_count_is_zero_however_its_loop_runs on ALL,
    seeds_and_fills_follow_counters on ALL,
    reductions_take_ranges_that_move on ALL,
    other_operations_take_ranges_that_move on ALL,
    operations_take_cut_ranges_however_their_loop_runs on ALL,
    flags_and_grids_take_ranges_that_move on ALL,
    a_sort_leaves_what_is_past_its_range on ALL,
    the_builder_follows_counters_too on ALL,
];

/// `t` counts to 3, in a loop whose count is a param.
fn looped(body: &str) -> String {
    format!(
        "params = {{ p = 4, live = 3 }}
        buffers.u = {{ type = 'u32', shape = [8], role = 'input', data = [0, 1, 0, 1, 1, 1, 2, 1] }}
        buffers.m = {{ type = 'i32', shape = [4, 2], role = 'input', data = [5, -2, 7, -4, 3, -6, 9, -1] }}
        buffers.grids = {{ type = 'u32', shape = [4], role = 'input', data = [2, 1, 1, 1] }}
        buffers.done = {{ type = 'u32', shape = [1] }}
        nodes = [{{ repeat = 'p', counter = 't', body = [{body}] }}]"
    )
}

const TALLY: &str = "{ kernel = 'k:put', groups = [1], args = { at = 't', value = 's + 1' } }";

fn inner_counts_follow_counters(device: &Device) -> Outcome {
    let inner = |count: &str| format!("{{ repeat = '{count}', counter = 's', body = [{TALLY}] }}");
    expect(device, &looped(&inner("2 * t - 1")), [0, 1, 6, 15, 0, 0, 0, 0])?;
    // The second count may take the memory of the first loop's counter.
    expect(device, &looped(&format!("{}, {}", inner("p - t"), inner("t + 1"))), [11, 9, 9, 11, 0, 0, 0, 0])?;
    let nested = format!("{{ repeat = 't + 1', counter = 'r', body = [{}] }}", inner("t - r"));
    expect(device, &looped(&nested), [0, 1, 4, 10, 0, 0, 0, 0])?;

    // Passes that wgpu records past the end must not take what `done` or a temporary left for their count.
    let body = format!(
        "{}, {{ fill = 'big', value = 't + 4000000000' }}, {{ copy = 'big', to = 'y[7..8] as u32' }},
        {{ fill = 'done', value = 't / 2' }}",
        inner("t + 1")
    );
    let text = looped(&body).replace("repeat = 'p'", "repeat = 1000, until = 'done'");
    let text = format!("buffers.big = {{ type = 'u32', shape = [1] }}\n{text}");
    expect(device, &text, [1, 3, 6, 0, 0, 0, 0, 4_000_000_002_u32 as i32])?;

    let ended = format!(
        "{{ repeat = '40 * t', until = 'done', counter = 's', body = [{TALLY}, {{ fill = 'done', value = 's / 44' }}] }}"
    );
    expect(device, &looped(&ended), [0, 820, 1035, 1035, 0, 0, 0, 0])?;
    for mut program in programs(device, &looped(&inner("t + 1"))) {
        assert!(program.check()?.passed());
    }
    Ok(())
}

fn a_negative_count_is_zero_however_its_loop_runs(device: &Device) -> Outcome {
    for (count, unroller) in [("'p'", ""), ("4", ""), ("4", ", args.K = 't'")] {
        let body = format!(
            "{{ kernel = 'k:count', groups = ['2 * t - 3']{unroller} }},
            {{ repeat = 't + 2 - p', body = [{{ kernel = 'k:put', groups = [1], args = {{ at = 7, value = 1 }} }}] }}"
        );
        expect(device, &looped(&body).replace("'p',", &format!("{count},")), [2, 1, 1, 0, 0, 0, 0, 1])?;
    }
    Ok(())
}

fn operations_take_cut_ranges_however_their_loop_runs(device: &Device) -> Outcome {
    // The inner count unrolls the loop, unless that one's count is a param.
    for count in ["'p',", "4,"] {
        let graph = |operation: &str| {
            looped(&format!("{{ repeat = 't + 1', body = [{{ {operation} }}] }}")).replace("'p',", count)
        };
        let scan = "op = 'scan', args = { input = 'm[2 * t + 1..2 * t + 3]', output = 'y[2 * t..2 * t + 2]' }";
        expect(device, &graph(scan), [-2, 5, -4, -1, -6, 3, -1, -1])?;
        let least = "op = 'min', args = { input = 'm[0..t]', output = 'y[3 * t..3 * t + 1]' }";
        expect(device, &graph(least), [i32::MAX, 0, 0, 5, 0, 0, -2, 0])?;
    }
    Ok(())
}

fn seeds_and_fills_follow_counters(device: &Device) -> Outcome {
    let draw =
        |range: &str, seed: &str| format!("{{ op = 'random', args = {{ output = 'y[{range}]', seed = '{seed}' }} }}");
    let draws = (0..4_u64).map(|t| draw(&format!("{}..{}", 2 * t, 2 * t + 2), &((t << 33) + 4).to_string()));
    let [mut fixed, _] = programs(device, &format!("nodes = [{}]", Vec::from_iter(draws).join(", ")));
    fixed.run()?;
    let y = fixed.read::<i32>("y")?.try_into().unwrap();
    expect(device, &looped(&draw("2 * t..2 * t + 2", "(t << 33) + p")), y)?;

    let fills = "{ fill = 'y[7..8]', value = 'live' }, { fill = 'y[t..6]', value = '10 * t - p' }";
    expect(device, &looped(fills), [-4, 6, 16, 26, 26, 26, 0, 3])
}

fn reductions_take_ranges_that_move(device: &Device) -> Outcome {
    let cases = [
        ("sum", "input = 'x[0..3 * t]', output = 'y[t..t + 1]'", [0, 6, 21, 36, 0, 0, 0, 0]),
        ("sum", "input = 'x[0..p - t]', output = 'y[3 * t..3 * t + 1]'", [10, 0, 0, 6, 0, 0, 3, 0]),
        ("min", "input = 'x[3 * t..3 * t + 3]', output = 'y[t..t + 1]'", [1, 4, 7, i32::MAX, 0, 0, 0, 0]),
        ("max", "input = 'm[2 * t + 1..2 * t + 2]', output = 'y[t..t + 1]'", [-2, -4, -6, -1, 0, 0, 0, 0]),
        ("argmin", "input = 'm[t..t + live]', output = 'y[t..t + 1] as u32'", [1, 2, 1, 2, 0, 0, 0, 0]),
        (
            "sum",
            "input = 'm[0..2 * (t + 1)]', output = 'y[2 * t..2 * t + 2]', axis = 0",
            [5, -2, 12, -6, 15, -12, 24, -13],
        ),
        ("max", "input = 'm[0..2 * live]', output = 'y[0..live]', axis = 1", [5, 7, 3, 0, 0, 0, 0, 0]),
    ];
    cases
        .iter()
        .try_for_each(|(op, args, y)| expect(device, &looped(&format!("{{ op = '{op}', args = {{ {args} }} }}")), *y))
}

fn other_operations_take_ranges_that_move(device: &Device) -> Outcome {
    let cases = [
        ("scan", "input = 'x[t..t + live]', output = 'y[1..1 + live]'", [9, 4, 9, 15, 9, 9, 9, 9]),
        ("histogram", "input = 'u[0..t + 4]', output = 'y[0..live] as u32'", [2, 4, 1, 9, 9, 9, 9, 9]),
        (
            "compact",
            "input = 'm[0..2 * (t + 1)]', keep = 'u[0..t + 1]', output = 'y[0..2 * live]', count = 'y[t + 4..t + 5] as u32'",
            [7, -4, 9, -1, 9, 9, 9, 2],
        ),
        ("transpose", "input = 'm[2 * t - 4..2 * t]', output = 'y[t..t + 4]'", [9, 9, 9, 7, 3, -4, -6, 9]),
        (
            "matmul",
            "a = 'm[0..2 * live]', b = 'm[2 * t - 2..2 * t + 2]', output = 'y[0..2 * live]'",
            [-3, -28, -15, -38, -45, -12, 9, 9],
        ),
    ];
    for (op, args, y) in cases {
        let text = looped(&format!("{{ fill = 'y', value = 9 }}, {{ op = '{op}', args = {{ {args} }} }}"));
        expect(device, &text, y)?;
    }
    Ok(())
}

fn flags_and_grids_take_ranges_that_move(device: &Device) -> Outcome {
    expect(device, &looped("{ kernel = 'k:count', indirect = 'grids[t..t + 3]' }"), [2, 1, 0, 0, 0, 0, 0, 0])?;
    // The flag may follow the loop's own counter, and one that is cut off is 0.
    let inner = format!("{{ repeat = 3, counter = 's', until = 'u[4 * t + s - 1..4 * t + s]', body = [{TALLY}] }}");
    expect(device, &looped(&inner), [6, 1, 1, 6, 0, 0, 0, 0])
}

fn a_sort_leaves_what_is_past_its_range(device: &Device) -> Outcome {
    let mut graph = Graph::new("sort");
    let (keys, values, live) =
        (graph.state::<f32>("keys", 6), graph.state::<[u32; 2]>("values", 7), graph.param("live", 0));
    let (some_keys, some_values) = (graph.range(keys, 0, live), graph.range(values, 1, live + 1));
    graph.sort_by_key(some_keys, some_values);
    let given = [3.0, f32::NAN, f32::INFINITY, -1.0, 3.0, -5.0];
    for mut program in both(device, &graph) {
        for (count, order) in [(5, [3, 0, 4, 2, 1, 5]), (0, [0, 1, 2, 3, 4, 5]), (9, [5, 3, 0, 4, 2, 1])] {
            program.write(keys, &given)?;
            program.write(values, &[9, 0, 1, 2, 3, 4, 5].map(|i| [i, 10 * i]))?;
            program.set(live, count)?;
            program.run()?;
            assert!(program.read(keys)?.into_iter().map(f32::to_bits).eq(order.map(|i| given[i as usize].to_bits())));
            assert_eq!(program.read(values)?, [&[[9, 90]], &order.map(|i: u32| [i, 10 * i])[..]].concat());
        }
    }
    Ok(())
}

fn the_builder_follows_counters_too(device: &Device) -> Outcome {
    let mut graph = Graph::new("history");
    let (halves, history) = (graph.temp::<f16>(5), graph.state::<f16>("history", 3));
    let (passes, run, level) = (graph.output::<u32>("passes", 3), graph.run_number(), graph.param("level", f16::ONE));
    graph.fill(halves, level);
    let (some, total) = (graph.range(halves, 0, run * 2 + 1), graph.range(history, run, run + 1));
    graph.sum(some, total);
    graph.repeat(3, |graph, outer| {
        let (count, last) = (graph.derive::<u32>(outer * outer + run), graph.range(passes, outer, outer + 1));
        graph.repeat(count, |graph, inner| _ = graph.fill(last, inner));
    });
    for mut program in both(device, &graph) {
        program.run()?;
        program.set(level, f16::from_f32(0.5))?;
        program.run()?;
        assert_eq!(program.read(history)?, [1.0, 1.5, 0.0].map(f16::from_f32));
        assert_eq!(program.read(passes)?, [0, 1, 4]);
    }
    Ok(())
}
