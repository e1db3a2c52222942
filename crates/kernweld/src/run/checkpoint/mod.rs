//! Checkpoints: what a program carries from one run to the next, in a folder. `docs/checkpoints.md` has the format.

pub(super) mod fingerprint;
pub(super) mod folder;
pub(super) mod manifest;
mod settings;
pub(super) mod state_file;

use std::fmt::Display;
use std::path::{Path, PathBuf};

pub(crate) use manifest::{Manifest, State, number_of};
pub(crate) use state_file::StateReader;

use crate::{Error, Graph, Result, Role};
use fingerprint::Code;

/// A checkpoint that was found to be whole, for [`Program::resume`](crate::Program::resume).
///
/// ```
/// use kernweld::prelude::*;
///
/// let mut graph = Graph::new("doubling");
/// let x = graph.state::<u32>("x", 1);
/// graph.setup(|graph| _ = graph.fill(x, 1));
/// graph.map(x, x, expr!(|x| 2 * x));
///
/// # let folder = tempfile::tempdir().unwrap();
/// let device = Device::open("reference")?;
/// let mut program = device.compile(&graph)?;
/// program.run()?;
/// program.save(&folder)?;
///
/// let mut later = device.compile(&graph)?;
/// later.resume(&kernweld::Checkpoint::open(&folder)?)?;
/// later.run()?;
/// assert_eq!((later.read(x)?, later.next_run()), (vec![4], 2));
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Checkpoint {
    folder: PathBuf,
    pub(crate) manifest: Manifest,
    allows_edits: bool,
}

impl Checkpoint {
    /// Reads all of it once, and refuses one that is missing, damaged or of a newer format.
    pub fn open(folder: impl AsRef<Path>) -> Result<Checkpoint> {
        let folder = folder.as_ref();
        let manifest = Manifest::read(folder).map_err(|fault| refusal(folder, fault))?;
        let checkpoint = Checkpoint { folder: folder.into(), manifest, allows_edits: false };
        for state in &checkpoint.manifest.states {
            let mut reader = StateReader::open(&checkpoint, state)?;
            while reader.next_piece()?.is_some() {}
        }
        Ok(checkpoint)
    }

    /// Lets a graph resume from it whose nodes, kernels or sizes have changed, if it has the same states.
    #[must_use]
    pub fn allow_edits(self) -> Checkpoint {
        Checkpoint { allows_edits: true, ..self }
    }

    /// The number of the run that comes next, from 0.
    pub fn next_run(&self) -> u64 {
        self.manifest.next_run
    }

    /// Whether it has the contents of a state of this name.
    pub fn has_state(&self, name: &str) -> bool {
        self.manifest.state(name).is_some()
    }

    /// The keys and values that were given to [`Checkpointer::set_note`](crate::Checkpointer::set_note).
    pub fn notes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.manifest.notes.iter().map(|(key, value)| (&**key, &**value))
    }

    /// Refuses a graph that it is not of, as resuming would. Nothing needs to be compiled.
    ///
    /// A graph is the same if it has the same states, sizes, nodes and kernels. Its name and place, its comments and
    /// spacing, its params' values, its resizable sizes, the device and the options of compiling may all differ.
    pub fn check(&self, graph: &Graph) -> Result<()> {
        let as_then = self.at_its_sizes(graph)?;
        let graph = as_then.as_ref().unwrap_or(graph);
        let (manifest, name) = (&self.manifest, graph.name());
        let other = |why: String| self.refusal(format!("it is from another graph, `{}`: {why}", manifest.graph));
        let sizes = fingerprint::sizes(graph);
        let resized = manifest.sizes.iter().find_map(|(size, then)| {
            let now = sizes.get(size).filter(|&now| now != then)?;
            Some(format!("the size `{size}` is {then} there, and {now} here"))
        });
        for State { name: state, element, shape, .. } in &manifest.states {
            let Some(own) = graph.buffer(state).ok().filter(|buffer| buffer.role == Role::State) else {
                return Err(other(format!("it has the state `{state}`, which this `{name}` has not")));
            };
            if (&own.element.to_string(), own.shape) != (element, &shape[..]) {
                let why = format!("`{state}` is {element} {shape:?} there, and {} {:?} here", own.element, own.shape);
                return Err(other(resized.into_iter().fold(why, |why, size| format!("{why}; {size}"))));
            }
        }
        if let Some(lacking) = graph.buffers().find(|own| own.role == Role::State && !self.has_state(own.name)) {
            return Err(other(format!("it lacks the state `{}`", lacking.name)));
        }
        match resized {
            _ if self.allows_edits => Ok(()),
            Some(why) => Err(other(why)),
            None if Code::of(graph)?.matches(&manifest.code) => Ok(()),
            None => Err(other(format!("its nodes, buffers or kernels differ from those of this `{name}`"))),
        }
    }

    /// A resizable graph, with the sizes that it had when this was saved.
    pub(crate) fn at_its_sizes(&self, graph: &Graph) -> Result<Option<Graph>> {
        let then = |(name, _)| Some((name, self.manifest.sizes.get(name)?.parse().ok()?));
        let sizes: Vec<(&str, usize)> = graph.resizable_sizes().filter_map(then).collect();
        graph.is_resizable().then(|| graph.resized(&sizes).map_err(|error| self.refusal(error))).transpose()
    }

    fn refusal(&self, cause: impl Display) -> Error {
        refusal(&self.folder, cause)
    }
}

fn refusal(folder: &Path, cause: impl Display) -> Error {
    Error::input(format!("cannot resume from the checkpoint `{}`: {cause}", folder.display()))
}
