//! The command line.

mod values;

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use kernweld::{CompileOptions, ImageRange, Language, Limits, Number, Pass};

use crate::help;
use values::{buffer_file, range, seconds, setting};

/// Runs graphs of WGSL kernels, fused, on CUDA, Metal, Vulkan, DX12 or the CPU.
#[derive(Parser)]
#[command(name = "kernweld", version, after_help = help::OVERALL)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object and nothing else
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the devices, and say why each missing back end is missing
    #[command(after_help = help::DEVICES)]
    Devices(Placement),
    /// Run graphs, write their outputs and print a summary
    #[command(after_help = help::RUN)]
    Run(Run),
    /// Show the plan: what was fused, and why the rest was not
    #[command(after_help = help::EXPLAIN)]
    Explain(Explain),
    /// Time each launch, and say what bounds it
    #[command(after_help = help::PROFILE)]
    Profile(Profile),
    /// Look for races and bad accesses, and compare each device with the reference
    #[command(after_help = help::CHECK)]
    Check(Check),
    /// Run conformance cases on each device, and print a report to paste into a bug report
    #[command(after_help = help::SELFTEST)]
    Selftest(Selftest),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = help::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Run {
    /// Graph files, run one after another
    #[arg(value_name = "GRAPH", required = true)]
    pub graphs: Vec<PathBuf>,
    #[command(flatten)]
    pub setup: Setup,
    /// Write an output or state to a .npy file or an image. `{run}` in the path writes one for each run
    #[arg(long = "out", value_name = "BUFFER=FILE", value_parser = OsStringValueParser::new().try_map(buffer_file))]
    pub outputs: Vec<(String, PathBuf)>,
    /// Run N times; the outputs are those of the last run
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    pub runs: u64,
    /// Keep the states and the run's number there: after the last run, and on Ctrl-C
    #[arg(long, value_name = "FOLDER")]
    pub checkpoint: Option<PathBuf>,
    /// Also write the checkpoint every N runs
    #[arg(long, value_name = "N", requires = "checkpoint", value_parser = clap::value_parser!(u64).range(1..))]
    pub every: Option<u64>,
    /// Go on from a checkpoint, for --runs more runs
    #[arg(long, value_name = "FOLDER")]
    pub resume: Option<PathBuf>,
    /// Resume although nodes, kernels or sizes have changed
    #[arg(long, requires = "resume")]
    pub allow_edits: bool,
    /// Try other tiles and blocks first, and keep the fastest. The outcome is cached
    #[arg(long)]
    pub tune: bool,
    /// Once the outputs are taken, go on running for so long, and report the median time
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub time: Option<Duration>,
    /// Give up on a run that takes longer
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
}

#[derive(Args)]
pub struct Explain {
    /// A graph file
    pub graph: PathBuf,
    #[command(flatten)]
    pub setup: Setup,
    /// Print the plan in this form; no such device is needed
    #[arg(long, value_name = "FORM")]
    pub emit: Option<Form>,
}

#[derive(Args)]
pub struct Profile {
    /// A graph file
    pub graph: PathBuf,
    #[command(flatten)]
    pub setup: Setup,
    /// Time N runs; the default is as many as take 0.4 s
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub runs: Option<u32>,
    /// Give up on a run that takes longer
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Try other tiles and blocks first, and keep the fastest. The outcome is cached
    #[arg(long)]
    pub tune: bool,
    /// Write a report that needs no network
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write a trace for Perfetto
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Measure the device's ceilings again
    #[arg(long)]
    pub remeasure: bool,
    /// Show every launch, with its advice
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct Check {
    /// A graph file
    pub graph: PathBuf,
    #[command(flatten)]
    pub setup: Setup,
    /// Check N runs, one after another
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub runs: u32,
    /// Give up on a run that takes longer
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// How far a device's floats may be from the reference's, as a relative norm
    #[arg(long, value_name = "X", default_value_t = kernweld::CheckOptions::default().tolerance)]
    pub tolerance: f64,
    /// Fail on warnings too
    #[arg(long)]
    pub strict: bool,
}

/// Where a graph runs.
#[derive(Args)]
pub struct Selftest {
    /// Only this device, in place of all that are present
    #[arg(long, value_name = "D")]
    pub device: Option<String>,
    /// Start no case after so long on one device
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub seconds: Duration,
    /// Be the child process that runs the cases from this one on
    #[arg(long, hide = true, requires = "device")]
    pub from_case: Option<usize>,
}

#[derive(Args)]
pub struct Placement {
    /// auto (default), cuda, metal, vulkan, dx12, cpu or reference, or D:N
    #[arg(
        long,
        value_name = "D",
        env = "KERNWELD_DEVICE",
        default_value = "auto",
        hide_default_value = true,
        hide_env = true
    )]
    pub device: String,
    /// Plan within another GPU's limits
    #[arg(long, value_name = "GPU")]
    limits: Option<Gpu>,
}

/// What is compiled, and with which contents.
#[derive(Args)]
pub struct Setup {
    #[command(flatten)]
    pub placement: Placement,
    /// Set a size or param. A list takes its numbers with commas
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    pub settings: Vec<(String, Vec<Number>)>,
    /// Read an input or state from a .npy file or an image. `{run}` in the path reads one for each run
    #[arg(long = "in", value_name = "BUFFER=FILE", value_parser = OsStringValueParser::new().try_map(buffer_file))]
    pub inputs: Vec<(String, PathBuf)>,
    /// The values that are black and white in a buffer's images, or `auto`
    #[arg(long = "range", value_name = "BUFFER=LO..HI", value_parser = range)]
    pub ranges: Vec<(String, ImageRange)>,
    /// Fill float inputs and states that have no contents, uniformly in (0, 1]
    #[arg(long, value_name = "SEED")]
    pub random: Option<u64>,
    /// Merge, move and remove no node, and give each buffer its own memory
    #[arg(long)]
    no_optimize: bool,
    /// Switch passes off
    #[arg(long, value_name = "PASS", value_delimiter = ',', value_parser = passes())]
    without: Vec<Pass>,
    /// Take denormal floats for zero, which is faster on some processors
    #[arg(long)]
    flush_denormals: bool,
}

fn passes() -> impl TypedValueParser<Value = Pass> {
    PossibleValuesParser::new(Pass::all().map(|pass| pass.to_string())).try_map(|name| name.parse())
}

#[derive(Clone, Copy, ValueEnum)]
enum Gpu {
    Apple,
}

impl Placement {
    pub fn limits(&self) -> Option<Limits> {
        self.limits.map(|Gpu::Apple| Limits::APPLE)
    }
}

impl Setup {
    pub fn options(&self) -> CompileOptions {
        let mut options = CompileOptions::default();
        options.optimize = !self.no_optimize;
        options.disabled.clone_from(&self.without);
        options.flush_denormals = self.flush_denormals;
        options.limits = self.placement.limits();
        options
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Form {
    Wgsl,
    Msl,
    Cuda,
    C,
    Ir,
    Dot,
    Flow,
}

impl From<Form> for Language {
    fn from(form: Form) -> Language {
        match form {
            Form::Wgsl => Language::Wgsl,
            Form::Msl => Language::Msl,
            Form::Cuda => Language::Cuda,
            Form::C => Language::C,
            Form::Ir => Language::Ir,
            Form::Dot => Language::Dot,
            Form::Flow => Language::Flow,
        }
    }
}
