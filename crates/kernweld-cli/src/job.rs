//! Graph files, with the options that name their sizes, params and buffers applied.
//!
//! Among several graphs, an option applies to each one that has its name.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use kernweld::{BufferInfo, Checkpoint, Graph, GraphFile, Program, Role};

use crate::arguments::Setup;
use crate::data::{Depth, Input, for_run, in_files, is_series, random};
use crate::failure::{Failure, Result};
use crate::terminal::report;

pub struct Job {
    pub graph: Graph,
    /// The files for the first run, until they are read.
    pub inputs: BTreeMap<String, Input>,
    /// The buffers that have a file for each run.
    series: BTreeMap<String, PathBuf>,
    /// The others that have a file.
    read_once: Vec<String>,
    file: GraphFile,
    /// What `--random` fills, with its seed.
    random: Vec<(String, u64)>,
}

pub fn load(paths: &[PathBuf], setup: &Setup, resumed: Option<&Checkpoint>) -> Result<Vec<Job>> {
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
        for (name, range) in setup.ranges.iter().filter(|(name, _)| applies(original, name)) {
            file.set_range(name, *range)?;
        }
        // The buffers of calls, such as `filter.history`, exist only once the graph is built.
        let given = setup.inputs.iter().filter(|(buffer, _)| applies(original, buffer)).cloned();
        let (of_calls, given): (Vec<_>, Vec<_>) =
            given.partition(|(buffer, _)| original.kind_of(buffer).is_none() && buffer.contains('.'));
        let first_run = resumed.map_or(0, Checkpoint::next_run);
        let is_needed = |buffer, path: &PathBuf| is_series(path) || resumed.is_none_or(|it| !it.has_state(buffer));
        let own = original.data_files().filter(|(buffer, path)| is_needed(buffer, path));
        let (mut inputs, mut series) = (BTreeMap::new(), BTreeMap::new());
        for (buffer, path) in given.into_iter().chain(own.map(|(buffer, path)| (buffer.to_owned(), path))) {
            if let Entry::Vacant(slot) = inputs.entry(buffer) {
                let input = Input::open(&for_run(&path, first_run), slot.key(), &mut file)?;
                series.extend(is_series(&path).then(|| (slot.key().clone(), path)));
                slot.insert(input);
            }
        }
        resumed.into_iter().for_each(|checkpoint| file.set_from(checkpoint));
        let graph = file.build()?;
        for (buffer, path) in of_calls {
            inputs.insert(buffer.clone(), Input::open_for(&for_run(&path, first_run), graph.buffer(&buffer)?)?);
            series.extend(is_series(&path).then_some((buffer, path)));
        }
        let read_once = inputs.keys().filter(|&buffer| !series.contains_key(buffer)).cloned().collect();
        Ok(Job { graph, inputs, series, read_once, file, random: Vec::new() })
    };
    files.iter().map(load).collect()
}

/// For the commands that take one graph and no checkpoint.
pub fn load_one(path: &PathBuf, setup: &Setup) -> Result<Job> {
    Ok(load(std::slice::from_ref(path), setup, None)?.remove(0))
}

impl Job {
    pub fn has_series(&self) -> bool {
        !self.series.is_empty()
    }

    pub fn is_series(&self, buffer: &str) -> bool {
        self.series.contains_key(buffer)
    }

    /// Opens the files that a run after the first has to itself. Also gives the graph at the sizes that they set.
    pub fn later_inputs(&self, run: u64) -> Result<(Graph, Vec<(&str, Input)>)> {
        let (mut inputs, mut sizes) = (Vec::new(), BTreeMap::new());
        for (name, path) in &self.series {
            let (path, axes) = (for_run(path, run), self.file.resizable_axes(name).unwrap_or_default());
            let is_open = |axis: usize| axes.get(axis).is_some_and(Option::is_some);
            let input = Input::open_resizing(&path, self.graph.buffer(name)?, is_open)?;
            // A file that disagrees with an earlier one is refused below, for its shape.
            for (size, &extent) in axes.iter().zip(&input.shape).filter_map(|(size, extent)| Some(((*size)?, extent))) {
                sizes.entry(size).or_insert(usize::try_from(extent).unwrap_or(usize::MAX));
            }
            inputs.push((&**name, input));
        }
        let sizes: Vec<_> = sizes.into_iter().collect();
        let graph = if sizes.is_empty() { self.graph.clone() } else { self.graph.resized(&sizes)? };
        inputs.iter().try_for_each(|(name, input)| input.require_shape(graph.buffer(name)?))?;
        for name in &self.read_once {
            let (then, now) = (in_files(self.graph.buffer(name)?), in_files(graph.buffer(name)?));
            if then.role == Role::Input && then.shape != now.shape {
                return Err(Failure::Input(format!(
                    "the files of run {run} resize the input `{name}` from {:?} to {:?}, and it has only one \
                     file\n  = give it one for each run, with `{{run}}` in the path",
                    then.shape, now.shape
                )));
            }
        }
        Ok((graph, inputs))
    }

