//! Generates text with GPT-2, a token at a time. `network.rs` has the graph, and `kernels.rs` its kernels.

mod config;
mod kernels;
mod network;
mod weights;

use std::num::NonZero;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kernweld::Role;
use kernweld::prelude::*;

pub use config::Config;
use weights::Weights;

/// How the next token is picked.
#[derive(Clone, Copy, clap::Args)]
pub struct Sampling {
    /// Draw from so many of the likeliest tokens
    #[arg(long, default_value = "40")]
    pub top_k: NonZero<usize>,
    /// What the logits are divided by; 0 takes the likeliest token
    #[arg(long, default_value_t = 0.8)]
    pub temperature: f32,
    /// The same seed gives the same text
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

/// A model on a device, with the tokens that it has seen so far in its caches.
pub struct Model {
    pub program: Program,
    /// The bytes of its weights and caches.
    pub least_bytes: u64,
    vocabulary: usize,
    positions: usize,
    position: usize,
}

impl Model {
    /// Keeps the weights of a safetensors file, and caches for so many `positions`, as `T`s.
    pub fn load<T: Float>(
        device: &Device,
        config: &Config,
        path: &Path,
        positions: usize,
        sampling: Sampling,
    ) -> Result<Model> {
        let (context, temperature) = (config.n_positions, sampling.temperature);
        ensure!((1..=context).contains(&positions), "the model takes 1 to {context} positions, and not {positions}");
        ensure!(temperature.is_finite() && temperature >= 0.0, "the temperature is {temperature}, not 0 or more");

        let graph = network::gpt2::<T>(config, positions, sampling);
        let failure = || format!("cannot load {}", path.display());
        let weights = Weights::open(path).with_context(failure)?;
        weights.check(&graph).with_context(failure)?;
        let mut program = device.compile(&graph)?;
        program.allocate()?;
        weights.write::<T>(&graph, &mut program).with_context(failure)?;

        let lasting = graph.buffers().filter(|buffer| matches!(buffer.role, Role::Input | Role::State));
        let least_bytes = lasting.map(|buffer| buffer.elements() * size_of::<T>() as u64).sum();
        Ok(Model { program, least_bytes, vocabulary: config.vocab_size, positions, position: 0 })
    }

    /// Takes the text's next token, and picks one to follow it. The program's `logits` are what it was picked from.
    pub fn step(&mut self, token: u32) -> Result<u32> {
        ensure!((token as usize) < self.vocabulary, "token {token} is not among the model's {}", self.vocabulary);
        ensure!(self.position < self.positions, "the caches are full after {} tokens", self.positions);
        self.program.set("token", token)?;
        self.program.set("position", self.position as u32)?;
        self.program.run()?;
        self.position += 1;
        Ok(self.program.read::<u32>("next")?[0])
    }
}
