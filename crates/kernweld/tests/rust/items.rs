//! Buffers of structs and vectors: which types reach them, and how messages count in them.

use kernweld::ErrorKind::Input;
use kernweld::prelude::*;

use crate::{Outcome, REFERENCE, assert_fails};

crate::cases! {
    another_struct_must_have_the_same_layout on REFERENCE,
    a_cast_leaves_nothing_over on REFERENCE,
    messages_count_items on REFERENCE,
    findings_name_the_member on REFERENCE,
}

#[derive(Clone, Copy, Data)]
#[repr(C)]
struct Dot {
    place: Vec2,
    id: u32,
}

fn another_struct_must_have_the_same_layout(device: &Device) -> Outcome {
    #[derive(Clone, Copy, Data)]
    #[repr(C)]
    struct Alike(f32, f32, u32);
    #[derive(Clone, Copy, Data)]
    #[repr(C)]
    struct Reordered(u32, Vec2);
    #[derive(Clone, Copy, Data)]
    #[repr(C)]
    struct Shorter(f32, u32);

    let mut graph = Graph::new("g");
    let dots = graph.state::<Dot>("dots", 2);
    let mut program = device.compile(&graph)?;
    program.write(dots, &[Dot { place: Vec2::ONE, id: 7 }; 2])?;
    assert_eq!((program.read::<Alike>("dots")?[1].2, program.read::<u32>("dots")?[5]), (7, 7));

    let reordered = "`dots` holds structs with a f32 at byte 0, and this type has not";
    assert_fails(program.read::<Reordered>("dots"), Input, reordered);
    assert_fails(program.run_on(Slices::new().output("dots", &mut [Reordered(0, Vec2::ONE); 2])), Input, reordered);
    assert_fails(program.read::<Shorter>("dots"), Input, "holds structs of 12 bytes, and this type has 8");
    graph.find_buffer::<Reordered>("dots");
    assert_fails(graph.validate(), Input, reordered);
    Ok(())
}

fn a_cast_leaves_nothing_over(device: &Device) -> Outcome {
    let mut graph = Graph::new("g");
    let four = graph.output::<f32>("four", 4);
    graph.fill(four.slice(1..).cast::<Vec3>(), Vec3::ONE);
    let mut program = device.compile(&graph)?;
    program.run()?;
    assert_eq!(program.read(four)?, [0.0, 1.0, 1.0, 1.0]);

    let uneven = "`four` has 16 bytes, which are no whole number of items of 12";
    let mut found = graph.clone();
    found.find_buffer::<Vec3>("four");
    graph.fill(four.cast::<Vec3>(), Vec3::ONE);
    [found, graph].iter().for_each(|graph| _ = assert_fails(graph.validate(), Input, uneven));
    Ok(())
}

fn messages_count_items(device: &Device) -> Outcome {
    let mut graph = Graph::new("g");
    let (points, dots) = (graph.input::<Vec2>("points", 10), graph.state::<Dot>("dots", 9));
    assert_fails(device.compile(&graph)?.write(points, &[Vec2::ONE; 9]), Input, "takes 10 elements, and was given 9");
    graph.copy(dots.slice(..3), dots.slice(5..));
    assert_fails(graph.validate(), Input, "`dots[5..9]` has 4 structs");
    Ok(())
}

fn findings_name_the_member(device: &Device) -> Outcome {
    #[kernel]
    fn crowd(dots: &mut [Dot]) {
        dots[1].place.y = thread::x() as f32;
    }

    let mut graph = Graph::new("g");
    let dots = graph.state::<Dot>("dots", 2);
    graph.launch(2, crowd(dots));
    let race = device.compile(&graph)?.check()?.findings.remove(0);
    assert_eq!((race.element, race.member.as_deref()), (Some(1), Some(".place[1]")));
    assert!(race.message.contains("race for `dots[1].place[1]`"), "{}", race.message);
    Ok(())
}
