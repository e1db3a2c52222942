//! The system's C compiler: finding one that works, and turning source into a loaded library.

use std::path::PathBuf;
use std::process::Command;

use kernweld_compiler::emit::c::Isa;

use super::library::{Library, PrivateFile};
use crate::compile::{Missing, setting};
use crate::run::cache::{Cache, Key};
use crate::run::interrupt;
use crate::{Error, ErrorKind, Result};

/// Uses the youngest language feature that the prelude needs.
const PROBE: &str = "typedef int whole __attribute__((vector_size(16)));
typedef float real __attribute__((vector_size(16)));
real probe(whole a) { return __builtin_convertvector(a, real); }
";

/// After `$CC`.
const COMMANDS: [&str; 4] = ["cc", "gcc", "clang", "zig cc"];

const INSTALL: &str = if cfg!(windows) {
    "install zig, MinGW-w64's gcc, or clang with Visual Studio's build tools"
} else if cfg!(target_vendor = "apple") {
    "run `xcode-select --install`"
} else {
    "install gcc 9 or later, clang or zig"
};

/// The source is already vectors, so the compiler's own vectorizers would only take time. `zig cc` adds sanitizers and
/// debug information unless it is told not to.
const OPTIONS: &str =
    "-fno-tree-vectorize -fno-tree-slp-vectorize -fno-stack-protector -fno-sanitize=undefined -g0 -w -pipe -shared";

/// They follow the source. Kernels run on the caller's stack, where a large frame must hit the guard page and not step
/// over it, which Windows' and Apple's compilers see to unasked. clang for MSVC refuses `-fPIC` and `-lm`.
const SYSTEM_OPTIONS: &[&str] =
    if cfg!(any(windows, target_vendor = "apple")) { &[] } else { &["-fstack-clash-protection", "-fPIC", "-lm"] };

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
    /// Why it no longer works. Only what it left in the cache can then be loaded.
    pub gone: Option<Missing>,
}

impl Compiler {
    /// One that works, or else the last that did with this cache. That does not stand in for another that the user names.
    pub fn find(isa: Isa, cache: &Cache) -> std::result::Result<Compiler, Missing> {
        let key = Key::new(&["the last C compiler", isa.name()]);
        let last: Option<(String, String)> = cache.recall(key);
        match Compiler::search(isa, cache) {
            Ok(compiler) => {
                let own = (compiler.command.clone(), compiler.identity.clone());
                if last.as_ref() != Some(&own) {
                    cache.remember(key, &own);
                }
                Ok(compiler)
            }
            Err(missing) => match last.filter(|(last, _)| setting("KERNWELD_CC").is_none_or(|named| named == *last)) {
                Some((command, identity)) => Ok(Compiler { command, identity, isa, gone: Some(missing) }),
                None => Err(missing),
            },
        }
    }

    fn search(isa: Isa, cache: &Cache) -> std::result::Result<Compiler, Missing> {
        if let Some(command) = setting("KERNWELD_CC") {
            let cure = "set it to gcc 9 or later, clang or `zig cc`, or unset it";
            let missing = |cause| Missing::new(format!("KERNWELD_CC: {cause}"), cure);
            return Compiler::probe(command, isa, cache).map_err(missing);
        }
        let mut causes = Vec::new();
        let wheels = crate::run::packages::folders().into_iter().map(|folder| folder.join("ziglang/zig"));
        let wheels = wheels.filter_map(|zig| Some(format!("\"{}\" cc", which::which(zig).ok()?.display())));
        for command in setting("CC").into_iter().chain(COMMANDS.map(String::from)).chain(wheels) {
            match Compiler::probe(command, isa, cache) {
                Ok(compiler) => return Ok(compiler),
                Err(cause) => causes.push(cause.to_string()),
            }
        }
        let cure = format!("{INSTALL}, or name a compiler in KERNWELD_CC");
        Err(Missing::new(format!("no C compiler works: {}", causes.join("; ")), cure))
    }

    pub fn probe(command: String, isa: Isa, cache: &Cache) -> Result<Compiler> {
        program(&command)?;
        let describe = |word| {
            let path = which::which(word).ok()?.canonicalize().ok()?;
            let metadata = path.metadata().ok()?;
            Some((path, metadata.len(), metadata.modified().ok()))
        };
        let identity = format!("{:?}", words(&command).into_iter().map(describe).collect::<Vec<_>>());
        let compiler = Compiler { command, identity, isa, gone: None };
        compiler.build(PROBE, cache).map(|_| compiler)
    }

    pub fn key(&self, source: &str) -> Key {
        Key::new(&["c", &self.command, &self.identity, &self.options(source).join(" "), source])
    }

    /// It fails as [unavailable](ErrorKind::Unavailable) if it would need a compiler that is gone.
    pub fn build(&self, source: &str, cache: &Cache) -> Result<Library> {
        let load = |code: &[u8]| Library::load(code)?.map_err(|error| self.unloadable(&error));
        match &self.gone {
            None => cache.on_disk(self.key(source), || self.compile(source), load),
            Some(missing) => cache.stored(self.key(source), load).ok_or_else(|| {
                Error::new(ErrorKind::Unavailable, format!("the kernels are not in the cache, and {missing}"))
            }),
        }
    }

    fn options(&self, source: &str) -> Vec<&str> {
        let own = effort(source).split(' ').chain(OPTIONS.split(' '));
        own.chain(self.isa.flags().map(|flag| -> &str { flag })).collect()
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let (command, input) = (&self.command, PrivateFile::new("kernweld-", "c", source.as_bytes())?);
        let output = input.path.with_extension(std::env::consts::DLL_EXTENSION);
        let mut process = Command::new(program(command)?);
        process.args(&words(command)[1..]).args(self.options(source));
        process.arg(&input.path).arg("-o").arg(&output).args(SYSTEM_OPTIONS);
        // A compiler that is killed leaves its own temporary files, which then go with ours.
        process.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, input.folder.path())));
        let result =
            interrupt::output_of(&mut process)?.map_err(|error| failed(format!("cannot run `{command}`: {error}")))?;
        if result.status.success() {
            return std::fs::read(output).map_err(|error| self.unloadable(&error));
        }
        let errors = String::from_utf8_lossy(&result.stderr);
        let errors: String = errors.lines().take(LINES_OF_ERRORS_SHOWN).flat_map(|line| ["\n", line]).collect();
        Err(failed(format!("`{command}` failed ({}){errors}", result.status)))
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

fn program(command: &str) -> Result<PathBuf> {
    let found = words(command).first().and_then(|program| which::which(program).ok());
    found.ok_or_else(|| failed(format!("`{command}` is not installed")))
}

/// Double quotes keep a word's spaces, and so does a command that is one path. A backslash is plain, as in Windows' paths.
fn words(command: &str) -> Vec<&str> {
    if which::which(command).is_ok() {
        return vec![command];
    }
    let split = |(number, part)| if number % 2 == 1 { vec![part] } else { str::split_whitespace(part).collect() };
    command.split('"').enumerate().flat_map(split).collect()
}
