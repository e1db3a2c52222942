//! A model's folder, with seeded weights.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;

use gpt2::{Config, Model, Sampling};
use kernweld::prelude::*;
use kernweld::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

pub const GREEDY: Sampling = Sampling { top_k: NonZero::<usize>::MIN, temperature: 0.0, seed: 0 };

#[derive(Clone, Copy)]
pub struct Sizes {
    pub vocabulary: usize,
    pub context: usize,
    pub width: usize,
    pub heads: usize,
    pub layers: usize,
}

/// No two are the same, so that a mix-up of axes shows.
pub const SMALL: Sizes = Sizes { vocabulary: 101, context: 10, width: 24, heads: 3, layers: 2 };

/// Each has its shape and its numbers.
pub type Tensors = BTreeMap<String, (Vec<usize>, Vec<f32>)>;

pub struct Folder {
    pub root: tempfile::TempDir,
    pub config: Value,
    pub tensors: Tensors,
}

impl Folder {
    /// Its words are the numbers of its tokens.
    pub fn new(sizes: Sizes) -> Folder {
        let Sizes { vocabulary, context, width, heads, layers } = sizes;
        let config = json!({
            "vocab_size": vocabulary, "n_positions": context, "n_embd": width, "n_head": heads, "n_layer": layers,
        });
        let words: BTreeMap<_, _> = (0..vocabulary).map(|token| (token.to_string(), token)).collect();
        let tokenizer = json!({
            "version": "1.0",
            "pre_tokenizer": { "type": "WhitespaceSplit" },
            "model": { "type": "WordLevel", "vocab": words, "unk_token": "0" },
        });
        let folder = Folder { root: tempfile::tempdir().unwrap(), config, tensors: random_tensors(sizes) };
        folder.write("config.json", folder.config.to_string());
        folder.write("tokenizer.json", tokenizer.to_string());
        folder.save("transformer.", Dtype::F32);
        folder
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.root.path().join(file)
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(file), contents).unwrap();
    }

    pub fn save(&self, prefix: &str, dtype: Dtype) {
        let encode = |&x: &f32| match dtype {
            Dtype::F16 => f16::from_f32(x).to_le_bytes().to_vec(),
            Dtype::BF16 => bf16::from_f32(x).to_le_bytes().to_vec(),
            _ => x.to_le_bytes().to_vec(),
        };
        let data: Vec<Vec<u8>> = self.tensors.values().map(|(_, xs)| xs.iter().flat_map(encode).collect()).collect();
        let views = self.tensors.iter().zip(&data).map(|((name, (shape, _)), data)| {
            (format!("{prefix}{name}"), TensorView::new(dtype, shape.clone(), data).unwrap())
        });
        self.write("model.safetensors", safetensors::serialize(views, None).unwrap());
    }

    pub fn load<T: Float>(&self, device: &Device, positions: usize, sampling: Sampling) -> anyhow::Result<Model> {
        let config = Config::read(&self.path("config.json"))?;
        Model::load::<T>(device, &config, &self.path("model.safetensors"), positions, sampling)
    }
}

fn random_tensors(Sizes { vocabulary, context, width, layers, .. }: Sizes) -> Tensors {
    let (mut tensors, mut rng) = (Tensors::new(), fastrand::Rng::with_seed(1));
    let mut add = |name: String, shape: &[usize], mean: f32| {
        let numbers = (0..shape.iter().product()).map(|_| mean + 0.6 * (rng.f32() - 0.5)).collect();
        tensors.insert(name, (shape.to_vec(), numbers));
    };
    add("wte.weight".into(), &[vocabulary, width], 0.0);
    add("wpe.weight".into(), &[context, width], 0.0);
    let mut module = |name: String, shape: &[usize]| {
        add(format!("{name}.weight"), shape, if shape.len() == 1 { 1.0 } else { 0.0 });
        add(format!("{name}.bias"), &shape[shape.len() - 1..], 0.0);
    };
    for layer in 0..layers {
        module(format!("h.{layer}.ln_1"), &[width]);
        module(format!("h.{layer}.attn.c_attn"), &[width, 3 * width]);
        module(format!("h.{layer}.attn.c_proj"), &[width, width]);
        module(format!("h.{layer}.ln_2"), &[width]);
        module(format!("h.{layer}.mlp.c_fc"), &[width, 4 * width]);
        module(format!("h.{layer}.mlp.c_proj"), &[4 * width, width]);
    }
    module("ln_f".into(), &[width]);
    tensors
}
