//! The passes, by name.

/// Declares [`Pass`] and its list together, so that none can be left out.
macro_rules! passes {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A transformation that can be switched off alone.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Pass {
            $($(#[$doc])* $name,)*
        }

        impl Pass {
            /// Every pass.
            pub const ALL: &[Pass] = &[$(Pass::$name),*];
        }
    };
}

passes! {
    /// Grid canonicalization: gives a kernel that does not use its workgroups the simplest grid.
    Regrid,
    /// Drops the zeroing of memory that is overwritten before it is read.
    Zeroing,
    /// Thread coarsening: gives each thread several elements, drops edge tests away from the edges, makes accesses 128
    /// bits wide, and ends a tree reduction with shuffles.
    Coarsen,
    /// Software pipelining: a loop loads for a batch of iterations before it runs them, and what no iteration changes
    /// before it starts.
    LoadAhead,
    /// Privatization: each workgroup combines its atomic updates of a few cells in its own memory.
    PrivateSums,
    /// Dead-store elimination: removes the launches, stores and temporaries that nothing observes.
    DeadStores,
    /// Loop-invariant code motion: moves work that a loop does not change out of it, and runs its scalar recurrences ahead.
    Invariants,
    /// Copy coalescing: merges copies and fills of adjacent ranges, and forwards copies and swaps into their writers.
    Copies,
    /// Double buffering: replaces a copy back or a swap in a loop by buffers that exchange roles.
    Alternate,
    /// Renaming: gives each version of a temporary a buffer of its own.
    Versions,
    /// Vertical fusion: merges launches in which each thread uses only its own results.
    SameThread,
    /// Map-reduce fusion: moves a launch into one that visits each of its elements exactly once.
    Visitor,
    /// Epilogue fusion: moves a launch into one that stores to each of its elements exactly once.
    Epilogue,
    /// Inlining: computes a launch's elements where they are loaded.
    Reader,
    /// Workgroup-level fusion: merges launches in which each workgroup uses only its own results, and keeps those in
    /// workgroup memory.
    SameWorkgroup,
    /// Replication: runs a launch of one workgroup again in each workgroup of its reader.
    Replicate,
    /// Overlapped tiling: takes tiles through a chain of stencils, or several iterations of a loop, in one launch.
    Tile,
    /// Sliding windows and split tiling: takes bands of rows through a chain of stencils, or several iterations of a
    /// loop, in the CPU's cache.
    Bands,
    /// Horizontal fusion: lets small independent launches share one.
    SideBySide,
    /// Lets temporaries that are never live together share storage.
    ShareStorage,
    /// Refuses a fusion that would lose. Without it, each one that is possible is made.
    CostModel,
}

impl Pass {
    /// Whether the pass merges, moves or removes nodes. The others only compile each kernel well, and run even when
    /// optimizing is off.
    pub(super) fn changes_graph(self) -> bool {
        !matches!(self, Pass::Regrid | Pass::Zeroing | Pass::Coarsen | Pass::LoadAhead | Pass::PrivateSums)
    }
}

/// Its name in lower case, with hyphens.
impl std::fmt::Display for Pass {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = format!("{self:?}");
        let hyphenated = name.char_indices().flat_map(|(at, letter)| {
            (at > 0 && letter.is_uppercase()).then_some('-').into_iter().chain(letter.to_lowercase())
        });
        f.pad(&hyphenated.collect::<String>())
    }
}
