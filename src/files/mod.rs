//! Helpers for the files that Muster writes for its own use. `data_dir` locks and checks the data directory,
//! and `secret_file` writes keys and tokens so that only their owner can read them.

#[cfg(feature = "server")]
pub(crate) mod data_dir;
pub(crate) mod secret_file;
