//! Textures in Rust kernels.

use kernweld::ErrorKind::Input;
use kernweld::prelude::*;
use kernweld::texture::{Address, Filter, Mips, Sampler, Texture, TextureFormat};
use kernweld::{CompileOptions, Plan, Role};

use crate::{ALL, Outcome, REFERENCE, assert_fails};

crate::cases! {
    a_texture_between_two_kernels_vanishes_and_still_rounds on ALL,
    levels_and_layers_are_sampled on ALL,
    a_format_of_another_type_is_refused on REFERENCE,
}

#[kernel]
fn scale(src: &Texture<f32, 2>, factor: f32, dst: &mut Texture<f32, 2>) {
    let [y, x] = thread::index();
    dst.store([y, x], src.load([y, x]) * factor);
}

fn a_texture_between_two_kernels_vanishes_and_still_rounds(device: &Device) -> Outcome {
    let mut graph = Graph::new("levels");
    let [a, b, c] = [("a", Role::Input), ("b", Role::Temp), ("c", Role::Output)]
        .map(|(name, role)| graph.texture(name, role, TextureFormat::Rgba8Unorm, [8, 8]));
    graph.launch_over(b, scale(a, 0.2, b));
    graph.launch_over(c, scale(b, 5.0, c));
    let plan = Plan::new(&graph, device.info(), &CompileOptions::default())?;
    assert_eq!((plan.report().final_node_count, plan.report().final_memory_footprint), (1, 2 * 256));

    let mut program = device.compile(&graph)?;
    program.write(a, &(0..=255).collect::<Vec<u8>>())?;
    program.run()?;
    assert_eq!(program.read::<u8>(c)?, (0..256).map(|code| ((code + 2) / 5 * 5) as u8).collect::<Vec<_>>());
    Ok(())
}

fn levels_and_layers_are_sampled(device: &Device) -> Outcome {
    #[kernel]
    fn probe(src: &Texture<f32, 3>, seen: &mut [f32]) {
        const SMOOTH: Sampler = Sampler::new(Filter::Linear, Address::Repeat);
        let (middle, [layers, _, width]) = (Vec2::new(0.5, 0.5), src.level(1).shape());
        seen[0] = src.sample(SMOOTH, (1, middle)).x;
        seen[1] = src.sample_level(SMOOTH, (0, middle), 0.5).x;
        seen[2] = src.level(1).load([1, 0, 0]).x;
        seen[3] = src.gather(SMOOTH, (1, middle), 0).x;
        seen[4] = src.sample_compare(SMOOTH, (0, middle), 2.5);
        seen[5] = (100 * layers + 10 * width + src.levels() as i32) as f32;
    }
    let mut graph = Graph::new("probe");
    let src = graph.texture_with_mips("src", Role::Input, TextureFormat::R32Float, [2, 2, 2], Mips::Flat(2));
    let seen = graph.output::<f32>("seen", 6);
    graph.launch(1, probe(src, seen));
    let mut program = device.compile(&graph)?;
    program.write(src, &[0.0_f32, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 20.5, 30.0])?;
    program.run()?;
    assert_eq!(program.read(seen)?, [5.5, 11.0, 30.0, 6.0, 0.25, 212.0]);
    Ok(())
}

fn a_format_of_another_type_is_refused(device: &Device) -> Outcome {
    let mut graph = Graph::new("mismatch");
    let src = graph.texture("counts", Role::Input, TextureFormat::R32Uint, [2, 2]);
    let dst = graph.texture("dst", Role::Output, TextureFormat::R32Float, [2, 2]);
    graph.launch_over(dst, scale(src, 1.0, dst));
    assert_fails(device.compile(&graph), Input, "r32uint");

    let mut graph = Graph::new("swizzled");
    let src = graph.texture("src", Role::Input, TextureFormat::Rgba8Unorm, [2, 2]);
    let dst = graph.texture("dst", Role::Output, TextureFormat::Bgra8Unorm, [2, 2]);
    graph.copy(src.texels::<u8>(), dst.texels::<u8>());
    assert_fails(device.compile(&graph), Input, "`dst` is bgra8unorm [2, 2]");
    Ok(())
}
