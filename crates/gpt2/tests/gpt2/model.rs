//! The model's logits, draws and memory.

use std::num::NonZero;

use gpt2::Sampling;
use kernweld::prelude::*;
use kernweld::{bf16, f16};
use safetensors::Dtype;

use crate::devices::{ALL, Outcome, cases};
use crate::folder::{Folder, GREEDY, SMALL, Sizes};
use crate::plain;

cases![
    logits_match_in_f32 on ALL,
    logits_match_in_f16 on ALL,
    files_of_narrow_floats_and_bare_names_load on &["reference"],
    tensors_of_several_pieces_load on &["cpu"],
    draws_follow_the_softmax_of_the_likeliest on ALL,
    memory_is_little_more_than_weights_and_caches on ALL,
    steps_outside_the_model_are_refused on &["reference"],
];

/// It fills the context.
const TEXT: [u32; SMALL.context] = [7, 100, 0, 42, 42, 13, 99, 1, 58, 7];

/// Rounds the folder's numbers but not its file, since the loader is to round them in the same way.
fn round<T: Float>(folder: &mut Folder) {
    for x in folder.tensors.values_mut().flat_map(|(_, numbers)| numbers) {
        *x = x.cast::<T>().cast();
    }
}

fn compare<T: Float>(device: &Device, folder: &Folder, sizes: Sizes, tolerance: f64) -> Outcome {
    let mut model = folder.load::<T>(device, TEXT.len(), GREEDY)?;
    for (position, expected) in plain::logits(&folder.tensors, sizes, &TEXT).iter().enumerate() {
        let next = model.step(TEXT[position])?;
        let found: Vec<f64> = model.program.read::<f32>("logits")?.into_iter().map(f64::from).collect();
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(expected) {
            assert!((found - expected).abs() < tolerance, "{found} is not {expected}, at position {position}");
        }
        assert_eq!(next, plain::ranked(&found)[0]);
    }
    Ok(())
}

fn logits_match_in_f32(device: &Device) -> Outcome {
    compare::<f32>(device, &Folder::new(SMALL), SMALL, 2e-5)
}

fn logits_match_in_f16(device: &Device) -> Outcome {
    let mut folder = Folder::new(SMALL);
    round::<f16>(&mut folder);
    // What is left is the rounding of the caches.
    compare::<f16>(device, &folder, SMALL, 3e-3)
}

fn files_of_narrow_floats_and_bare_names_load(device: &Device) -> Outcome {
    for (dtype, round) in [(Dtype::F16, round::<f16> as fn(&mut Folder)), (Dtype::BF16, round::<bf16>)] {
        let mut folder = Folder::new(SMALL);
        folder.save("", dtype);
        round(&mut folder);
        compare::<f32>(device, &folder, SMALL, 2e-5)?;
    }
    Ok(())
}

fn tensors_of_several_pieces_load(device: &Device) -> Outcome {
    let sizes = Sizes { vocabulary: 6001, layers: 1, ..SMALL };
    compare::<f32>(device, &Folder::new(sizes), sizes, 2e-5)
}

fn draws_follow_the_softmax_of_the_likeliest(device: &Device) -> Outcome {
    const DRAWS: u64 = 200;
    let sizes = Sizes { layers: 1, width: 6, ..SMALL };
    let (folder, temperature) = (Folder::new(sizes), 0.1);
    let sampling = Sampling { top_k: NonZero::new(3).unwrap(), temperature, seed: 0 };
    let mut model = folder.load::<f32>(device, 1, sampling)?;
    let first = model.step(7)?;
    let mut draws = Vec::new();
    for seed in 0..DRAWS {
        model.program.set("seed", seed)?;
        model.program.run()?;
        draws.push(model.program.read::<u32>("next")?[0]);
    }
    assert_eq!(draws[0], first);

    let logits = &plain::logits(&folder.tensors, sizes, &[7])[0];
    let likeliest = &plain::ranked(logits)[..3];
    assert!(draws.iter().all(|token| likeliest.contains(token)));
    let scores: Vec<f64> = likeliest.iter().map(|&token| logits[token as usize] / f64::from(temperature)).collect();
    for (token, expected) in likeliest.iter().zip(plain::softmax(&scores)) {
        let share = draws.iter().filter(|&draw| draw == token).count() as f64 / DRAWS as f64;
        assert!((share - expected).abs() < 0.1, "token {token} has {share} of the draws, and not {expected}");
    }
    Ok(())
}

fn memory_is_little_more_than_weights_and_caches(device: &Device) -> Outcome {
    // The weights grow faster than the temporaries, so a model that is much smaller would not keep to the bound.
    let sizes = Sizes { vocabulary: 1000, context: 64, width: 64, heads: 4, layers: 1 };
    let folder = Folder::new(sizes);
    let weights: usize = folder.tensors.values().map(|(_, numbers)| numbers.len()).sum();
    let numbers = (weights + 2 * sizes.layers * sizes.context * sizes.width) as u64;
    let sampling = Sampling { top_k: NonZero::new(40).unwrap(), ..GREEDY };
    for (load, size) in [(Folder::load::<f32> as fn(_, _, _, _) -> _, 4), (Folder::load::<f16>, 2)] {
        let model = load(&folder, device, sizes.context, sampling)?;
        let planned = model.program.plan().report().final_memory_footprint;
        assert_eq!(model.least_bytes, numbers * size);
        assert!(planned as f64 <= 1.2 * model.least_bytes as f64, "{planned} bytes for {}", model.least_bytes);
    }
    Ok(())
}

fn steps_outside_the_model_are_refused(device: &Device) -> Outcome {
    let folder = Folder::new(SMALL);
    for positions in [0, 11] {
        let error = folder.load::<f32>(device, positions, GREEDY).err().unwrap();
        assert_eq!(error.to_string(), format!("the model takes 1 to 10 positions, and not {positions}"));
    }
    let mut model = folder.load::<f32>(device, 1, GREEDY)?;
    assert_eq!(model.step(101).unwrap_err().to_string(), "token 101 is not among the model's 101");
    model.step(100)?;
    assert_eq!(model.step(0).unwrap_err().to_string(), "the caches are full after 1 tokens");
    Ok(())
}
