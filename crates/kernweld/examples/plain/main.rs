//! Two of the examples without kernweld, as one would write them with `wgpu` or `rayon`: a kernel for each pass over
//! the data. `tools/bench.py` times them beside kernweld.
//!
//! `plain wgpu|rayon black-scholes|gray-scott FOLDER SECONDS NAME=VALUE...`
//!
//! The names are the graph's sizes and params. It reads `BUFFER.in.npy` from the folder, writes `BUFFER.out.npy` there
//! after one run, and then prints times as `kernweld run --time SECONDS --json` does.

mod with_rayon;
mod with_wgpu;

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use npyz::WriterBuilder;
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The params of `gray-scott`.
const REACTION: [&str; 5] = ["diffusion_u", "diffusion_v", "feed", "kill", "dt"];

/// A program whose data is resident.
trait Contestant {
    /// Runs it once, and waits.
    fn run(&mut self) -> Result<()>;
    fn results(&self) -> Result<[Vec<f32>; 2]>;
}

struct Problem {
    folder: PathBuf,
    numbers: HashMap<String, f64>,
}

impl Problem {
    fn number(&self, name: &str) -> Result<f64> {
        Ok(*self.numbers.get(name).ok_or_else(|| format!("`{name}` has no value"))?)
    }

    fn size(&self, name: &str) -> Result<usize> {
        Ok(self.number(name)? as usize)
    }

    fn params<const N: usize>(&self, names: [&str; N]) -> Result<[f32; N]> {
        let mut values = [0.0; N];
        for (value, name) in values.iter_mut().zip(names) {
            *value = self.number(name)? as f32;
        }
        Ok(values)
    }

    fn input(&self, name: &str) -> Result<Vec<f32>> {
        let file = File::open(self.folder.join(format!("{name}.in.npy")))?;
        Ok(npyz::NpyFile::new(BufReader::new(file))?.into_vec()?)
    }

    fn save(&self, name: &str, shape: &[u64], values: Vec<f32>) -> Result<()> {
        let file = BufWriter::new(File::create(self.folder.join(format!("{name}.out.npy")))?);
        let mut writer = npyz::WriteOptions::new().default_dtype().shape(shape).writer(file).begin_nd()?;
        writer.extend(values)?;
        Ok(writer.finish()?)
    }
}

/// In ms, in ascending order.
fn time_runs(contestant: &mut dyn Contestant, span: Duration, at_least: usize) -> Result<Vec<f64>> {
    let (mut times, started) = (Vec::new(), Instant::now());
    while times.len() < at_least || started.elapsed() < span {
        let began = Instant::now();
        contestant.run()?;
        times.push(1e3 * began.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok(times)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [library, program, folder, seconds, settings @ ..] = &arguments[..] else {
        return Err("usage: plain wgpu|rayon black-scholes|gray-scott FOLDER SECONDS NAME=VALUE...".into());
    };
    let span = Duration::try_from_secs_f64(seconds.parse()?)?;
    let mut problem = Problem { folder: folder.into(), numbers: HashMap::new() };
    for setting in settings {
        let (name, value) = setting.split_once('=').ok_or("expected NAME=VALUE")?;
        problem.numbers.insert(name.into(), value.parse()?);
    }

    let mut contestant: Box<dyn Contestant> = match (library.as_str(), program.as_str()) {
        ("rayon", "black-scholes") => Box::new(with_rayon::BlackScholes::new(&problem)?),
        ("rayon", "gray-scott") => Box::new(with_rayon::GrayScott::new(&problem)?),
        ("wgpu", "black-scholes") => Box::new(with_wgpu::black_scholes(&problem)?),
        ("wgpu", "gray-scott") => Box::new(with_wgpu::gray_scott(&problem)?),
        _ => return Err(format!("there is no `{program}` with `{library}`").into()),
    };
    let (outputs, axes) =
        if program == "gray-scott" { (["u", "v"], &["h", "w"][..]) } else { (["call", "put"], &["n"][..]) };
    let shape = axes.iter().map(|axis| Ok(problem.size(axis)? as u64)).collect::<Result<Vec<_>>>()?;
    contestant.run()?;
    for (name, values) in outputs.into_iter().zip(contestant.results()?) {
        problem.save(name, &shape, values)?;
    }

    time_runs(&mut *contestant, span / 4, 1)?;
    let times = time_runs(&mut *contestant, span, 3)?;
    let median = f64::midpoint(times[(times.len() - 1) / 2], times[times.len() / 2]);
    println!("{}", json!({ "timing": { "median_ms": median, "min_ms": times[0], "runs": times.len() } }));
    Ok(())
}
