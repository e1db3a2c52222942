//! The one file that says what a checkpoint holds. Renaming it into place is what replaces a checkpoint.

use std::collections::BTreeMap;
use std::fmt;
use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::fingerprint::Code;
use crate::Number;

pub(crate) const FILE: &str = "kernweld-checkpoint.json";
pub(crate) const VERSION: u64 = 1;
/// With a number, it names the folder of one checkpoint's states.
const STATES_FOLDER: &str = "kernweld-states-";

/// Numbers are kept as text, since JSON has no infinity and its readers round large integers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    pub version: u64,
    pub graph: String,
    pub next_run: u64,
    pub is_set_up: bool,
    pub folder: String,
    pub states: Vec<State>,
    pub(crate) code: Code,
    pub sizes: BTreeMap<String, String>,
    /// The sizes and params that were set before the graph file was built.
    pub settings: BTreeMap<String, Vec<String>>,
    /// The params that were set, before or after that.
    pub params: BTreeMap<String, String>,
    pub notes: BTreeMap<String, String>,
    /// Of the manifest as compact JSON, with 0 here.
    pub crc32: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct State {
    pub name: String,
    #[serde(rename = "type")]
    pub element: String,
    pub shape: Vec<u64>,
    pub file: String,
    /// Of the whole file. Those of its parts can be combined, so several writers could share one.
    pub crc32: u32,
}

/// Why a folder has no manifest that can be used.
pub(crate) enum Fault {
    Missing,
    Unreadable(std::io::Error),
    Damaged(String),
    Newer(u64),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::Missing => write!(f, "there is none, or it is damaged: `{FILE}` is missing"),
            Fault::Unreadable(error) => write!(f, "`{FILE}` cannot be read: {error}"),
            Fault::Damaged(why) => write!(f, "it is damaged: `{FILE}` {why}"),
            Fault::Newer(version) => {
                write!(f, "its format is version {version}, which is newer than this kernweld's {VERSION}")
            }
        }
    }
}

impl Manifest {
    pub(crate) fn read(folder: &Path) -> Result<Manifest, Fault> {
        #[derive(Deserialize)]
        struct Head {
            version: u64,
        }
        let text = std::fs::read(folder.join(FILE)).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Fault::Missing,
            _ => Fault::Unreadable(error),
        })?;
        let invalid = |error| Fault::Damaged(format!("is not valid: {error}"));
        let Head { version } = serde_json::from_slice(&text).map_err(invalid)?;
        if version > VERSION {
            return Err(Fault::Newer(version));
        }
        let manifest: Manifest = serde_json::from_slice(&text).map_err(invalid)?;
        if manifest.crc32 != manifest.checksum() {
            return Err(Fault::Damaged("does not match its checksum".into()));
        }
        // These files are deleted when the checkpoint is replaced.
        let is_inside = |state: &State| Path::new(&state.file).file_name().is_some_and(|name| name == &*state.file);
        if generation_of(&manifest.folder).is_none() || !manifest.states.iter().all(is_inside) {
            return Err(Fault::Damaged("names a file outside the checkpoint".into()));
        }
        Ok(manifest)
    }

    pub(crate) fn sealed_text(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(&Manifest { crc32: self.checksum(), ..self.clone() }).unwrap_or_default()
    }

    pub fn state(&self, name: &str) -> Option<&State> {
        self.states.iter().find(|state| state.name == name)
    }

    fn checksum(&self) -> u32 {
        crc32fast::hash(&serde_json::to_vec(&Manifest { crc32: 0, ..self.clone() }).unwrap_or_default())
    }
}

pub(crate) fn states_folder(generation: u64) -> String {
    format!("{STATES_FOLDER}{generation}")
}

pub(crate) fn generation_of(folder: &str) -> Option<u64> {
    folder.strip_prefix(STATES_FOLDER)?.parse().ok().filter(|&generation| states_folder(generation) == folder)
}

/// The inverse of a number's `Display`.
pub(crate) fn number_of(text: &str) -> Option<Number> {
    text.parse().map(Number::Int).or_else(|_| text.parse().map(Number::Float)).ok()
}
