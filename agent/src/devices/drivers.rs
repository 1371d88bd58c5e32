use std::{
    env, fs,
    path::{Path, PathBuf},
};

use itertools::Itertools;

const VENDORS: &str = "/etc/OpenCL/vendors";
/// Containers and some installers bring this library without its `.icd` file.
const NVIDIA: &str = "libnvidia-opencl.so.1";

/// The libraries of the machine's OpenCL drivers. `OCL_ICD_VENDORS` and `OCL_ICD_FILENAMES` work as for the loader.
pub fn installed() -> Vec<String> {
    let is_ours = |text: &str| text.contains("oclave_driver") || text.contains("oclave-driver");
    let chosen = env::var_os("OCL_ICD_VENDORS").map(|path| named_by(Path::new(&path)));
    // Inside `oclave run` or `oclave env`, it names only our own driver, which must never serve itself.
    let mut drivers = chosen
        .filter(|drivers| drivers.is_empty() || !drivers.iter().all(|driver| is_ours(driver)))
        .unwrap_or_else(|| {
            let mut drivers = named_by(Path::new(VENDORS));
            if Path::new("/dev/nvidiactl").exists() && !drivers.iter().any(|driver| driver.contains("libnvidia-opencl"))
            {
                drivers.push(NVIDIA.to_owned());
            }
            drivers
        });
    let extra = env::var("OCL_ICD_FILENAMES").unwrap_or_default();
    drivers.extend(extra.split_terminator(':').map(str::to_owned));
    drivers.retain(|driver| !is_ours(driver));
    // One library may be named with and without its folder, and with more or less of its version.
    let library = |driver: &String| Some(driver.rsplit('/').next()?.split(".so").next()?.to_owned());
    drivers.into_iter().unique_by(library).collect()
}

/// `path` is a folder of `.icd` files, one such file, or a library.
fn named_by(path: &Path) -> Vec<String> {
    let is_icd = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "icd");
    let files: Vec<_> = match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).filter(is_icd).sorted().collect(),
        Err(_) if is_icd(&path.to_owned()) => vec![Path::new(VENDORS).join(path)],
        Err(_) if path.to_string_lossy().contains(".so") => return vec![path.to_string_lossy().into_owned()],
        Err(_) => Vec::new(),
    };
    let libraries =
        files.iter().filter_map(|file| Some(fs::read_to_string(file).ok()?.lines().next()?.trim().to_owned()));
    libraries.filter(|library| !library.is_empty()).collect()
}
