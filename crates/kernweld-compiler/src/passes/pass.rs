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
    /// Gives a kernel that does not use its workgroups the plainest grid.
    Regrid,
    /// Drops the zeroing of memory that is overwritten before it is read.
    Zeroing,
    /// Gives each thread several elements, drops edge tests away from the edges, makes accesses 128 bits wide, and ends
    /// a tree reduction with shuffles.
    Coarsen,
    /// Removes the launches, stores and temporaries that nothing observes.
    DeadStores,
    /// Moves work that a loop does not change out of it.
    Invariants,
    /// Merges copies and fills of adjacent ranges, and forwards copies and swaps into their writers.
    Copies,
    /// Turns a copy back or a swap inside a loop into buffers that take turns.
    Alternate,
    /// Gives each version of a temporary a buffer of its own.
    Versions,
    /// Merges launches in which each thread uses only its own results.
    SameThread,
    /// Moves a launch into one that visits each of its elements exactly once.
    Visitor,
    /// Computes a launch's elements where they are loaded.
    Reader,
    /// Merges launches in which each workgroup uses only its own results, and keeps those in workgroup memory.
    SameWorkgroup,
    /// Takes tiles through a chain of stencils, or through several iterations of a loop of them, in one launch.
    Tile,
    /// Takes bands of rows through a chain of stencils, or through several iterations of a loop, in the CPU's cache.
    Bands,
    /// Lets small independent launches share one.
    SideBySide,
    /// Lets temporaries that are never live together share storage.
    ShareStorage,
    /// Refuses a fusion that would lose. Without it, each one that is possible is made.
    CostModel,
}

impl Pass {
    /// Whether it merges, moves or removes nodes. The others only compile each kernel well.
    pub(super) fn changes_graph(self) -> bool {
        !matches!(self, Pass::Regrid | Pass::Zeroing | Pass::Coarsen)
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
