//! Finds and loads NVRTC and cuBLAS.
//!
//! A machine often has several of each: a toolkit's, and one in each Python environment. cudarc takes the first that
//! loads, whether or not it suits the driver and the GPU, so kernweld loads these two itself.

use std::collections::BTreeMap;
use std::env::consts::{DLL_PREFIX, EXE_SUFFIX};
use std::path::{Path, PathBuf};

use libloading::Library;
use parking_lot::Mutex;

/// Declares a struct of a library's functions, and `new`, which looks them up.
macro_rules! functions {
    ($table:ident -> $status:ty { $($name:ident($($argument:ty),* $(,)?);)* }) => {
        #[expect(non_snake_case)]
        struct $table {
            $($name: unsafe extern "C" fn($($argument),*) -> $status,)*
        }

        impl $table {
            fn new(library: &'static libloading::Library) -> std::result::Result<$table, String> {
                let lacks = |name| format!("it has no `{name}`");
                // SAFETY: each signature is the one in NVIDIA's header, and the library is never unloaded.
                unsafe { Ok($table { $($name: *library.get(stringify!($name)).map_err(|_| lacks(stringify!($name)))?,)* }) }
            }
        }
    };
}
pub(super) use functions;

/// How NVIDIA names one of its libraries.
pub(super) struct Names {
    stem: &'static str,
    /// What follows the major version in the name of a DLL.
    dll_ending: &'static str,
    /// The folder of its wheel for CUDA 12.
    wheel: &'static str,
    /// How the names begin of the files beside it that it loads.
    companion: &'static str,
}

pub(super) const NVRTC: Names =
    Names { stem: "nvrtc", dll_ending: "0_0", wheel: "cuda_nvrtc", companion: "nvrtc-builtins" };
pub(super) const CUBLAS: Names = Names { stem: "cublas", dll_ending: "", wheel: "cublas", companion: "cublasLt" };

/// Where toolkits, conda and wheels keep libraries, below their own folders.
const LIBRARY_FOLDERS: &[&str] = if cfg!(windows) {
    &["bin", "bin/x64", "bin/x86_64", "Library/bin", "Library/bin/x64", "lib"]
} else {
    &["lib64", "lib"]
};

impl Names {
    fn file(&self, major: i32, is_windows: bool) -> String {
        let Names { stem, dll_ending, .. } = self;
        if is_windows { format!("{stem}64_{major}{dll_ending}.dll") } else { format!("lib{stem}.so.{major}") }
    }

    /// What to try for these major versions: bare names for the system's loader, and then the files that are installed.
    pub fn candidates(&self, majors: &[i32]) -> impl Iterator<Item = PathBuf> {
        let files: Vec<PathBuf> = majors.iter().map(|&major| self.file(major, cfg!(windows)).into()).collect();
        let bare = files.clone().into_iter().chain([libloading::library_filename(self.stem).into()]);
        // No folder is read unless the library path has nothing that suits.
        let folders = std::iter::once_with(|| self.folders()).flatten();
        let installed = folders.flat_map(move |folder| files.iter().map(|file| folder.join(file)).collect::<Vec<_>>());
        bare.chain(installed.filter(|path| path.is_file()))
    }

    fn folders(&self) -> Vec<PathBuf> {
        let mut roots: Vec<PathBuf> =
            ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(folder_in).collect();
        let others = python_prefixes().into_iter().flat_map(|prefix| site_packages(&prefix));
        for packages in crate::run::packages::folders().into_iter().chain(others) {
            roots.extend(entries(&packages.join("nvidia"), "cu1"));
            // PyTorch's wheel for Windows has copies of its own.
            roots.extend([packages.join("nvidia").join(self.wheel), packages.join("torch")]);
        }
        match folder_in("ProgramFiles") {
            Some(programs) => roots.extend(entries(&programs.join("NVIDIA GPU Computing Toolkit/CUDA"), "v")),
            None => roots.extend(["/usr/local", "/opt"].iter().flat_map(|parent| entries(parent.as_ref(), "cuda"))),
        }
        let mut folders = Vec::new();
        for folder in roots.iter().flat_map(|root| LIBRARY_FOLDERS.iter().map(|folder| root.join(folder))) {
            // Windows' loader takes only backslashes.
            let folder: PathBuf = folder.components().collect();
            if folder.is_absolute() && !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        folders
    }

    /// It stays loaded for the life of the process. The error is the loader's.
    pub fn load(&self, path: &Path) -> Result<&'static Library, String> {
        // NVRTC asks for its built-ins by their bare name, which finds them off the library path only if they are loaded.
        if let Some(folder) = path.parent().filter(|_| path.is_absolute()) {
            entries(folder, &format!("{DLL_PREFIX}{}", self.companion)).iter().for_each(|path| _ = load(path));
        }
        load(path)
    }
}

fn load(path: &Path) -> Result<&'static Library, String> {
    static LOADED: Mutex<BTreeMap<PathBuf, &'static Library>> = Mutex::new(BTreeMap::new());
    let mut loaded = LOADED.lock();
    if let Some(library) = loaded.get(path) {
        return Ok(library);
    }
    // SAFETY: NVIDIA's libraries may be loaded at any time, and the user's environment is trusted to name only those.
    let library = unsafe { Library::new(path) }
        .map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string())?;
    Ok(loaded.entry(path.into()).or_insert(Box::leak(Box::new(library))))
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute())
}

/// What a folder holds whose names begin so, in reverse order, which puts newer versions first.
fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let named = all.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()));
    let mut paths: Vec<PathBuf> = named.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

/// Where `pip install` may have put a wheel: the active environment, each Python on `PATH`, and the user's own folder.
fn python_prefixes() -> Vec<PathBuf> {
    let mut prefixes: Vec<PathBuf> = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(folder_in).collect();
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        if ["python3", "python"].iter().any(|name| folder.join(format!("{name}{EXE_SUFFIX}")).is_file()) {
            let is_below_prefix = folder.ends_with("bin") || folder.ends_with("Scripts");
            prefixes.extend(folder.ancestors().nth(is_below_prefix.into()).map(Path::to_owned));
        }
    }
    prefixes.extend(folder_in("HOME").map(|home| home.join(".local")));
    prefixes.extend(folder_in("APPDATA").iter().flat_map(|data| entries(&data.join("Python"), "Python3")));
    // Debian's pip installs there for the Python in `/usr`.
    prefixes.extend(cfg!(unix).then(|| "/usr/local".into()));
    prefixes
}

fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let homes =
        if cfg!(windows) { vec![prefix.join("Lib"), prefix.into()] } else { entries(&prefix.join("lib"), "python3") };
    homes.iter().flat_map(|home| [home.join("site-packages"), home.join("dist-packages")]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_named_as_in_nvidias_wheels() {
        assert_eq!([12, 13].map(|major| NVRTC.file(major, true)), ["nvrtc64_120_0.dll", "nvrtc64_130_0.dll"]);
        assert_eq!([true, false].map(|is_windows| CUBLAS.file(12, is_windows)), ["cublas64_12.dll", "libcublas.so.12"]);
    }
}
