//! Runs a child process, and captures its output.

use std::fs;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use tempfile::NamedTempFile;

pub struct Process {
    child: Child,
    log: NamedTempFile,
    name: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let name = command.get_program().display().to_string();
        let output = || log.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::piped()).stdout(output()).stderr(output()).spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot start {name}: {error}")),
            log,
            name,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdin(&mut self) -> &mut std::process::ChildStdin {
        self.child.stdin.as_mut().unwrap()
    }

    /// Returns all that the process has written to standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub async fn until_logged(&mut self, text: &str) {
        crate::eventually(&format!("{} logs {text:?}", self.name), async || {
            let has_ended = self.has_ended();
            let is_logged = self.log().contains(text);
            assert!(is_logged || !has_ended, "{} ended before it logged {text:?}", self.name);
            is_logged
        })
        .await;
    }

    /// Sends a signal, such as `TERM` or `STOP`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Returns true if every thread is stopped or dead. A signal takes effect some time after it is sent.
    pub fn is_halted(&self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap().flatten();
        let mut stats = threads.flat_map(|thread| fs::read_to_string(thread.path().join("stat")));
        stats.all(|stat| stat.rsplit_once(") ").unwrap().1.starts_with(['T', 'Z', 'X']))
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub async fn wait(&mut self) -> ExitStatus {
        crate::eventually(&format!("{} ends", self.name), async || self.has_ended()).await;
        self.child.wait().unwrap()
    }

    /// Waits for the process to exit, where nothing can be awaited.
    pub fn wait_blocking(&mut self) {
        self.child.wait().unwrap();
    }

    /// Kills the process with SIGKILL, and waits for it to exit.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Returns the process's user and system CPU time, including that of threads that have exited.
    pub fn cpu_time(&self) -> Duration {
        cpu_time_of(&self.id().to_string())
    }

    /// Returns the CPU time of the process and of its children that are running.
    pub fn cpu_time_with_children(&self) -> Duration {
        let children =
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.id())).unwrap();
        self.cpu_time() + children.split_whitespace().map(cpu_time_of).sum::<Duration>()
    }

    pub fn resident_bytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
    }
}

fn cpu_time_of(id: &str) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    let fields = stat.rsplit_once(')').unwrap_or_default().1.split_whitespace();
    Duration::from_millis(
        fields.skip(11).take(2).map(|ticks| 10 * ticks.parse::<u64>().unwrap()).sum(),
    )
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- {}\n{}", self.name, lines[lines.len().saturating_sub(12)..].join("\n"));
        } else {
            // A panic in a task closes only that task's connection, which a test may not notice.
            assert!(!log.contains("panicked at"), "{log}");
        }
    }
}
