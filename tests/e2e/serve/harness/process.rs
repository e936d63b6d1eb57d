//! A server's process and its log.

use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::NamedTempFile;

use super::eventually;

/// Killed when dropped.
pub(crate) struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        if !command.get_envs().any(|(name, _)| name == "RUST_LOG") {
            command.env_remove("RUST_LOG");
        }
        let child = command.stdout(Stdio::null()).stderr(log.reopen().unwrap()).spawn().unwrap();
        Self { child, log }
    }

    /// One whose log goes elsewhere.
    pub(crate) fn of(child: Child) -> Self {
        Self { child, log: NamedTempFile::new().unwrap() }
    }

    pub(crate) fn ready(command: &mut Command) -> Self {
        let mut process = Self::spawn(command);
        process.starts_up_to(&[" ready", "\"ready\""]);
        process
    }

    /// Waits for any of `marks` in the log, and fails at once if the process ends instead.
    pub(crate) fn starts_up_to(&mut self, marks: &[&str]) {
        eventually("the server has started", || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the server ended");
            marks.iter().any(|mark| self.log().contains(mark))
        });
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub(crate) fn logs(&self, part: &str) {
        eventually(&format!("the log says {part:?}"), || self.log().contains(part));
    }

    /// `protocol` is `gRPC` or `HTTP`.
    pub(crate) fn url(&self, protocol: &str) -> String {
        let log = self.log();
        let (_, rest) = log.split_once(&format!("{protocol} on ")).unwrap();
        rest.split(['\n', '"']).next().unwrap().to_owned()
    }

    pub(crate) fn address(&self, protocol: &str) -> String {
        self.url(protocol).replace("http://", "")
    }

    /// In bytes.
    pub(crate) fn peak_memory(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        rest.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10
    }

    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub(crate) fn exit_status(&mut self) -> ExitStatus {
        eventually("the server has ended", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("--- the log of process {} ---\n{}", self.child.id(), self.log());
        }
    }
}
