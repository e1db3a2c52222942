//! Chooses an NVRTC for a GPU, and compiles CUDA C++ to machine code with it.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use cudarc::nvrtc::sys::nvrtcProgram as Program;
use parking_lot::Mutex;

use super::libraries::{NVRTC, functions};
use super::{OLDEST_CUDA, Version};
use crate::compile::{Missing, setting};
use crate::run::cache::{Cache, Key};
use crate::{Error, ErrorKind, Result};

/// CUDA 13 compiles for no GPU before Turing.
const OLDEST_GPU_OF_CUDA_13: Version = Version(7, 5);

const PROBE: &str = r#"extern "C" __global__ void probe() {}"#;

functions!(Functions -> c_int {
    nvrtcVersion(*mut c_int, *mut c_int);
    nvrtcGetNumSupportedArchs(*mut c_int);
    nvrtcGetSupportedArchs(*mut c_int);
    nvrtcCreateProgram(*mut Program, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char);
    nvrtcCompileProgram(Program, c_int, *const *const c_char);
    nvrtcGetProgramLogSize(Program, *mut usize);
    nvrtcGetProgramLog(Program, *mut c_char);
    nvrtcGetCUBINSize(Program, *mut usize);
    nvrtcGetCUBIN(Program, *mut c_char);
    nvrtcDestroyProgram(*mut Program);
});

pub(super) struct Nvrtc {
    functions: Functions,
    pub version: Version,
    path: PathBuf,
    /// The cubin of an empty kernel.
    pub probe: Vec<u8>,
}

impl Nvrtc {
    /// The first that compiles for a GPU of this compute capability, and whose code this driver can load.
    pub fn find(driver: Version, capability: Version, cache: &Cache) -> std::result::Result<Nvrtc, Missing> {
        let vet = |library, path: &Path| Nvrtc::vet(library, path, driver, capability)?.probed(capability, cache);
        if let Some(path) = std::env::var_os("KERNWELD_NVRTC").filter(|path| !path.is_empty()).map(PathBuf::from) {
            let library = NVRTC.load(&path);
            return library.and_then(|library| vet(library, &path)).map_err(|cause| {
                let cure = format!("unset it, or {}", cure(driver, capability));
                Missing::new(format!("KERNWELD_NVRTC is `{}`: {cause}", path.display()), cure)
            });
        }
        // One that is too new is tried last, so that the message can name it.
        let majors: Vec<i32> = (OLDEST_CUDA.0..=driver.0).rev().chain([driver.0 + 1]).collect();
        let mut causes = Vec::new();
        for path in NVRTC.candidates(&majors) {
            let cause = match NVRTC.load(&path).map(|library| vet(library, &path)) {
                Ok(Ok(nvrtc)) => return Ok(nvrtc),
                // The library path has nothing of that name.
                Err(_) if path.is_relative() => continue,
                Ok(Err(cause)) | Err(cause) => cause,
            };
            if causes.iter().all(|(_, known)| *known != cause) {
                causes.push((path, cause));
            }
        }
        let causes: Vec<_> = causes.iter().map(|(path, cause)| format!("`{}`: {cause}", path.display())).collect();
        let reason = match causes.is_empty() {
            true => "NVRTC, which compiles its kernels, is not installed".to_owned(),
            false => format!("no NVRTC suits it ({})", causes.join("; ")),
        };
        Err(Missing::new(reason, cure(driver, capability)))
    }

    fn vet(
        library: &'static libloading::Library,
        path: &Path,
        driver: Version,
        capability: Version,
    ) -> std::result::Result<Nvrtc, String> {
        let (functions, mut version, mut count) = (Functions::new(library)?, Version(0, 0), 0);
        // SAFETY: the pointers are to live integers, and to as many as NVRTC has asked for.
        let architectures = unsafe {
            (functions.nvrtcVersion)(&raw mut version.0, &raw mut version.1);
            (functions.nvrtcGetNumSupportedArchs)(&raw mut count);
            let mut architectures = vec![0; count as usize];
            (functions.nvrtcGetSupportedArchs)(architectures.as_mut_ptr());
            architectures
        };
        if version < OLDEST_CUDA {
            Err(format!("version {version} is older than {OLDEST_CUDA}"))
        } else if version.0 > driver.0 {
            // Within one major version, an older driver loads a newer compiler's machine code.
            Err(format!("version {version} makes code that a driver for CUDA {driver} cannot load"))
        } else if !architectures.contains(&(10 * capability.0 + capability.1)) {
            Err(format!("version {version} does not know compute capability {capability}"))
        } else {
            Ok(Nvrtc { functions, version, path: path.into(), probe: Vec::new() })
        }
    }

