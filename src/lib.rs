//! Muster is a game-server tracker (a master server). Game servers register with it and send heartbeats, and
//! players ask it for the list of running servers.
//!
//! Games use the [`client`] module. With `default-features = false`, the crate builds only the client.

pub mod client;
mod files;
mod net;
mod os;

#[cfg(feature = "server")]
mod accounts;
#[cfg(feature = "server")]
mod acme;
#[cfg(feature = "server")]
mod admin;
#[cfg(feature = "server")]
mod checks;
#[cfg(feature = "server")]
mod cli;
#[cfg(feature = "server")]
mod config;
#[cfg(feature = "server")]
mod database;
#[cfg(feature = "server")]
mod directory;
#[cfg(feature = "server")]
mod frontend;
#[cfg(feature = "server")]
mod gate;
#[cfg(feature = "server")]
mod geoip;
#[cfg(feature = "server")]
mod history;
#[cfg(feature = "server")]
mod introductions;
#[cfg(feature = "server")]
mod machine;
#[cfg(feature = "server")]
mod metrics;
#[cfg(feature = "server")]
mod mirror;
#[cfg(feature = "server")]
mod model;
#[cfg(feature = "server")]
mod moderation;
#[cfg(feature = "server")]
mod protocols;
#[cfg(feature = "server")]
mod registry;
#[cfg(feature = "server")]
mod relay;
#[cfg(feature = "server")]
mod reservations;
#[cfg(feature = "server")]
mod scheduler;
#[cfg(feature = "server")]
mod site;
#[cfg(feature = "server")]
mod store;
#[cfg(feature = "server")]
mod tracker;
#[cfg(feature = "server")]
mod watched;
#[cfg(feature = "server")]
mod webhooks;

#[cfg(all(any(test, fuzzing), feature = "server"))]
pub mod fuzz;
#[cfg(all(test, feature = "server"))]
mod testing;

#[cfg(feature = "server")]
#[doc(hidden)]
pub use cli::main;

#[cfg(doctest)]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/quick-play.md")]
struct GuideDoctests;
