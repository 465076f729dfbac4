//! The protocols through which game servers register and players fetch lists. Each protocol has a folder with
//! its codec (which does no I/O), its adapter, its list encoder, its settings, its TTL and its metric labels.
//! This file has the table of protocols. `datagram` and `http` define the traits that adapters implement, and
//! `queue` limits how many datagrams may wait for the store.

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
use crate::registry::{AllProtocolRules, ProtocolRules};
use crate::tracker::Tracker;

/// Returns a protocol's specification. A new protocol needs a line here.
fn spec(protocol: Protocol) -> ProtocolSpec {
    match protocol {
        Protocol::Native => native::SPEC,
        Protocol::Skullrush => skullrush::SPEC,
        Protocol::RedFaction => red_faction::SPEC,
        Protocol::Quake3 => quake3::SPEC,
        Protocol::Luanti => luanti::SPEC,
        Protocol::Watched => ProtocolSpec {
            rules: ProtocolRules::WATCHED,
            settings: None,
            adapter: AdapterConstructor::None,
        },
    }
}

/// Everything that the rest of Muster needs to know about one protocol.
struct ProtocolSpec {
    rules: ProtocolRules,
    /// The parser of the protocol's own section in the settings file, if it has one.
    settings: Option<SectionReader>,
    adapter: AdapterConstructor,
}

enum AdapterConstructor {
    None,
    Datagram(fn(&Arc<Tracker>) -> Arc<dyn DatagramAdapter>),
    Http(fn(&Arc<Tracker>) -> Box<dyn HttpAdapter>),
}

pub(crate) fn rules() -> AllProtocolRules {
    let mut all = [native::SPEC.rules; Protocol::COUNT];
    Protocol::iter().for_each(|protocol| all[protocol as usize] = spec(protocol).rules);
    all
}

pub(crate) fn sections() -> Vec<SectionReader> {
    Protocol::iter().filter_map(|protocol| spec(protocol).settings).collect()
}

/// The adapters of all protocols. Disabled protocols are included, because a reload of `listen.legacy` can
/// enable them at any time.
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
                AdapterConstructor::None => {}
                AdapterConstructor::Datagram(start) => {
                    adapters.datagram.push((protocol, start(tracker)))
                }
                AdapterConstructor::Http(start) => adapters.http.push((protocol, start(tracker))),
            }
        }
        adapters
    }
}
