//! A model's `config.json`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// What the file leaves out is as in the smallest GPT-2.
#[derive(Deserialize)]
#[serde(default)]
pub struct Config {
    pub vocab_size: usize,
    pub n_positions: usize,
    pub n_embd: usize,
    pub n_head: usize,
    pub n_layer: usize,
    /// The width of the feed-forward networks, if it is not four times `n_embd`.
    pub n_inner: Option<usize>,
    pub layer_norm_epsilon: f32,
    model_type: String,
    activation_function: String,
    scale_attn_weights: bool,
    scale_attn_by_inverse_layer_idx: bool,
    tie_word_embeddings: bool,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            vocab_size: 50257,
            n_positions: 1024,
            n_embd: 768,
            n_head: 12,
            n_layer: 12,
            n_inner: None,
            layer_norm_epsilon: 1e-5,
            model_type: "gpt2".into(),
            activation_function: "gelu_new".into(),
            scale_attn_weights: true,
            scale_attn_by_inverse_layer_idx: false,
            tie_word_embeddings: true,
        }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Config> {
        let read = || serde_json::from_slice::<Config>(&std::fs::read(path)?)?.checked();
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    fn checked(self) -> Result<Config> {
        let Config { vocab_size, n_positions, n_embd, n_head, n_layer, n_inner, .. } = self;
        for size in [vocab_size, n_positions, n_embd, n_head, n_layer].into_iter().chain(n_inner) {
            ensure!((1..=1 << 24).contains(&size), "it has a size of {size}, which is not from 1 to 2^24");
        }
        ensure!(n_embd.is_multiple_of(n_head), "`n_embd` is {n_embd}, which {n_head} heads cannot share evenly");
        let epsilon = self.layer_norm_epsilon;
        ensure!(epsilon.is_finite() && epsilon > 0.0, "`layer_norm_epsilon` is {epsilon}, and not a positive number");
        for (key, is_as_in_gpt2) in [
            ("model_type", self.model_type == "gpt2"),
            ("activation_function", matches!(&*self.activation_function, "gelu_new" | "gelu_pytorch_tanh")),
            ("scale_attn_weights", self.scale_attn_weights),
            ("scale_attn_by_inverse_layer_idx", !self.scale_attn_by_inverse_layer_idx),
            ("tie_word_embeddings", self.tie_word_embeddings),
        ] {
            ensure!(is_as_in_gpt2, "its `{key}` differs from GPT-2's, which is the only model that this example runs");
        }
        Ok(self)
    }
}
