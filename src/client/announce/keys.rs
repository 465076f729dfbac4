//! A server's key, and the one before it.

use std::io::ErrorKind;
use std::path::PathBuf;

use crate::client::Error;
use crate::files::secret_file;

/// A rotation can be lost, in a crash or in the tracker's failover. The tracker then still has the
/// previous key, with which the rotation is made again.
pub(super) struct Keys {
    pub current: String,
    pub previous: String,
    file: Option<PathBuf>,
}

impl Keys {
    pub(super) fn open(file: Option<PathBuf>) -> Result<Self, Error> {
        let saved = match file.as_ref().map(std::fs::read_to_string) {
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => {
                return Err(unusable(file.as_ref(), &error));
            }
            saved => saved.and_then(Result::ok).unwrap_or_default(),
        };
        let mut lines = saved
            .trim_start_matches('\u{feff}')
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let current = lines.next().map(String::from);
        let previous = lines.next().map(String::from);
        // Some other file must not be sent to the tracker as a key, and then overwritten.
        if lines.next().is_some()
            || current.as_ref().is_some_and(|key| !(16..=256).contains(&key.len()))
        {
            return Err(unusable(
                file.as_ref(),
                &"it holds something other than a key of 16 to 256 characters",
            ));
        }
        let current = current.map_or_else(generate, Ok)?;
        let keys = Self { previous: previous.unwrap_or_else(|| current.clone()), current, file };
        keys.save(&keys.current, &keys.previous).map(|()| keys)
    }

    /// The new key is on disk before the tracker hears of it.
    pub(super) fn rotate(&mut self) -> Result<(), Error> {
        let next = generate()?;
        self.save(&next, &self.current)?;
        self.previous = std::mem::replace(&mut self.current, next);
        Ok(())
    }

    fn save(&self, current: &str, previous: &str) -> Result<(), Error> {
        let Some(path) = &self.file else { return Ok(()) };
        secret_file::write(path, &format!("{current}\n{previous}\n"))
            .map_err(|error| unusable(Some(path), &error))
    }
}

fn generate() -> Result<String, Error> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)
        .map_err(|why| Error::Invalid(format!("cannot make a key: {why}")))?;
    Ok(hex::encode(bytes))
}

fn unusable(path: Option<&PathBuf>, why: &dyn std::fmt::Display) -> Error {
    Error::Invalid(format!(
        "cannot keep the key in {}: {why}",
        path.cloned().unwrap_or_default().display()
    ))
}
