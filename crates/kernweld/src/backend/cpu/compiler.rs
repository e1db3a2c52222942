//! The system's C compiler: finding one that works, and turning source into a loaded library.

use std::path::Path;
use std::process::{Command, Stdio};

use kernweld_compiler::emit::c::Isa;
use libloading::Library;

use super::setting;
use crate::backend::Missing;

/// Uses the youngest language feature that the prelude needs.
const PROBE: &str = "typedef int whole __attribute__((vector_size(16)));
typedef float real __attribute__((vector_size(16)));
real probe(whole a) { return __builtin_convertvector(a, real); }
";

/// The source is already vectors, so the compiler's own vectorizers would only take time.
const OPTIONS: &str = "-fno-tree-vectorize -fno-tree-slp-vectorize -fno-stack-protector -w -pipe -fPIC -shared";

/// Source that is longer than this is optimized less, which takes a third of the time.
const MAX_FULLY_OPTIMIZED_BYTES: usize = 120_000;

const LINES_OF_ERRORS_SHOWN: usize = 10;

pub(super) struct Compiler {
    /// A program, or a program and its first arguments, as in `ccache gcc`.
    command: String,
    pub isa: Isa,
}

impl Compiler {
    pub fn find(isa: Isa) -> Result<Compiler, Missing> {
        if let Some(command) = setting("KERNWELD_CC") {
            let cure = "set it to gcc 9 or later or to clang, or unset it";
            return Compiler::probe(command, isa).map_err(|cause| Missing::new(format!("KERNWELD_CC: {cause}"), cure));
        }
        let mut causes = Vec::new();
        for command in setting("CC").into_iter().chain(["cc", "gcc", "clang"].map(String::from)) {
            match Compiler::probe(command, isa) {
                Ok(compiler) => return Ok(compiler),
                Err(cause) => causes.push(cause),
            }
        }
        let cure = "install gcc 9 or later or clang, or name one in KERNWELD_CC";
        Err(Missing::new(format!("no C compiler works: {}", causes.join("; ")), cure))
    }

    pub fn probe(command: String, isa: Isa) -> Result<Compiler, String> {
        let compiler = Compiler { command, isa };
        compiler.build(PROBE).map(|_| compiler)
    }

    pub fn build(&self, source: &str) -> Result<Library, String> {
        let mut builder = tempfile::Builder::new();
        // Nobody else may swap the library before it is loaded.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let unwritable = |error| format!("cannot write to the temporary directory: {error}");
        let directory = builder.prefix("kernweld-").tempdir().map_err(unwritable)?;
        let input = directory.path().join("kernels.c");
        let output = input.with_extension(std::env::consts::DLL_EXTENSION);
        std::fs::write(&input, source).map_err(unwritable)?;
        // gcc clears the upper halves of the vector registers, as the code around it expects, only with the second flag.
        let effort = if source.len() > MAX_FULLY_OPTIMIZED_BYTES { "-O1 -fexpensive-optimizations" } else { "-O2" };
        self.compile(&input, &output, effort)?;
        // SAFETY: the library is built from kernweld's own source, which has no initializers.
        unsafe { Library::new(&output) }.map_err(|error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            format!("cannot load what `{}` builds: {cause}", self.command)
        })
    }

    fn compile(&self, input: &Path, output: &Path, effort: &str) -> Result<(), String> {
        let command = &self.command;
        let is_path = Path::new(command).is_file();
        let mut words =
            command.split(|letter: char| !is_path && letter.is_whitespace()).filter(|word| !word.is_empty());
        let result = Command::new(words.next().unwrap_or_default())
            .args(words.chain(effort.split(' ')).chain(OPTIONS.split(' ')))
            .args(self.isa.flags())
            .args([input, "-o".as_ref(), output, "-lm".as_ref()])
            .stdin(Stdio::null())
            .output()
            .map_err(|error| format!("cannot run `{command}`: {error}"))?;
        if result.status.success() {
            return Ok(());
        }
        let errors = String::from_utf8_lossy(&result.stderr);
        let errors: String = errors.lines().take(LINES_OF_ERRORS_SHOWN).flat_map(|line| ["\n", line]).collect();
        Err(format!("`{command}` failed ({}){errors}", result.status))
    }
}
