//! A private PostgreSQL server, which listens only on a socket in its own folder and ends when it is dropped.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    server: Child,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let folder = tempfile::Builder::new().prefix("oclave-postgres-").tempdir_in("/tmp").unwrap();
        if geteuid().is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let made =
            program("initdb", &folder).args(["-D", "data", "-U", "oclave", "-A", "trust", "-E", "UTF8", "-N"]).output();
        let made = made.expect("PostgreSQL's initdb is installed");
        assert!(made.status.success(), "initdb failed: {}", String::from_utf8_lossy(&made.stderr));

        let mut server = program("postgres", &folder);
        server.args(["-D", "data", "-c", "listen_addresses=", "-c", "fsync=off", "-k"]).arg(folder.path());
        let postgres = Self { server: server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(), folder };
        let deadline = Instant::now() + Duration::from_secs(60);
        let status = postgres.folder.path().join("data/postmaster.pid");
        while !fs::read_to_string(&status).is_ok_and(|text| text.lines().any(|line| line.trim() == "ready")) {
            assert!(Instant::now() < deadline, "PostgreSQL did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://oclave@localhost/postgres?port=5432&host={}", self.folder.path().display())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike a kill, this takes the server's children and its shared memory along.
        _ = kill_process(Pid::from_child(&self.server), Signal::QUIT);
        _ = self.server.wait();
    }
}

/// Debian keeps the server's programs off the path, in a folder for each version.
fn program(name: &str, folder: &TempDir) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let installed = versions.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists()).max();
    let mut command = Command::new(installed.unwrap_or_else(|| PathBuf::from(name)));
    command.current_dir(folder).env("LC_ALL", "C").env_remove("PGPORT");
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}
