//! The command: text in, text out, and the speed and memory that it took.

mod files;

use std::fs::File;
use std::io::{Write, stdout};
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, ensure};
use clap::{Parser, ValueEnum};
use gpt2::{Config, Model, Sampling};
use kernweld::{Device, f16};
use tokenizers::{DecodeOptions, EncodeOptions};

/// Continues a text with GPT-2.
#[derive(Parser)]
struct Arguments {
    /// The text to continue
    prompt: String,
    /// How many tokens to add
    #[arg(short = 'n', long, default_value = "64")]
    tokens: NonZero<u32>,
    /// A name on the Hugging Face hub, or a folder with config.json, tokenizer.json and model.safetensors
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: String,
    /// auto, cuda, vulkan, metal, dx12, cpu or reference
    #[arg(long, default_value = "auto")]
    device: String,
    /// The type of the weights and caches
    #[arg(long, default_value = "f32")]
    precision: Precision,
    #[command(flatten)]
    sampling: Sampling,
    /// Write each new token's logits to this file, as raw `f32`s
    #[arg(long)]
    logits: Option<PathBuf>,
    /// Print the launches of a step, after fusion
    #[arg(long)]
    plan: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    F32,
    F16,
}

fn generate(arguments: &Arguments) -> Result<()> {
    let file = |name| files::find(&arguments.model, name);
    let (config, path) = (Config::read(&file("config.json")?)?, file("tokenizer.json")?);
    let tokenizer = tokenizers::from_file(&path).map_err(|error| anyhow!("cannot use {}: {error}", path.display()))?;
    let encoded = tokenizer.encode(arguments.prompt.as_str(), &EncodeOptions::default()).wait();
    let prompt = encoded.map_err(Error::from_boxed)?[0].ids().to_vec();
    let (&last, earlier) = prompt.split_last().context("the prompt is empty")?;

    let count = arguments.tokens.get() as usize;
    let (positions, context) = (prompt.len() + count, config.n_positions);
    ensure!(
        positions <= context,
        "the prompt's {} tokens and {count} new ones are more than the model's context of {context}",
        prompt.len()
    );
    let device = Device::open(&arguments.device)?;
    if let Some(warning) = device.warning() {
        eprintln!("warning: {warning}");
    }
    let load = match arguments.precision {
        Precision::F32 => Model::load::<f32>,
        Precision::F16 => Model::load::<f16>,
    };
    let mut model = load(&device, &config, &file("model.safetensors")?, positions, arguments.sampling)?;
    if arguments.plan {
        eprintln!("{}", model.program.plan());
    }
    let create = |path: &PathBuf| File::create(path).with_context(|| format!("cannot write {}", path.display()));
    let mut logits = arguments.logits.as_ref().map(create).transpose()?;
    for &token in earlier {
        model.step(token)?;
    }

    let (mut text, mut out) = (tokenizer.decode_stream(prompt.clone(), DecodeOptions::keep_specials()), stdout());
    let (mut token, mut time) = (last, Duration::ZERO);
    write!(out, "{}", arguments.prompt)?;
    for _ in 0..count {
        let started = Instant::now();
        token = model.step(token)?;
        time += started.elapsed();
        write!(out, "{}", text.step(&[token]).map_err(Error::from_boxed)?.unwrap_or_default())?;
        out.flush()?;
        if let Some(file) = &mut logits {
            file.write_all(&model.program.read_bytes("logits")?).context("cannot write the logits")?;
        }
    }
    writeln!(out)?;

    eprintln!("{:.1} tokens a second on {}", count as f64 / time.as_secs_f64(), device.info().name);
    let (planned, held) =
        (model.program.plan().report().final_memory_footprint, device.pool().statistics().bytes_in_use);
    let [least, planned, held] = [model.least_bytes, planned, held].map(|bytes| bytes as f64 / 1e6);
    eprintln!("{least:.1} MB of weights and caches, {planned:.1} MB planned, {held:.1} MB held on the device");
    Ok(())
}

fn main() -> ExitCode {
    match generate(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
