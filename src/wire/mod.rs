//! Datagram codecs: bytes, sender and time go in, and a decision comes out. There is no I/O here.

pub(crate) mod native;
pub(crate) mod quake3;
pub(crate) mod red_faction;
mod signer;
pub(crate) mod transfer;

pub(crate) use signer::Signer;