    pub fn write_later_inputs(&self, run: u64, program: &mut Program) -> Result<()> {
        let (graph, inputs) = self.later_inputs(run)?;
        let before = program.graph().clone();
        resize_as(&graph, program)?;
        for (name, seed) in &self.random {
            let buffer = graph.buffer(name)?;
            if buffer.role == Role::Input && in_files(buffer).shape != in_files(before.buffer(name)?).shape {
                random::floats(buffer, *seed, &mut |start, bytes| program.write_bytes_at(name, start, bytes))?;
            }
        }
        inputs.iter().try_for_each(|(name, input)| {
            input.read(graph.buffer(name)?, &mut |start, bytes| program.write_bytes_at(name, start, bytes))
        })
    }

    /// That of the deepest image for the first run.
    pub fn depth(&self) -> Depth {
        self.inputs.values().filter_map(Input::depth).max().unwrap_or(Depth::U8)
    }

    /// Decides what `--random` fills, and refuses an input that would have no contents.
    pub fn settle_contents(&mut self, seed: Option<u64>, resumed: Option<&Checkpoint>) -> Result<()> {
        for buffer in self.graph.buffers().filter(|buffer| matches!(buffer.role, Role::Input | Role::State)) {
            match (self.inputs.get(buffer.name), seed) {
                (Some(input), _) => input.notes(buffer).iter().for_each(|note| report("note", note)),
                _ if buffer.has_contents || resumed.is_some_and(|checkpoint| checkpoint.has_state(buffer.name)) => {}
                (None, Some(seed)) if random::can_fill(buffer) => self.random.push((buffer.name.into(), seed)),
                _ if buffer.role == Role::State || buffer.elements() == 0 => {}
                _ => return Err(lacks_contents(buffer, self.graph.name())),
            }
        }
        Ok(())
    }

    /// Reads the files and keeps nothing, to find a number that its buffer cannot hold.
    pub fn try_contents(&self) -> Result<()> {
        self.inputs.iter().try_for_each(|(name, input)| input.read(self.graph.buffer(name)?, &mut |_, _| Ok(())))
    }

    /// Writes what the first run starts from, and refuses a file that the set-up would throw away.
    pub fn write_contents(&mut self, program: &mut Program) -> Result<()> {
        // Resuming has given it the sizes of the last run.
        resize_as(&self.graph, program)?;
        for (name, seed) in &self.random {
            random::floats(self.graph.buffer(name)?, *seed, &mut |start, bytes| {
                program.write_bytes_at(name, start, bytes)
            })?;
            program.allow_setup_to_overwrite(name);
        }
        let mut given = Vec::new();
        for (name, input) in std::mem::take(&mut self.inputs) {
            input.read(self.graph.buffer(&name)?, &mut |start, bytes| program.write_bytes_at(&name, start, bytes))?;
            given.push((name, input.path));
        }
        given.iter().try_for_each(|(name, path)| {
            program.require_setup_to_keep(name).map_err(|error| match error.into() {
                Failure::Input(message) => Failure::Input(format!(
                    "{message}\n  = `{name}` was given as `{}`\n  = to go on from an earlier run, give that run \
                     `--checkpoint FOLDER`, and this one `--resume FOLDER`",
                    path.display()
                )),
                other => other,
            })
        })
    }
}

fn resize_as(graph: &Graph, program: &mut Program) -> Result<()> {
    let sizes: Vec<_> = graph.resizable_sizes().collect();
    Ok(if sizes.is_empty() { Ok(()) } else { program.resize(&sizes) }?)
}

fn lacks_contents(buffer: BufferInfo<'_>, graph: &str) -> Failure {
    let other = if buffer.element.is_float() { ", or `--random SEED`" } else { "; `--random` fills only floats" };
    let name = buffer.name;
    Failure::Input(format!("the input `{name}` of `{graph}` has no contents\n  = give `--in {name}=FILE`{other}"))
}
