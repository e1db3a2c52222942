//! Loads a graph file as it was loaded for a checkpoint.

use super::{Checkpoint, number_of};
use crate::GraphFile;

impl GraphFile {
    /// Sets the sizes and params that were set for the graph of a checkpoint, but for those that have been set here. The
    /// `file` of a state that the checkpoint has then need not be read.
    pub fn set_from(&mut self, checkpoint: &Checkpoint) {
        let manifest = &checkpoint.manifest;
        for (name, texts) in &manifest.settings {
            self.set_unless_set(name, texts.iter().filter_map(|text| number_of(text)));
        }
        self.expect_in_place_of_files(|buffer| Some(&manifest.state(buffer)?.shape));
    }
}
