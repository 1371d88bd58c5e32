//! Builds the OpenCL driver, so that the executable can carry it. `OCLAVE_DRIVER_LIBRARY` names a prebuilt one instead.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=OCLAVE_DRIVER_LIBRARY");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let library = match env::var("OCLAVE_DRIVER_LIBRARY") {
        Ok(prebuilt) if !prebuilt.is_empty() => {
            println!("cargo::rerun-if-changed={prebuilt}");
            fs::read(&prebuilt).map_err(|error| format!("cannot read OCLAVE_DRIVER_LIBRARY, {prebuilt}: {error}"))?
        }
        // Clippy links nothing, and Cargo keeps what is made under it apart from real builds.
        _ if env::var("RUSTC_WORKSPACE_WRAPPER").is_ok_and(|wrapper| wrapper.ends_with("clippy-driver")) => Vec::new(),
        _ => fs::read(build(&out)?)?,
    };
    Ok(fs::write(out.join("driver.so"), library)?)
}

fn build(out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    for source in ["crates", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    // The outer Cargo has locked its own folder. This one is beside all `OUT_DIR`s, so that builds and tests share it.
    let folder = out.ancestors().nth(2).unwrap_or(out).join("oclave-driver-target");
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--locked", "--lib", "--package", "oclave-driver", "--target", &target]);
    cargo.args((profile == "release").then_some("--release"));
    cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    if !cargo.status()?.success() {
        return Err("the driver did not build".into());
    }
    Ok(folder.join(target).join(profile).join("liboclave_driver.so"))
}
