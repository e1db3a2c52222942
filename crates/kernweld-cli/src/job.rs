//! Graph files, with the options that name their sizes, params and buffers applied.
//!
//! Among several graphs, an option applies to each one that has its name.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use kernweld::{BufferInfo, Graph, GraphFile, Role};

use crate::arguments::Setup;
use crate::data::{Input, Output, random};
use crate::failure::{Failure, Result};

/// What to write to each buffer before the first run.
pub type Contents = Vec<(String, Vec<u8>)>;

pub struct Job {
    pub graph: Graph,
    inputs: BTreeMap<String, Input>,
    pub outputs: Vec<Output>,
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
        for (name, value) in setup.settings.iter().filter(|(name, _)| applies(original, name)) {
            file.set(name, *value)?;
        }
        let given = setup.inputs.iter().filter(|(buffer, _)| applies(original, buffer)).cloned();
        let own = original.data_files().map(|(buffer, path)| (buffer.to_owned(), path));
        let mut inputs = BTreeMap::new();
        for (buffer, path) in given.chain(own) {
            if let Entry::Vacant(slot) = inputs.entry(buffer) {
                let input = Input::open(&path, slot.key(), &mut file)?;
                slot.insert(input);
            }
        }
        Ok(Job { graph: file.build()?, inputs, outputs: Vec::new() })
    };
    files.iter().map(load).collect()
}

/// Gives each `--out` to the one graph that can be read there.
pub fn assign_outputs(jobs: &mut [Job], outputs: &[(String, PathBuf)]) -> Result<()> {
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
        let output = Output::check(path, jobs[owner].graph.buffer(name)?)?;
        if !targets.insert(output.file.target.clone()) {
            return Err(Failure::Input(format!("`--out` names the file `{}` twice", path.display())));
        }
        jobs[owner].outputs.push(output);
    }
    Ok(())
}

impl Job {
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
