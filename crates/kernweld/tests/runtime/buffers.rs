//! Buffers and slices.

use kernweld::ErrorKind::{Input, NoResult, Unsupported};
use kernweld::{Device, Slices};

use crate::{ALL, HOST, Outcome, assert_fails, cases, graphs};

cases![
    ranges_need_no_alignment on ALL,
    slices_are_copied_on_the_device on ALL,
    large_transfers_go_in_pieces on ALL,
    a_program_has_ranges on ALL,
    a_bound_output_starts_as_zero on ALL,
    wrong_buffers_are_refused on ALL,
    slices_stand_for_buffers on ALL,
    slices_are_used_in_place on HOST,
    duplicates_are_apart on ALL,
];

fn ranges_need_no_alignment(device: &Device) -> Outcome {
    let (mut random, mut expected, buffer) = (fastrand::Rng::with_seed(4), [0_u8; 45], device.buffer::<u8>(45)?);
    for _ in 0..100 {
        let [written, read] = [(); 2].map(|()| {
            let start = random.usize(..=45);
            start..random.usize(start..=45)
        });
        random.fill(&mut expected[written.clone()]);
        buffer.write(written.start, &expected[written])?;
        assert_eq!(buffer.read(read.clone())?, expected[read]);
    }
    assert_fails(buffer.write(44, &[1, 2]), Input, "44..46 is not inside");
    assert_fails(buffer.write(usize::MAX, &[1, 2]), Input, "is not inside");
    assert_fails(buffer.read(..=usize::MAX), Input, "which has 45 elements");
    assert_fails(device.buffer::<f64>(usize::MAX), Unsupported, "in one buffer");
    assert_eq!((buffer.read(..)?, device.buffer::<f32>(0)?.read(..)?), (expected.to_vec(), Vec::new()));
    Ok(())
}

fn slices_are_copied_on_the_device(device: &Device) -> Outcome {
    let mut random = fastrand::Rng::with_seed(5);
    let mut expected = [(); 2].map(|()| (0..48).map(|_| random.u8(..)).collect::<Vec<_>>());
    let buffers = [device.buffer_from(&expected[0])?, device.buffer_from(&expected[1])?];
    for round in 0..60 {
        // Whole words take another way on wgpu.
        let unit = [1, 4][round % 2];
        let len = unit * random.usize(..=48 / unit);
        let [(from, start), (to, place)] =
            [(); 2].map(|()| (random.usize(..2), unit * random.usize(..=(48 - len) / unit)));
        buffers[to].slice(place..place + len)?.copy_from(buffers[from].slice(start..)?.slice(..len)?)?;
        let moved = expected[from][start..start + len].to_vec();
        expected[to][place..place + len].copy_from_slice(&moved);
        assert_eq!(buffers[to].read(..)?, expected[to]);
    }
    let part = buffers[0].slice(4..7)?;
    part.write(&[7, 8, 9])?;
    let apart = part.to_buffer()?;
    buffers[0].copy_from(&buffers[1])?;
    assert_eq!((apart.read(..)?, part.read()?), (vec![7, 8, 9], expected[1][4..7].to_vec()));

    assert_fails(part.slice(2..4), Input, "2..4 is not inside the slice, which has 3 elements");
    assert_fails(part.copy_from(&buffers[1]), Input, "has 3 elements, and was given 48");
    assert_fails(part.copy_from(&Device::open("reference")?.buffer(3)?), Input, "another device");
    Ok(())
}

fn large_transfers_go_in_pieces(device: &Device) -> Outcome {
    let mut data = vec![0_u8; (70 << 20) + 3];
    data.chunks_mut(4099).zip((0..=255).cycle()).for_each(|(chunk, byte)| chunk.fill(byte));
    let (buffer, mut back) = (device.buffer::<u8>(data.len() + 1)?, vec![0; data.len() - 1]);
    buffer.write(1, &data)?;
    buffer.read_into(2, &mut back)?;
    assert!(back == data[1..] && buffer.read(..1)? == [0]);
    Ok(())
}

fn a_program_has_ranges(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::affine(6))?;
    assert_fails(program.read::<u32>("y"), NoResult, "`y` holds no result");
    assert_fails(program.run(), Input, "`x` has no contents");
    program.write_range("x", 2, &[10_u32, 20])?;
    program.run()?;
    assert_eq!(program.read_range::<u32>("y", 1..5)?, [1, 21, 41, 1]);
    assert_eq!(program.read_range::<[u32; 2]>("y", 1..)?, [[21, 41], [1, 1]]);
    assert_fails(program.read::<[u32; 4]>("y"), Input, "no whole number");
    assert_fails(program.read::<f32>("y"), Input, "`y` holds u32, not f32");
    assert_fails(program.write("x", &[1_u32; 5]), Input, "takes 6 elements, and was given 5");
    assert_fails(program.read_range::<u32>("y", 4..7), Input, "not inside `y`");
    Ok(())
}

