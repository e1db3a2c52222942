//! Graph files, with the options that name their sizes, params and buffers applied.
//!
//! Among several graphs, an option applies to each one that has its name.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use kernweld::{BufferInfo, Graph, GraphFile, Role};

use crate::arguments::Setup;
use crate::data::{Input, Output, for_run, is_series, random};
use crate::failure::{Failure, Result};

/// What to write to each buffer before the first run.
pub type Contents = Vec<(String, Vec<u8>)>;

pub struct Job {
    pub graph: Graph,
    file: GraphFile,
    inputs: BTreeMap<String, Input>,
    /// The buffers that have a file for each run.
    series: Vec<(String, PathBuf)>,
    /// By the run that they follow.
    pub outputs: BTreeMap<u64, Vec<Output>>,
}

pub fn load(paths: &[PathBuf], setup: &Setup) -> Result<Vec<Job>> {
    let mut named = BTreeSet::new();
    if let Some((buffer, _)) = setup.inputs.iter().find(|(buffer, _)| !named.insert(buffer)) {
        return Err(Failure::Input(format!("`--in` is given twice for `{buffer}`")));
    }
    let files = paths.iter().map(GraphFile::open).collect::<kernweld::Result<Vec<_>>>()?;
    // A name that no graph has goes to the first, which says what is wrong with it.
    let applies = |file: &GraphFile, name: &str| {
        file.kind_of(name).is_some() || files.iter().all(|other| other.kind_of(name).is_none())
    };
    let load = |original: &GraphFile| {
        let mut file = original.clone();
        for (name, values) in setup.settings.iter().filter(|(name, _)| applies(original, name)) {
            file.set_list(name, values.iter().copied())?;
        }
        let given = setup.inputs.iter().filter(|(buffer, _)| applies(original, buffer)).cloned();
        let own = original.data_files().map(|(buffer, path)| (buffer.to_owned(), path));
        let (mut inputs, mut series) = (BTreeMap::new(), Vec::new());
        for (buffer, path) in given.chain(own) {
            if let Entry::Vacant(slot) = inputs.entry(buffer) {
                let input = Input::open(&for_run(&path, 0), slot.key(), &mut file)?;
                series.extend(is_series(&path).then(|| (slot.key().clone(), path)));
                slot.insert(input);
            }
        }
        Ok(Job { graph: file.build()?, file, inputs, series, outputs: BTreeMap::new() })
    };
    files.iter().map(load).collect()
}

/// Gives each `--out` to the one graph that can be read there.
pub fn assign_outputs(jobs: &mut [Job], outputs: &[(String, PathBuf)], runs: u64) -> Result<()> {
    let mut targets = BTreeSet::new();
    for (name, path) in outputs {
        let role = |job: &Job| job.graph.buffer(name).ok().map(|buffer| buffer.role);
        let readable: Vec<_> =
            (0..jobs.len()).filter(|&n| matches!(role(&jobs[n]), Some(Role::Output | Role::State))).collect();
        let owner = match readable[..] {
            [only] => only,
            [] => jobs.iter().position(|job| role(job).is_some()).unwrap_or(0),
            _ => return Err(Failure::Input(format!("`--out {name}` is ambiguous: several graphs have a `{name}`"))),
        };
        let series = if is_series(path) { 0..runs } else { runs.saturating_sub(1)..runs };
        for run in series {
            let output = Output::check(&for_run(path, run), jobs[owner].graph.buffer(name)?)?;
            if !targets.insert(output.file.target.clone()) {
                return Err(Failure::Input(format!("`--out` names the file `{}` twice", output.file.path.display())));
            }
            jobs[owner].outputs.entry(run).or_default().push(output);
        }
    }
    Ok(())
}

impl Job {
    /// Opens the files that a run after the first has to itself.
    pub fn later_inputs(&self, run: u64) -> Result<Vec<(BufferInfo<'_>, Input)>> {
        let open = |(name, path): &(String, PathBuf)| {
            let (path, buffer) = (for_run(path, run), self.graph.buffer(name)?);
            let input = Input::open(&path, name, &mut self.file.clone())?;
            input.require_shape(buffer).map(|()| (buffer, input))
        };
        self.series.iter().map(open).collect()
    }

    pub fn has_series(&self) -> bool {
        !self.series.is_empty()
    }

    pub fn contents(&mut self, seed: Option<u64>) -> Result<Contents> {
        let mut contents = Vec::new();
        for buffer in self.graph.buffers().filter(|buffer| matches!(buffer.role, Role::Input | Role::State)) {
            let bytes = match (self.inputs.remove(buffer.name), seed) {
                (Some(input), _) => input.read(buffer)?,
                _ if buffer.has_contents => continue,
                (None, Some(seed)) if buffer.element.is_float() => random::floats(buffer, seed)?,
                _ if buffer.role == Role::State || buffer.elements() == 0 => continue,
                _ => return Err(lacks_contents(buffer, self.graph.name())),
            };
            contents.push((buffer.name.to_owned(), bytes));
        }
        Ok(contents)
    }
}

fn lacks_contents(buffer: BufferInfo<'_>, graph: &str) -> Failure {
    let other = if buffer.element.is_float() { ", or `--random SEED`" } else { "; `--random` fills only floats" };
    let name = buffer.name;
    Failure::Input(format!("the input `{name}` of `{graph}` has no contents\n  = give `--in {name}=FILE`{other}"))
}
