//! Files that Muster writes for itself.

#[cfg(feature = "server")]
pub(crate) mod data_dir;
pub(crate) mod secret_file;
