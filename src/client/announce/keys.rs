//! Generates, loads and saves a server's secrets: its current key, its previous key and its identity.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::client::Error;
use crate::files::secret_file;
use crate::net::has_secret_length;

/// The key that authorizes writes to a listing, and the key that it replaced.
///
/// A rotation can be lost if this process crashes or the tracker's store fails over. The tracker then still
/// expects the previous key, so that key is kept in order to repeat the rotation.
pub(super) struct ServerKeys {
    pub current: String,
    pub previous: String,
    /// True if the keys were read from the key file, and false if they were made just now.
    pub were_loaded: bool,
    file: Option<PathBuf>,
}

impl ServerKeys {
    pub(super) fn open(file: Option<PathBuf>) -> Result<Self, Error> {
        let mut saved = read(file.as_deref(), "a key", 2)?.into_iter();
        let (current, previous) = (saved.next(), saved.next());
        let were_loaded = current.is_some();
        let current = current.map_or_else(generate, Ok)?;
        let keys = Self {
            previous: previous.unwrap_or_else(|| current.clone()),
            current,
            were_loaded,
            file,
        };
        keys.save(&keys.current, &keys.previous).map(|()| keys)
    }

    /// Replaces the current key with a new one. The new key is saved to the key file here, before the caller
    /// sends it to the tracker, so that a crash cannot lose a key that the tracker expects.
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

/// Loads the identity from the file next to `key_file`, and creates that file if it is missing. Without a key
/// file, this returns a new random identity.
///
/// The file name includes the port. Otherwise two servers that were given the same key file would share an
/// identity, and each registration would unlist the other server.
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

/// Reads up to `max` secrets from a file. Returns none if there is no path or the file does not exist. `what`
/// names the kind of secret in error messages.
fn read(path: Option<&Path>, what: &str, max: usize) -> Result<Vec<String>, Error> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            return Err(unusable(path, what, &error));
        }
        text => text.unwrap_or_default(),
    };
    secrets(&text, max).ok_or_else(|| {
        let why = format!("it holds something other than {what} of 16 to 256 characters");
        unusable(path, what, &why)
    })
}

/// Parses a file's text as up to `max` secrets, one on each line. Returns `None` if the text looks like some
/// unrelated file, so that the file is not sent to the tracker as a secret and then overwritten.
pub(super) fn secrets(text: &str, max: usize) -> Option<Vec<String>> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let secrets: Vec<_> = lines.filter(|line| !line.is_empty()).map(String::from).collect();
    let fits = secrets.len() <= max && secrets.first().is_none_or(|it| has_secret_length(it));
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
