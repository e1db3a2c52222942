//! What a checkpoint has to remember of the command line, so that resuming cannot differ from it unnoticed.

use std::collections::BTreeMap;

use kernweld::{BufferInfo, Checkpoint, Graph, Role};

use crate::arguments::Run;
use crate::data::Depth;
use crate::failure::{Failure, Result};
use crate::job::Job;

/// The note with the depth of the deepest image so far.
const DEPTH: &str = "image depth";
/// The note with the seed of `--random`, if that fills an input.
const SEED: &str = "random seed";
/// With a buffer's name, the note that says that it came from a file. For a state, it has that file's checksum.
const FILE_OF: &str = "file of ";

pub fn open_checkpoint(Run { resume, allow_edits, .. }: &Run) -> Result<Option<Checkpoint>> {
    let checkpoint = resume.as_ref().map(Checkpoint::open).transpose()?;
    Ok(checkpoint.map(|checkpoint| if *allow_edits { checkpoint.allow_edits() } else { checkpoint }))
}

pub fn require_same_graph(checkpoint: &Checkpoint, graph: &Graph) -> Result<()> {
    checkpoint.check(graph).map_err(|error| {
        let has_same_states = checkpoint.clone().allow_edits().check(graph).is_ok();
        let cure =
            if has_same_states { "\n  = if the edit is meant to apply from here on, add `--allow-edits`" } else { "" };
        Failure::Input(format!("{error}{cure}"))
    })
}

/// Holds a job to the checkpoint that it resumes from, if any, and gives the notes for its own. `depth` grows to that of
/// the images that earlier runs read.
pub fn notes_for(
    job: &mut Job,
    arguments: &Run,
    resumed: Option<&Checkpoint>,
    depth: &mut Depth,
) -> Result<BTreeMap<String, String>> {
    let earlier = resumed.into_iter().flat_map(Checkpoint::notes);
    let mut notes: BTreeMap<_, _> = earlier.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let noted = Depth::ALL.into_iter().find(|depth| notes.get(DEPTH) == Some(&format!("{depth:?}")));
    *depth = noted.map_or(*depth, |noted| noted.max(*depth));
    notes.insert(DEPTH.into(), format!("{depth:?}"));

    let graph = job.graph.clone();
    let is_unfilled = |buffer: BufferInfo<'_>| buffer.role == Role::Input && !job.inputs.contains_key(buffer.name);
    if let Some(seed) = arguments.setup.random.filter(|_| graph.buffers().any(is_unfilled))
        && let Some(earlier) =
            notes.insert(SEED.into(), seed.to_string()).filter(|earlier| *earlier != seed.to_string())
        && !arguments.allow_edits
    {
        return Err(Failure::Input(format!(
            "the runs before the checkpoint had `--random {earlier}`, which gave other inputs\n  = give that again, or add \
             `--allow-edits`"
        )));
    }
    for buffer in graph.buffers() {
        let (name, key) = (buffer.name, format!("{FILE_OF}{}", buffer.name));
        let given = job.inputs.get(name).filter(|_| arguments.setup.inputs.iter().any(|(buffer, _)| buffer == name));
        match given {
            Some(input) if buffer.role == Role::State && !job.is_series(name) => {
                // The same command with `--resume` added still names the file that the state started from.
                let checksum = format!("{:08x}", input.checksum()?);
                if resumed.is_some() && notes.get(&key) != Some(&checksum) {
                    let path = input.path.display();
                    return Err(Failure::Input(format!(
                        "`--in {name}={path}` would be lost, since `--resume` sets that state\n  = leave one of them out"
                    )));
                }
                resumed.into_iter().for_each(|_| _ = job.inputs.remove(name));
                notes.insert(key, checksum);
            }
            Some(_) => _ = notes.insert(key, String::new()),
            None if notes.get(&key).is_some_and(String::is_empty)
                && matches!(buffer.role, Role::Input | Role::State) =>
            {
                return Err(Failure::Input(format!(
                    "the runs before the checkpoint read `{name}` from a file, and a checkpoint keeps no inputs\n  = give \
                     `--in {name}=FILE` again"
                )));
            }
            None => {}
        }
    }
    Ok(notes)
}
