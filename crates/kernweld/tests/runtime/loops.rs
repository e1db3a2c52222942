//! The report on loops with an `until`, with and without the optimizer.

use kernweld::{Device, Graph, Program, expr};

use crate::devices::{ALL, Outcome, cases};
use crate::programs::{both, programs};

cases![passes_are_counted on ALL, an_inner_loop_tells_of_its_last_time on ALL];

fn outcomes(program: &Program) -> Vec<(u32, bool, u32)> {
    program.loops().unwrap().iter().map(|report| (report.passes, report.met, report.times_unmet)).collect()
}

fn passes_are_counted(device: &Device) -> Outcome {
    let mut graph = Graph::new("count");
    let (count, done) = (graph.output::<u32>("count", 1), graph.temp::<u32>(1));
    let (goal, most) = (graph.param("goal", 0_u32), graph.param("most", 0_u32));
    let solve = graph.repeat_until(most, done, |graph, _| {
        graph.map(count, count, expr!(|count| count + 1));
        graph.map(count, done, expr!(|count| u32::from(count >= goal)));
    });
    solve.name("solve");
    graph.fill(done, 1);
    for mut program in both(device, &graph) {
        assert_eq!((&*program.loops()?[0].name, outcomes(&program)), ("solve", vec![(0, false, 0)]));
        for (values, expected) in [
            ([5, 10], (5, true, 0)),
            ([10, 10], (10, true, 0)),
            ([99, 70], (70, false, 1)),
            ([1, 0], (0, false, 1)),
            ([1, 1], (1, true, 1)),
        ] {
            program.set(goal, values[0])?;
            program.set(most, values[1])?;
            program.submit()?;
            assert_eq!(outcomes(&program), [expected], "{values:?}");
        }
    }
    Ok(())
}

fn an_inner_loop_tells_of_its_last_time(device: &Device) -> Outcome {
    // The inner loop is met in pass `5 - outer`, from 0. An `override` has the outer one unrolled.
    for unrolls in ["0", "'outer'"] {
        let text = format!(
            "buffers.done = {{ type = 'u32', shape = [1] }}
            nodes = [{{ repeat = 4, counter = 'outer', body = [{{ repeat = 4, counter = 'i', until = 'done', body = [
                {{ kernel = 'k:put', groups = [1], args = {{ at = 0, value = 1, K = {unrolls} }} }},
                {{ fill = 'done', value = 'max(i + outer - 4, 0)' }}] }}] }}]"
        );
        for mut program in programs(device, &text) {
            program.run()?;
            assert_eq!(outcomes(&program), [(3, true, 2)], "{unrolls}");
        }
    }
    Ok(())
}
