//! A server's key, the one before it, and its identity.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::client::Error;
use crate::files::secret_file;
use crate::net::has_secret_length;

/// A rotation can be lost, in a crash or in the tracker's failover. The tracker then still has the
/// previous key, with which the rotation is made again.
pub(super) struct Keys {
    pub current: String,
    pub previous: String,
    file: Option<PathBuf>,
}

impl Keys {
    pub(super) fn open(file: Option<PathBuf>) -> Result<Self, Error> {
        let mut saved = read(file.as_deref(), "a key", 2)?.into_iter();
        let (current, previous) = (saved.next(), saved.next());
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
            .map_err(|error| unusable(path, "a key", &error))
    }
}

/// The identity in the file beside `key_file`, which is made if there is none. Each port has its own,
/// or two servers that were given one key file would keep replacing each other.
pub(super) fn identity(key_file: Option<&Path>, port: u16) -> Result<String, Error> {
    let Some(path) = key_file.map(|path| path.with_added_extension(format!("{port}.identity")))
    else {
        return generate();
    };
    if let Some(saved) = read(Some(&path), "an identity", 1)?.pop() {
        return Ok(saved);
    }
    let identity = generate()?;
    secret_file::write(&path, &format!("{identity}\n"))
        .map_err(|error| unusable(&path, "an identity", &error))?;
    Ok(identity)
}

/// The secrets in a file, if there is one.
fn read(path: Option<&Path>, what: &str, most: usize) -> Result<Vec<String>, Error> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            return Err(unusable(path, what, &error));
        }
        text => text.unwrap_or_default(),
    };
    secrets(&text, most).ok_or_else(|| {
        let why = format!("it holds something other than {what} of 16 to 256 characters");
        unusable(path, what, &why)
    })
}

/// `None` for some other file, which must not be sent to the tracker as a secret and then overwritten.
pub(super) fn secrets(text: &str, most: usize) -> Option<Vec<String>> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let secrets: Vec<_> = lines.filter(|line| !line.is_empty()).map(String::from).collect();
    let fits = secrets.len() <= most && secrets.first().is_none_or(|it| has_secret_length(it));
    fits.then_some(secrets)
}

fn generate() -> Result<String, Error> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)
        .map_err(|why| Error::Invalid(format!("cannot make a key: {why}")))?;
    Ok(hex::encode(bytes))
}

fn unusable(path: &Path, what: &str, why: &dyn std::fmt::Display) -> Error {
    Error::Invalid(format!("cannot keep {what} in {}: {why}", path.display()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_secret_is_measured_in_characters_as_the_tracker_does() {
        assert_eq!([8, 200].map(|n| super::secrets(&"é".repeat(n), 1).is_some()), [false, true]);
    }
}
