//! The suites that need balancers, game servers or namespaces. `tests/run --full` runs them.

#![allow(clippy::unwrap_used)]

#[path = "../e2e/support.rs"]
#[allow(dead_code, unused_macros)]
mod support;

mod balancers;
mod countries;
mod csharp;
mod families;
mod game_data;
mod luanti;
mod namespace;
mod nat;
mod overload;
mod punching;
mod quake3;
mod upgrade;
mod valkey;
