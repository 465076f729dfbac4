//! Drives the real binary over real sockets, on the embedded store and on real Redis.

#![allow(clippy::unwrap_used)]

#[macro_use]
mod support;

mod admin;
mod announcing;
mod bans;
mod damage;
mod events;
mod faults;
mod fleet;
mod gate;
mod layout;
mod lists;
mod operating;
mod proxies;
mod quake3;
mod queries;
mod red_faction;
mod released;
mod servers;
mod skullrush;
mod starting;
