//! The tests that need load balancers, real game servers or network namespaces. `tests/run --full` runs them.
//! Each module tests one topic, except `game_data` and `namespace`, which are helpers.

#![allow(clippy::unwrap_used)]

#[path = "../e2e/support.rs"]
#[allow(dead_code, unused_macros)]
mod support;

mod balancers;
mod clients;
mod countries;
mod game_data;
mod luanti;
mod namespace;
mod nat;
mod overload;
mod punching;
mod quake3;
mod upgrade;
mod valkey;
mod watched;
