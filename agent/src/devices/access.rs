//! The files that a device's workers need.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use oclave_protocol::api::DeviceType;

/// Programs and libraries, and what drivers read to learn of the machine. Not all of `/proc`, where other
/// processes' command lines are, nor of `/etc`.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys",
    "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/localtime", "/etc/os-release",
    "/etc/debian_version", "/etc/lsb-release", "/etc/OpenCL", "/etc/nvidia", "/etc/drirc",
    "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/devices", "/proc/modules", "/proc/filesystems",
    "/proc/version", "/proc/driver", "/proc/sys/vm", "/proc/sys/kernel/osrelease", "/dev/urandom", "/dev/random",
];

/// What a driver with libraries in these folders may read, leaving out the `private` ones wherever they are.
pub fn readable(libraries: &BTreeSet<PathBuf>, private: &[PathBuf]) -> Vec<PathBuf> {
    let wanted = SYSTEM.iter().map(PathBuf::from).chain(libraries.iter().flat_map(|folder| installation(folder)));
    wanted.filter_map(|path| path.canonicalize().ok()).unique().flat_map(|path| without(path, private)).collect()
}

/// A driver keeps its compiler, headers and data beside its libraries.
fn installation(libraries: &Path) -> Vec<PathBuf> {
    if let Some(package) = libraries.ancestors().find(|folder| folder.parent() == Some(Path::new("/opt"))) {
        return vec![package.to_owned()];
    }
    let is_lib = |folder: &&Path| folder.file_name().is_some_and(|name| name == "lib" || name == "lib64");
    let prefix = libraries.ancestors().find(is_lib).and_then(Path::parent);
    let parts = ["lib", "lib64", "libexec", "bin", "include", "share/pocl", "share/clc"];
    prefix.iter().flat_map(|prefix| parts.map(|part| prefix.join(part))).chain([libraries.to_owned()]).collect()
}

/// Landlock can only allow, so a folder that holds a private one is allowed entry by entry.
fn without(path: PathBuf, private: &[PathBuf]) -> Vec<PathBuf> {
    if private.iter().any(|private| path.starts_with(private)) {
        return Vec::new();
    }
    if !private.iter().any(|private| private.starts_with(&path)) {
        return vec![path];
    }
    entries(&path).filter(|entry| !entry.is_symlink()).flat_map(|entry| without(entry, private)).collect()
}

/// The device's own files, and those that its driver shares among all its devices.
pub fn device_files(pci: Option<&str>, kind: DeviceType) -> Vec<PathBuf> {
    let mut names = vec!["null".to_owned(), "zero".to_owned()];
    let name = |path: PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let render_nodes = |folder: String| {
        let nodes = entries(Path::new(&folder)).map(name).filter(|node| node.starts_with("renderD"));
        nodes.map(|node| format!("dri/{node}")).collect::<Vec<_>>()
    };
    if kind != DeviceType::Cpu {
        names.extend(["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "kfd", "dxg", "mali0"].map(str::to_owned));
        names.extend(render_nodes(pci.map_or("/dev/dri".to_owned(), |pci| format!("/sys/bus/pci/devices/{pci}/drm"))));
        // Where a container hides which file is whose, it has been given only the GPUs that it may use.
        let numbered = |file: &String| file.strip_prefix("nvidia").is_some_and(|minor| minor.parse::<u32>().is_ok());
        match pci.and_then(nvidia_minor) {
            Some(minor) => names.push(format!("nvidia{minor}")),
            None if pci.is_some_and(is_of_another_vendor) => {}
            None => names.extend(entries(Path::new("/dev")).map(name).filter(numbered)),
        }
    }
    names.iter().map(|name| Path::new("/dev").join(name)).filter(|file| file.exists()).collect()
}

fn nvidia_minor(pci: &str) -> Option<u32> {
    let information = fs::read_to_string(format!("/proc/driver/nvidia/gpus/{pci}/information")).ok()?;
    information.lines().find_map(|line| line.strip_prefix("Device Minor:"))?.trim().parse().ok()
}

fn is_of_another_vendor(pci: &str) -> bool {
    fs::read_to_string(format!("/sys/bus/pci/devices/{pci}/vendor")).is_ok_and(|vendor| vendor.trim() != "0x10de")
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_folder_inside_a_drivers_is_left_out() {
        let root = tempfile::tempdir().unwrap();
        let lib = root.path().canonicalize().unwrap().join("lib");
        for folder in ["pocl", "state/agent", "state/fonts"] {
            fs::create_dir_all(lib.join(folder)).unwrap();
        }
        std::os::unix::fs::symlink("state", lib.join("shortcut")).unwrap();

        let allowed = readable(&BTreeSet::from([lib.clone()]), &[lib.join("state/agent")]);
        let here = allowed.iter().filter_map(|path| path.strip_prefix(&lib).ok()).sorted();
        assert_eq!(here.collect::<Vec<_>>(), ["pocl", "state/fonts"].map(Path::new));
    }
}
