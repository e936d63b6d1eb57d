//! Finds ONNX Runtime, fetching it if need be, and loads it once for the process.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use ort::environment::{Environment, EnvironmentBuilder};
use ort::logging::LogLevel;

use crate::error::{Error, InFile};
use crate::options::ModelOptions;

const PINNED_VERSION: &str = "1.32.0";
const WAY_OUT: &str = "set ORT_DYLIB_PATH to a libonnxruntime of version 1.22 or later, such as the \
                       one in onnxruntime/capi after `pip install onnxruntime`";

const PLATFORMS: &str = "it is built for Linux with glibc 2.28 or later, and for macOS 14 or later \
                         on Apple silicon";

/// ONNX Runtime starts its uploader before any call can switch it off, and only this variable
/// prevents that. It is set as the program loads, since that is unsound once other threads run.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static FORBID_TELEMETRY: extern "C" fn() = {
    extern "C" fn forbid() {
        // SAFETY: a program has one thread before `main`, and Python holds its lock for an import.
        unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
    }
    forbid
};

pub(crate) fn environment(options: &ModelOptions) -> Result<Environment, Error> {
    static LOADED: Mutex<Option<Environment>> = Mutex::new(None);
    let mut loaded = LOADED.lock().expect("loading does not panic");
    if let Some(environment) = &*loaded {
        return Ok(environment.clone());
    }
    let builder = load_library(options)?.with_name("emb-gam").with_telemetry(false);
    let environment = builder.build().map_err(|error| Error::Runtime(error.to_string()))?;
    // Its errors come back to us as results, and its warnings are about our own graph.
    environment.set_log_level(LogLevel::Fatal);
    Ok(loaded.insert(environment).clone())
}

/// Makes the folder if need be.
pub(crate) fn cache_folder(kind: &str) -> Result<PathBuf, Error> {
    let folder = emb_gam_core::cache_folder(kind);
    std::fs::create_dir_all(&folder)
        .map_err(|error| format!("{error}; set XDG_CACHE_HOME to a folder that can be written"))
        .in_file(&folder)?;
    Ok(folder)
}

fn load_library(options: &ModelOptions) -> Result<EnvironmentBuilder, Error> {
    let from_environment = std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty());
    if let Some(given) = options.ort_library.clone().or(from_environment.map(PathBuf::from)) {
        // A bare name is for the system's loader to find.
        return open(&given.canonicalize().unwrap_or(given));
    }
    let executable = std::env::current_exe().ok();
    if let Some(beside) = executable.as_deref().and_then(Path::parent).and_then(library_in) {
        return open(&beside);
    }
    let cached = cache_folder("onnxruntime").map(|folder| folder.join(PINNED_VERSION));
    if let Some(library) = cached.as_deref().ok().and_then(library_in) {
        return open(&library);
    }
    let system_name = format!("libonnxruntime{}", std::env::consts::DLL_SUFFIX);
    ort::init_from(system_name).or_else(|_| open(&fetch(&cached?)?))
}

fn open(library: &Path) -> Result<EnvironmentBuilder, Error> {
    ort::init_from(library).map_err(|error| {
        let detail = match &error {
            ort::LoadDynamicError::Dlopen { error, .. } => std::error::Error::source(error),
            _ => None,
        };
        let detail = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
        Error::Runtime(format!("{error}{detail}; {WAY_OUT}"))
    })
}

fn library_in(folder: &Path) -> Option<PathBuf> {
    let files = folder.read_dir().ok()?.flatten();
    let is_library = |name: &str| name.starts_with("libonnxruntime.");
    files.filter(|file| is_library(&file.file_name().to_string_lossy())).map(|f| f.path()).max()
}

/// Takes the library out of Microsoft's wheel, with the user's pip and so through their mirror.
fn fetch(folder: &Path) -> Result<PathBuf, Error> {
    let news = format!("Fetching ONNX Runtime {PINNED_VERSION} with pip into {}", folder.display());
    // Unlike `eprintln!`, this outlives a closed stderr.
    let _ = writeln!(std::io::stderr(), "{news}");
    let staging = tempfile::tempdir_in(folder.parent().unwrap_or(folder)).in_file(folder)?;
    let failed = |cause: &str| {
        Error::Runtime(format!(
            "it is not installed, and pip could not fetch it ({cause}); {PLATFORMS}; {WAY_OUT}"
        ))
    };
    // The library needs no Python, so ask for a wheel that exists whatever the user's version is.
    let pip = Command::new("python3")
        .args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--no-input"])
        .args(["--only-binary=:all:", "--python-version=3.12", "--retries=2"])
        .args(["--disable-pip-version-check", "--target"])
        .arg(staging.path())
        .arg(format!("onnxruntime=={PINNED_VERSION}"))
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failed(&format!("python3: {error}")))?;
    if !pip.status.success() {
        let complaint = String::from_utf8_lossy(&pip.stderr);
        return Err(failed(complaint.trim().lines().last().unwrap_or_default()));
    }
    let moved = std::fs::rename(staging.path().join("onnxruntime/capi"), folder);
    // Another process may have won the race, which serves as well.
    library_in(folder).ok_or_else(|| {
        failed(
            &moved.map_or_else(|error| error.to_string(), |()| "its wheel has no library".into()),
        )
    })
}
