//! The system's C compiler: finding one that works, and turning source into a loaded library.

use std::path::{Path, PathBuf};
use std::process::Command;

use kernweld_compiler::emit::c::Isa;
use libloading::Library;
use tempfile::TempDir;

use crate::backend::Missing;
use crate::cache::{Cache, Key};
use crate::device::setting;
use crate::interrupt::{self, Scratch};
use crate::{Error, ErrorKind, Result};

/// Uses the youngest language feature that the prelude needs.
const PROBE: &str = "typedef int whole __attribute__((vector_size(16)));
typedef float real __attribute__((vector_size(16)));
real probe(whole a) { return __builtin_convertvector(a, real); }
";

/// The source is already vectors, so the compiler's own vectorizers would only take time. Kernels run on the caller's
/// stack, where a large frame must hit the guard page and not step over it.
const OPTIONS: &str =
    "-fno-tree-vectorize -fno-tree-slp-vectorize -fno-stack-protector -fstack-clash-protection -w -pipe -fPIC -shared";

/// Source that is longer than this is optimized less, which takes a third of the time.
const MAX_FULLY_OPTIMIZED_BYTES: usize = 120_000;

/// A function that is longer than this is hardly optimized. gcc's jump threading, register allocation and search for
/// equal loads take time that grows faster than the function does. clang ignores the params.
const MAX_OPTIMIZED_FUNCTION_BYTES: usize = 500_000;
const LEAST_EFFORT: &str =
    "-Og -fexpensive-optimizations --param=max-cselib-memory-locations=10 --param=ira-max-conflict-table-size=0";

const LINES_OF_ERRORS_SHOWN: usize = 10;

pub(super) struct Compiler {
    /// A program, or a program and its first arguments, as in `ccache gcc`.
    command: String,
    /// The files that the command names, with their sizes and dates. Asking for a version would be a call.
    identity: String,
    pub isa: Isa,
}

impl Compiler {
    pub fn find(isa: Isa, cache: &Cache) -> std::result::Result<Compiler, Missing> {
        if let Some(command) = setting("KERNWELD_CC") {
            let cure = "set it to gcc 9 or later or to clang, or unset it";
            let missing = |cause| Missing::new(format!("KERNWELD_CC: {cause}"), cure);
            return Compiler::probe(command, isa, cache).map_err(missing);
        }
        let mut causes = Vec::new();
        for command in setting("CC").into_iter().chain(["cc", "gcc", "clang"].map(String::from)) {
            match Compiler::probe(command, isa, cache) {
                Ok(compiler) => return Ok(compiler),
                Err(cause) => causes.push(cause.to_string()),
            }
        }
        let cure = "install gcc 9 or later or clang, or name one in KERNWELD_CC";
        Err(Missing::new(format!("no C compiler works: {}", causes.join("; ")), cure))
    }

    pub fn probe(command: String, isa: Isa, cache: &Cache) -> Result<Compiler> {
        let describe = |word| {
            let path = which::which(word).ok()?.canonicalize().ok()?;
            let metadata = path.metadata().ok()?;
            Some((path, metadata.len(), metadata.modified().ok()))
        };
        let identity = format!("{:?}", words(&command).map(describe).collect::<Vec<_>>());
        let compiler = Compiler { command, identity, isa };
        compiler.build(PROBE, cache).map(|_| compiler)
    }

    pub fn key(&self, source: &str) -> Key {
        Key::new(&["c", &self.command, &self.identity, &self.options(source).join(" "), source])
    }

    pub fn build(&self, source: &str, cache: &Cache) -> Result<Library> {
        cache.on_disk(self.key(source), || self.compile(source), |code| self.load(code))
    }

    fn options(&self, source: &str) -> Vec<&str> {
        let own = effort(source).split(' ').chain(OPTIONS.split(' '));
        own.chain(self.isa.flags().map(|flag| -> &str { flag })).collect()
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let (command, (directory, input)) = (&self.command, private_file("c", source.as_bytes())?);
        let (output, mut words) = (input.with_extension(std::env::consts::DLL_EXTENSION), words(command));
        let mut process = Command::new(words.next().unwrap_or_default());
        process.args(words.chain(self.options(source))).args([&*input, "-o".as_ref(), &output, "-lm".as_ref()]);
        // A compiler that is killed leaves its own temporary files, which then go with ours.
        let result = interrupt::output_of(process.env("TMPDIR", directory.0.path()))?
            .map_err(|error| failed(format!("cannot run `{command}`: {error}")))?;
        if result.status.success() {
            return std::fs::read(output).map_err(|error| self.unloadable(&error));
        }
        let errors = String::from_utf8_lossy(&result.stderr);
        let errors: String = errors.lines().take(LINES_OF_ERRORS_SHOWN).flat_map(|line| ["\n", line]).collect();
        Err(failed(format!("`{command}` failed ({}){errors}", result.status)))
    }

    fn load(&self, code: &[u8]) -> Result<Library> {
        let (_directory, path) = private_file(std::env::consts::DLL_EXTENSION, code)?;
        // SAFETY: the library is built from kernweld's own source, which has no initializers.
        unsafe { Library::new(&path) }.map_err(|error| self.unloadable(&error))
    }

    fn unloadable(&self, error: &dyn std::error::Error) -> Error {
        failed(format!("cannot load what `{}` builds: {}", self.command, error.source().unwrap_or(error)))
    }
}

/// Below `-O2`, gcc clears the upper halves of the vector registers, as the code around it expects, only with
/// `-fexpensive-optimizations`.
pub(super) fn effort(source: &str) -> &'static str {
    if source.split("\n}\n").any(|function| function.len() > MAX_OPTIMIZED_FUNCTION_BYTES) {
        LEAST_EFFORT
    } else if source.len() > MAX_FULLY_OPTIMIZED_BYTES {
        "-O1 -fexpensive-optimizations"
    } else {
        "-O2"
    }
}

fn failed(cause: String) -> Error {
    Error::new(ErrorKind::Compile, cause)
}

fn words(command: &str) -> impl Iterator<Item = &str> {
    let is_path = Path::new(command).is_file();
    command.split(move |letter: char| !is_path && letter.is_whitespace()).filter(|word| !word.is_empty())
}

/// In a folder of its own, where nobody else can swap it.
fn private_file(extension: &str, contents: &[u8]) -> Result<((TempDir, Scratch), PathBuf)> {
    let scratch = Scratch::begin()?;
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let unwritable = |error| failed(format!("cannot write to the temporary directory: {error}"));
    let directory = builder.prefix("kernweld-").tempdir().map_err(unwritable)?;
    let path = directory.path().join("kernels").with_extension(extension);
    std::fs::write(&path, contents).map_err(unwritable)?;
    Ok(((directory, scratch), path))
}
