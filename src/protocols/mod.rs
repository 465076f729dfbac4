//! The protocols through which games are listed. Each has a folder with its codec (no I/O), its
//! adapter, its list encoder, its settings, its TTL and its metric labels.

pub(crate) mod datagram;
pub(crate) mod http;
pub(crate) mod luanti;
pub(crate) mod native;
pub(crate) mod quake3;
mod queue;
pub(crate) mod red_faction;
pub(crate) mod skullrush;

use std::sync::Arc;

use strum::{EnumCount, IntoEnumIterator};

use self::datagram::DatagramAdapter;
use self::http::HttpAdapter;
use crate::config::SectionReader;
use crate::model::Protocol;
use crate::registry::{AllTerms, ListingTerms};
use crate::tracker::Tracker;

/// The table of protocols.
fn spec(protocol: Protocol) -> Spec {
    match protocol {
        Protocol::Native => native::SPEC,
        Protocol::Skullrush => skullrush::SPEC,
        Protocol::RedFaction => red_faction::SPEC,
        Protocol::Quake3 => quake3::SPEC,
        Protocol::Luanti => luanti::SPEC,
    }
}

/// All that the rest of Muster knows of a protocol.
struct Spec {
    terms: ListingTerms,
    /// Its own section of the settings.
    settings: Option<SectionReader>,
    adapter: Start,
}

enum Start {
    Datagram(fn(&Arc<Tracker>) -> Arc<dyn DatagramAdapter>),
    Http(fn(&Arc<Tracker>) -> Box<dyn HttpAdapter>),
}

pub(crate) fn terms() -> AllTerms {
    let mut all = [native::SPEC.terms; Protocol::COUNT];
    Protocol::iter().for_each(|protocol| all[protocol as usize] = spec(protocol).terms);
    all
}

pub(crate) fn sections() -> Vec<SectionReader> {
    Protocol::iter().filter_map(|protocol| spec(protocol).settings).collect()
}

/// Every protocol's adapter, whether it is on or not: `listen.legacy` can be reloaded.
#[derive(Default)]
pub(crate) struct Adapters {
    pub datagram: Vec<(Protocol, Arc<dyn DatagramAdapter>)>,
    pub http: Vec<(Protocol, Box<dyn HttpAdapter>)>,
}

impl Adapters {
    pub(crate) fn start(tracker: &Arc<Tracker>) -> Self {
        let mut adapters = Self::default();
        for protocol in Protocol::iter() {
            match spec(protocol).adapter {
                Start::Datagram(start) => adapters.datagram.push((protocol, start(tracker))),
                Start::Http(start) => adapters.http.push((protocol, start(tracker))),
            }
        }
        adapters
    }
}