    /// One that loads may still compile nothing, as when its built-ins are missing.
    fn probed(self, capability: Version, cache: &Cache) -> std::result::Result<Nvrtc, String> {
        // Once another copy has loaded its built-ins, a second try would pass, and the cache would keep that.
        static FAILED: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());
        if let Some(cause) = FAILED.lock().get(&self.path) {
            return Err(cause.clone());
        }
        let options = self.options(capability, false);
        // Another copy of this version proves nothing, and the library path decides which one a bare name is.
        let library_path = setting(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" });
        let place = format!("{:?}", library_path.filter(|_| self.path.is_relative()));
        let key = Key::new(&["cuda", &self.to_string(), &place, &options, PROBE]);
        match cache.on_disk(key, || self.compile(PROBE, &options), |cubin| Ok(cubin.to_vec())) {
            Ok(probe) => Ok(Nvrtc { probe, ..self }),
            Err(error) => Err(FAILED.lock().entry(self.path).or_insert(error.to_string().replace('\n', ": ")).clone()),
        }
    }

    /// With spaces between them.
    pub fn options(&self, Version(major, minor): Version, flushes_denormals: bool) -> String {
        // NVRTC's own cache gives the code of an earlier `--ftz` for the same source, and ours makes it needless.
        let cache = if self.version >= Version(12, 9) { " --no-cache" } else { "" };
        format!("--gpu-architecture=sm_{major}{minor} --fmad=false --ftz={flushes_denormals} --std=c++17 -w{cache}")
    }

    /// Gives a cubin.
    pub fn compile(&self, source: &str, options: &str) -> Result<Vec<u8>> {
        let (functions, source, mut program) = (&self.functions, c_string(source)?, null_mut());
        let options: Vec<CString> = options.split(' ').map(c_string).collect::<Result<_>>()?;
        let options: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
        let check = |status| if status == 0 { Ok(()) } else { Err(format!("status {status}")) };
        // SAFETY: the program lives until it is destroyed below, and each buffer has the size that NVRTC asks for.
        unsafe {
            check((functions.nvrtcCreateProgram)(&raw mut program, source.as_ptr(), null(), 0, null(), null()))
                .map_err(failed)?;
            let fetch = |size_of: unsafe extern "C" fn(_, _) -> _, get: unsafe extern "C" fn(_, *mut c_char) -> _| {
                let mut size = 0;
                check(size_of(program, &raw mut size))?;
                let mut bytes = vec![0_u8; size];
                check(get(program, bytes.as_mut_ptr().cast())).map(|()| bytes)
            };
            let cubin = check((functions.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr()))
                .and_then(|()| fetch(functions.nvrtcGetCUBINSize, functions.nvrtcGetCUBIN))
                .map_err(|status| {
                    let log = fetch(functions.nvrtcGetProgramLogSize, functions.nvrtcGetProgramLog).unwrap_or_default();
                    failed(format!("{status}\n{}", String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n'])))
                });
            (functions.nvrtcDestroyProgram)(&raw mut program);
            cubin
        }
    }
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NVRTC {} (`{}`)", self.version, self.path.display())
    }
}

/// The newest NVRTC of the driver's major version knows every GPU that the driver does, except the old ones.
pub(super) fn cure(driver: Version, capability: Version) -> String {
    let major = if capability < OLDEST_GPU_OF_CUDA_13 { 12 } else { driver.0 };
    let wheel = if major == 12 { "nvidia-cuda-nvrtc-cu12".into() } else { format!("\"nvidia-cuda-nvrtc=={major}.*\"") };
    format!("run `pip install --upgrade {wheel}`, or install the newest CUDA {major} toolkit")
}

fn failed(detail: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Compile, format!("NVRTC failed: {detail}"))
}

pub(super) fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(failed)
}