fn a_bound_output_starts_as_zero(device: &Device) -> Outcome {
    for (start, end) in [(8, 40), (1, 2), (5, 99), (37, 37), (0, 101)] {
        let range = format!(r#"threads = [101], args = {{ y = "y[{start}..{end}]" }}"#);
        let toml = graphs::affine_toml(101).replace("threads = [101]", &range);
        let (mut program, y) = (device.compile(&graphs::load("partial", &toml))?, device.buffer::<u32>(101)?);
        let expected: Vec<u32> = (0..101).map(|i| if (start..end).contains(&i) { 3 } else { 0 }).collect();
        program.write("x", &[1_u32; 101])?;
        program.bind("y", &y)?;
        for _ in 0..2 {
            let mut slice = vec![9_u32; 101];
            y.write(0, &slice)?;
            let mut duplicate = program.duplicate()?;
            duplicate.run()?;
            assert_eq!(duplicate.read::<u32>("y")?, expected);
            program.run()?;
            program.run_on(Slices::new().output("y", &mut slice))?;
            assert_eq!((&y.read(..)?, &slice), (&expected, &expected));
        }
    }
    Ok(())
}

fn wrong_buffers_are_refused(device: &Device) -> Outcome {
    let (mut program, x) = (device.compile(&graphs::affine(4))?, device.buffer_from(&[1_u32; 4])?);
    assert_fails(program.bind("x", &device.buffer::<u32>(5)?), Input, "takes 4 elements, and was given 5");
    assert_fails(program.bind("x", &device.buffer::<i32>(4)?), Input, "holds u32, not i32");
    assert_fails(program.bind("x", &Device::open("reference")?.buffer::<u32>(4)?), Input, "another device");
    assert_fails(program.bind("z", &x), Input, "there is no buffer `z`");
    program.bind("x", &x)?;
    program.bind("y", &x)?;
    assert_fails(program.run(), Input, "`x` and `y` are bound to one buffer");
    assert_eq!(x.read(..)?, [1; 4]);
    Ok(())
}

fn slices_stand_for_buffers(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::accumulate(5, "1"))?;
    program.write("count", &[100_u32; 5])?;
    let (x, mut count, mut y) = ([0_u32, 1, 2, 3, 4, 5], [10_u32; 6], [7_u32; 6]);
    // One of the two offsets is not a multiple of 8 bytes.
    for at in [0, 1] {
        let (x, count, y) = (&x[at..][..5], &mut count[at..][..5], &mut y[at..][..5]);
        let sums: Vec<u32> = count.iter().zip(x).map(|(count, x)| count + x).collect();
        program.run_on(Slices::new().input("x", x).output("count", count).output("y", y))?;
        assert_eq!((&*count, y.to_vec()), (&sums[..], sums.iter().map(|sum| sum + 1).collect()));
    }
    assert_fails(program.run_on(Slices::new().input("count", &x[..5])), Input, "as an output");
    assert_fails(program.run_on(Slices::new().output("x", &mut y[..5])), Input, "has the role `input`");
    assert_fails(program.run_on(Slices::new().input("x", &x[..5]).input("x", &x[1..])), Input, "two slices");
    assert_fails(program.run(), Input, "`x` has no contents");
    assert_eq!(program.read::<u32>("count")?, [100; 5]);
    Ok(())
}

fn slices_are_used_in_place(device: &Device) -> Outcome {
    let (x, mut y) = (vec![4_u32; 1000], vec![0_u32; 1000]);
    device.compile(&graphs::affine(1000))?.run_on(Slices::new().input("x", &x).output("y", &mut y))?;
    assert_eq!((y, device.pool().statistics().total_allocations), (vec![9; 1000], 0));
    Ok(())
}

fn duplicates_are_apart(device: &Device) -> Outcome {
    let buffer = device.buffer_from(&[1.5_f32, 2.5, 3.5])?;
    let copy = buffer.duplicate()?;
    buffer.write(0, &[0.0])?;
    assert_eq!((buffer.read(..)?, copy.read(..)?), (vec![0.0, 2.5, 3.5], vec![1.5, 2.5, 3.5]));
    Ok(())
}
