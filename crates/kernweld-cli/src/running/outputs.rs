//! Which graph each `--out` is of, and which files it names.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use kernweld::{Graph, Program, Role};

use crate::data::{self, Depth, Document, Output, Pending, Protected, for_run, is_series};
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::terminal::field;

/// So many of a series' files are checked before the first run. Each is checked again when its turn comes.
const MAX_CHECKED_AHEAD: usize = 10_000;
/// Those of a series would be much the same.
const MAX_NOTES: usize = 3;

pub struct Outputs {
    assigned: Vec<Assigned>,
    protected: Protected,
    /// The files that are written or spoken for.
    targets: HashSet<PathBuf>,
    runs: Range<u64>,
    /// That of the deepest image that is read.
    depth: Depth,
}

struct Assigned {
    job: usize,
    output: Output,
    /// Unless it has one for each run.
    file: Option<Document>,
    notes: usize,
}

impl Outputs {
    /// Gives each `--out` to the one graph that can be read there.
    pub fn check(jobs: &[Job], outputs: &[(String, PathBuf)], runs: Range<u64>, depth: Depth) -> Result<Outputs> {
        let (mut protected, mut assigned, mut targets) = (Protected::default(), Vec::new(), HashSet::new());
        jobs.iter().for_each(|job| protected.add_sources(&job.graph));
        for (name, path) in outputs {
            let job = owner(jobs, name)?;
            let output = Output::check(path, jobs[job].graph.buffer(name)?)?;
            protected.document(&for_run(path, runs.start), is_series(path))?.require_writable()?;
            let file = (!is_series(path)).then(|| claim(&protected, &mut targets, path, None)).transpose()?;
            assigned.push(Assigned { job, output, file, notes: 0 });
        }
        let mut ahead = targets.clone();
        for Assigned { output, .. } in assigned.iter().filter(|assigned| assigned.file.is_none()) {
            for run in runs.clone().take(MAX_CHECKED_AHEAD) {
                claim(&protected, &mut ahead, &output.path, Some(run))?;
            }
        }
        Ok(Outputs { assigned, protected, targets, runs, depth })
    }

    /// Takes the buffers that have a file for this run or, with no run, those that have one for the end. Also gives notes.
    pub fn take(&mut self, number: usize, program: &Program, run: Option<u64>) -> Result<(Vec<Pending>, Vec<String>)> {
        let (mut files, mut shown) = (Vec::new(), Vec::new());
        for assigned in self.assigned.iter_mut().filter(|it| it.job == number && it.file.is_none() == run.is_some()) {
            let Assigned { output, file, .. } = &*assigned;
            let file = file.clone().map_or_else(|| claim(&self.protected, &mut self.targets, &output.path, run), Ok)?;
            let (pending, notes) = output.take(program, program.graph().buffer(&output.buffer)?, self.depth, file)?;
            files.push(pending);
            assigned.notes += usize::from(!notes.is_empty());
            shown.extend(notes.into_iter().filter(|_| assigned.notes <= MAX_NOTES));
        }
        Ok((files, shown))
    }

    /// The lines that say what one graph wrote.
    pub fn summary(&self, number: usize, graph: &Graph) -> Result<String> {
        let (mut text, mut earlier) = (String::new(), 0);
        for Assigned { output, file, .. } in self.assigned.iter().filter(|assigned| assigned.job == number) {
            let (buffer, path) =
                (data::in_files(graph.buffer(&output.buffer)?), for_run(&output.path, self.runs.end - 1));
            let item = if buffer.fields.is_empty() { buffer.element.to_string() } else { "structs".into() };
            text += &field(
                "wrote",
                &format!("{}: {}, {item} {:?}", path.display(), buffer.name, data::written_shape(buffer)),
            );
            earlier += if file.is_none() { self.runs.end - 1 - self.runs.start } else { 0 };
        }
        text.extend((earlier > 0).then(|| field("wrote", &format!("{earlier} more after earlier runs"))));
        Ok(text)
    }
}

fn owner(jobs: &[Job], name: &str) -> Result<usize> {
    let role = |job: &Job| job.graph.buffer(name).ok().map(|buffer| buffer.role);
    let readable: Vec<_> =
        (0..jobs.len()).filter(|&n| matches!(role(&jobs[n]), Some(Role::Output | Role::State))).collect();
    match readable[..] {
        [only] => Ok(only),
        [] => Ok(jobs.iter().position(|job| role(job).is_some()).unwrap_or(0)),
        _ => Err(Failure::Input(format!("`--out {name}` is ambiguous: several graphs have a `{name}`"))),
    }
}

/// With a run, the file is one of a series, whose folders are made as they are needed.
fn claim(protected: &Protected, targets: &mut HashSet<PathBuf>, path: &Path, run: Option<u64>) -> Result<Document> {
    let file = protected.document(&for_run(path, run.unwrap_or(0)), run.is_some())?;
    if !targets.insert(file.target.clone()) {
        return Err(Failure::Input(format!("`--out` names the file `{}` twice", file.path.display())));
    }
    Ok(file)
}
