use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde::de::DeserializeOwned;
use tempfile::TempDir;

/// A user's home folder, where `oclave` finds no settings but those of the test.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("oclave-test-").tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    /// `oclave ARGS`, to be run in this folder.
    pub fn oclave(&self, args: &[&str]) -> Command {
        let mut command = self.command(Self::executable());
        command.args(args);
        command
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            let setting = upper.starts_with("OCLAVE_") || upper.starts_with("XDG_") || upper.ends_with("_PROXY");
            if setting && upper != "OCLAVE_DRIVER" {
                command.env_remove(name);
            }
        }
        command.env("OCLAVE_AGENT_LISTEN", "127.0.0.1:0");
        command.env("HOME", self.0.path()).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    pub fn executable() -> PathBuf {
        let path = env::var_os("OCLAVE_TEST_EXECUTABLE").unwrap_or_else(|| env!("CARGO_BIN_EXE_oclave").into());
        std::path::absolute(path).unwrap()
    }
}

/// Runs a command to its end.
pub trait Run {
    /// Its standard output and standard error, trimmed.
    #[track_caller]
    fn ends(&mut self, well: bool) -> (String, String);

    /// Its standard output.
    #[track_caller]
    fn succeeds(&mut self) -> String {
        self.ends(true).0
    }

    /// Its standard error.
    #[track_caller]
    fn fails(&mut self) -> String {
        self.ends(false).1
    }

    #[track_caller]
    fn json<T: DeserializeOwned>(&mut self) -> T {
        serde_json::from_str(&self.succeeds()).unwrap()
    }
}

impl Run for Command {
    fn ends(&mut self, well: bool) -> (String, String) {
        let output = self.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.get_program()));
        let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).trim().to_owned());
        let (args, status) = (self.get_args().collect::<Vec<_>>(), output.status);
        assert!(status.success() == well && !stderr.contains("panicked"), "{args:?}: {status}\n{stdout}\n{stderr}");
        (stdout, stderr)
    }
}
