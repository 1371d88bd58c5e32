use std::path::PathBuf;

use anyhow::Result;
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, make_bitflags, path_beneath_rules,
};

/// Drivers move files between their cache's folders, which earlier versions of Landlock always forbid.
const OLDEST: ABI = ABI::V2;
/// Whatever of this version the kernel has is used too.
const NEWEST: ABI = ABI::V6;

/// Why this machine cannot confine workers, if it cannot.
pub fn confinement_is_missing() -> Option<String> {
    let missing = required().and_then(Ruleset::create).is_err();
    missing.then(|| "its kernel lacks Landlock 2; it needs Linux 5.19 or later with landlock among its LSMs".to_owned())
}

/// Paths that do not exist are skipped.
pub fn restrict(readable: &[PathBuf], devices: &[PathBuf]) -> Result<()> {
    let read = AccessFs::from_read(NEWEST);
    let own =
        read | make_bitflags!(AccessFs::{WriteFile | Truncate | MakeReg | MakeDir | RemoveFile | RemoveDir | Refer});
    let device = make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | IoctlDev});
    required()?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .handle_access(AccessNet::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(readable, read))?
        .add_rules(path_beneath_rules(devices, device))?
        .add_rules(path_beneath_rules(["/proc/self"], read))?
        // Drivers name their threads there.
        .add_rules(path_beneath_rules(["/proc/self/task"], AccessFs::WriteFile | AccessFs::Truncate))?
        // Some drivers look for their device by listing the folder.
        .add_rules(path_beneath_rules(["/dev/dri"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(["."], own))?
        .restrict_self()?;
    Ok(())
}

fn required() -> Result<Ruleset, RulesetError> {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::from_all(OLDEST))
}
