//! Drives the real binary over real sockets, on the embedded store and on real Redis.

#![allow(clippy::unwrap_used)]

#[macro_use]
mod support;

mod admin;
mod announcing;
mod bans;
mod checks;
mod damage;
mod disk;
mod durability;
mod events;
mod faults;
mod fields;
mod finding;
mod fleet;
mod gate;
mod healing;
mod identity;
mod joining;
mod layout;
mod listeners;
mod lists;
mod luanti;
mod operating;
mod private;
mod proxies;
mod publishers;
mod quake3;
mod queries;
mod red_faction;
mod released;
mod servers;
mod skullrush;
mod starting;
mod teams;
mod why;
