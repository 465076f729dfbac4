//! The result of one check, and how it is printed.

use std::io::{Result, Write, stdout};

use crate::cli::output::terminal_safe;

/// Each kind has a sentence. That of a warning or a failure ends with what to change.
pub(super) enum Finding {
    Good(String),
    /// The check could not be made, or does not apply.
    Skipped(String),
    /// The tracker works, but may not be what its operator wants.
    Warning(String),
    Failure(String),
}

#[derive(Default)]
pub(super) struct Report {
    pub failures: usize,
}

impl Report {
    /// Prints a finding at once, because the next check may take seconds. Returns false if it is a failure.
    pub(super) fn add(&mut self, check: &str, finding: Finding) -> Result<bool> {
        let is_failure = matches!(finding, Finding::Failure(_));
        let (mark, sentence) = match finding {
            Finding::Good(sentence) => ("ok", sentence),
            Finding::Skipped(sentence) => ("skip", sentence),
            Finding::Warning(sentence) => ("warn", sentence),
            Finding::Failure(sentence) => ("FAIL", sentence),
        };
        self.failures += usize::from(is_failure);
        writeln!(stdout(), "{mark:<5} {check:<12} {}", terminal_safe(&sentence))
            .map(|()| !is_failure)
    }
}
