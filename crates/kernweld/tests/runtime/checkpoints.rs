//! Saving and resuming programs, and what else carries between runs or tells of them.

use kernweld::{Checkpoint, Checkpointer, Device, ErrorKind, Graph, ImageRange, expr};

use crate::HOST;
use crate::devices::{ALL, Outcome, assert_fails, cases};
use crate::programs::both;

cases![
    a_program_goes_on_with_the_same_bits on ALL,
    a_staged_checkpoint_outlives_a_failed_run on HOST,
    setup_does_not_discard_what_was_written on ALL,
    buffers_move_in_pieces on ALL,
    a_buffer_has_a_range on &["reference"],
];

/// Two states that change places an odd number of times a run, with set-up, a param and the run's number.
fn walk(factor: u32) -> Graph {
    let mut graph = Graph::new("walk");
    let (a, b) = (graph.state::<u32>("a", 300), graph.state::<u32>("A", 300));
    let (run, step, passes) = (graph.run_number(), graph.param("step", 1_u32), graph.param("passes", 3_u32));
    graph.setup(|graph| _ = graph.fill(a, 5));
    graph.repeat(passes, |graph, _| {
        graph.zip(a, b, b, expr!(|a, b| (factor * a + b + run + step) % 10_007));
        graph.swap(a, b);
    });
    graph
}

fn a_program_goes_on_with_the_same_bits(device: &Device) -> Outcome {
    let (folder, [mut whole, mut resumed]) = (tempfile::tempdir()?, both(device, &walk(3)));
    whole.set("step", 7_u32)?;
    for before in [0, 2] {
        (0..before).try_for_each(|_| whole.submit().map(drop))?;
        whole.save(&folder)?;
        resumed.resume(&Checkpoint::open(&folder)?)?;
        for program in [&mut whole, &mut resumed] {
            (0..2).try_for_each(|_| program.run())?;
        }
        assert_eq!([resumed.read::<u32>("a")?, resumed.read("A")?], [whole.read::<u32>("a")?, whole.read("A")?]);
        assert_eq!(resumed.next_run(), 2 + 2 * before);
    }
    let other = Device::open("reference")?.compile(&walk(4))?.resume(&Checkpoint::open(&folder)?);
    assert_fails(other, ErrorKind::Input, "from another graph, `walk`");
    Ok(())
}

fn a_staged_checkpoint_outlives_a_failed_run(device: &Device) -> Outcome {
    let (folder, mut program) = (tempfile::tempdir()?, device.compile(&walk(3))?);
    program.run()?;
    let (before, mut keeper) = (program.read::<u32>("a")?, Checkpointer::open(&folder)?);
    keeper.stage(&program)?;
    assert_fails(Checkpoint::open(&folder), ErrorKind::Input, "there is none");
    assert_fails(program.save(&folder), ErrorKind::Input, "another program");
    program.set("passes", u32::MAX)?;
    program.set_timeout(Some(std::time::Duration::from_millis(50)));
    assert_fails(program.run(), ErrorKind::Timeout, "timed out");
    assert_fails(keeper.save(&program), ErrorKind::NoResult, "holds no result");
    keeper.commit()?;
    program.resume(&Checkpoint::open(&folder)?)?;
    assert_eq!((program.read::<u32>("a")?, program.next_run()), (before, 1));
    assert_eq!(folder.path().read_dir()?.count(), 2);
    Ok(())
}

fn setup_does_not_discard_what_was_written(device: &Device) -> Outcome {
    let mut program = device.compile(&walk(3))?;
    program.set("passes", 0_u32)?;
    program.write("A", &[1_u32; 300])?;
    program.write("a", &[1_u32; 300])?;
    assert_fails(program.run(), ErrorKind::Input, "set-up overwrites `a` in `fill a`");
    assert_eq!(program.read::<u32>("a")?, [1; 300]);
    program.allow_setup_to_overwrite("a");
    program.run()?;
    assert_eq!([program.read::<u32>("a")?, program.read("A")?], [[5; 300], [1; 300]]);
    Ok(())
}

fn buffers_move_in_pieces(device: &Device) -> Outcome {
    let mut graph = Graph::new("bytes");
    graph.state::<u8>("a", 11);
    let (mut program, mut piece) = (device.compile(&graph)?, [9; 6]);
    program.read_bytes_at("a", 5, &mut piece)?;
    assert_eq!(piece, [0; 6]);
    program.write_bytes_at("a", 7, &[3, 4, 5, 6])?;
    program.write_bytes_at("a", 5, &[1, 2])?;
    program.read_bytes_at("a", 4, &mut piece)?;
    assert_eq!(piece, [0, 1, 2, 3, 4, 5]);
    assert_fails(program.read_bytes_at("a", 6, &mut piece), ErrorKind::Input, "has 11 bytes");
    assert_fails(program.write_bytes_at("a", u64::MAX, &piece), ErrorKind::Input, "has 11 bytes");
    Ok(())
}

fn a_buffer_has_a_range(_: &Device) -> Outcome {
    let mut graph = Graph::new("picture");
    let picture = graph.output::<f32>("picture", [2, 2]);
    graph.set_range(picture, -1.0..=1.0);
    assert_eq!(graph.buffer("picture")?.range, Some(ImageRange::Fixed { black: -1.0, white: 1.0 }));
    graph.set_range(picture, 0.0..=f64::NAN);
    assert_fails(graph.validate(), ErrorKind::Input, "two finite ends");
    Ok(())
}
