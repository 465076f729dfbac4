//! The end-to-end tests. They run the real binary and talk to it over real sockets, with the embedded store
//! and with real Redis. Each module tests one topic, except `support` and `every_protocol`, which are
//! helpers.

#![allow(clippy::unwrap_used)]

#[macro_use]
mod support;

mod accounts;
mod admin;
mod ages;
mod announcing;
mod bans;
mod cdn;
mod certificates;
mod checks;
mod crash;
mod crowds;
mod damage;
mod disk;
mod docs;
mod doctor;
mod dual_stack;
mod durability;
mod events;
mod every_protocol;
mod fakes;
mod faults;
mod fields;
mod fleet;
mod gate;
mod healing;
mod history;
mod identity;
mod isolation;
mod joining;
mod later_release;
mod layout;
mod listeners;
mod lists;
mod luanti;
mod machine;
mod migration;
mod moderation_limits;
mod official_fleets;
mod operating;
mod private;
mod proxies;
mod publishers;
mod quake3;
mod queries;
mod quick_play;
mod ranges;
mod recovery;
mod red_faction;
mod redis_errors;
mod regions;
mod relay;
mod released;
mod searching;
mod servers;
mod site;
mod skullrush;
mod starting;
mod teams;
mod text;
mod undo;
mod watched;
mod webhooks;
mod why;
mod words;
