//! Tuning by measurement. Which way wins is the device's business; these check what has to hold whichever does.

use kernweld::prelude::*;

use crate::devices::{Outcome, cases};

cases![changes_no_result_and_is_cached on &["cpu", "vulkan", "cuda", "metal", "dx12"]];

const SIDE: usize = 512;

#[kernel]
fn stir(from: &[u32], to: &mut [u32], salt: u32) {
    let (x, y) = (thread::x(), thread::y());
    let beside = from[y * SIDE + (x + 1) % SIDE];
    to[y * SIDE + x] = (beside ^ from[(y + 1) % SIDE * SIDE + x]) * 3 + salt;
}

fn changes_no_result_and_is_cached(device: &Device) -> Outcome {
    let mut graph = Graph::new("stirred");
    let (field, next) = (graph.state::<u32>("field", SIDE * SIDE), graph.temp::<u32>(SIDE * SIDE));
    let salt = graph.param("salt", 1_u32);
    graph.repeat(4, |graph, _| {
        graph.launch([SIDE, SIDE], stir(field, next, salt));
        graph.copy(next, field);
    });
    let [mut tuned, mut plain, mut later] = [(); 3].map(|()| device.compile(&graph).unwrap());
    for program in [&mut tuned, &mut plain, &mut later] {
        program.write(field, &(0..(SIDE * SIDE) as u32).collect::<Vec<_>>())?;
        program.set(salt, 7)?;
        program.run()?;
    }

    let tuning = tuned.tune()?;
    assert!(!tuning.trials.is_empty() && tuning.time_ms <= tuning.default_time_ms, "{tuning:?}");
    let again = later.tune()?;
    assert!(again.from_cache && again.trials.len() == tuning.trials.len(), "{again:?}");
    assert_eq!(tuned.plan().to_string(), later.plan().to_string());
    for program in [&mut tuned, &mut plain, &mut later] {
        program.run()?;
    }
    assert!(tuned.read(field)? == plain.read(field)? && later.read(field)? == plain.read(field)?);
    Ok(())
}
