//! Every label value is a variant here, so nothing that a stranger sends can make a series.

use std::marker::PhantomData;

use prometheus::core::{MetricVec, MetricVecBuilder};
use strum::{EnumCount, EnumIter, IntoEnumIterator, IntoStaticStr};

/// A label's values.
pub(crate) trait Label: Copy + IntoEnumIterator + Into<&'static str> {
    fn index(self) -> usize;
}

macro_rules! labels {
    ($($(#[$meta:meta])* $name:ident { $($variants:tt)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, IntoStaticStr)]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($variants)* }

        impl Label for $name {
            fn index(self) -> usize {
                self as usize
            }
        }
    )*};
}

labels! {
    /// What carries an HTTP request.
    Transport { Http, Https, Http3 }

    /// What carries bytes.
    Carrier { Http, Https, Http3, Udp }

    /// What an HTTP request of Muster's own API asks for.
    Route { Register, Update, Heartbeat, Remove, List, Games, Events, Page, Health, Other }

    /// Why a datagram was not served.
    Dropped {
        Malformed,
        /// Its protocol is switched off.
        Disabled,
        Banned,
        RateLimited,
        /// A trusted proxy named no client.
        ProxyHeader,
        /// A queue or a table was full.
        Overloaded,
        /// The socket's buffer was full, so Muster never saw it.
        Kernel,
        /// The reply could not be sent.
        Unsendable,
    }

    /// Which budget of bytes cut a list short.
    Budget { Subnet, FrontEnd }

    /// Why a server left the list.
    Departure { Expired, Unlisted, Claimed, Moderated }

    /// Why a connection was turned away or cut.
    Shed { Full, PerHost, Timeout, Handshake, Oversized, FellBehind }
}

impl From<Transport> for Carrier {
    fn from(transport: Transport) -> Self {
        match transport {
            Transport::Http => Self::Http,
            Transport::Https => Self::Https,
            Transport::Http3 => Self::Http3,
        }
    }
}

/// A request in a protocol other than Muster's HTTP API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter)]
pub(crate) enum Message {
    Ping,
    Claim,
    RedFactionPing,
    RedFactionStop,
    RedFactionList,
    RedFactionAck,
    Quake3Heartbeat,
    Quake3Info,
    Quake3List,
    SkullrushRegister,
    SkullrushUpdate,
    SkullrushHeartbeat,
    SkullrushList,
}

impl Message {
    /// The `protocol` and `op` labels.
    fn labels(self) -> [&'static str; 2] {
        match self {
            Self::Ping => ["udp", "ping"],
            Self::Claim => ["udp", "claim"],
            Self::RedFactionPing => ["red-faction", "ping"],
            Self::RedFactionStop => ["red-faction", "remove"],
            Self::RedFactionList => ["red-faction", "list"],
            Self::RedFactionAck => ["red-faction", "ack"],
            Self::Quake3Heartbeat => ["quake3", "heartbeat"],
            Self::Quake3Info => ["quake3", "register"],
            Self::Quake3List => ["quake3", "list"],
            Self::SkullrushRegister => ["skullrush", "register"],
            Self::SkullrushUpdate => ["skullrush", "update"],
            Self::SkullrushHeartbeat => ["skullrush", "heartbeat"],
            Self::SkullrushList => ["skullrush", "list"],
        }
    }
}

/// A pair of `protocol` and `op` that can occur.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation {
    Api(Transport, Route),
    Message(Message),
}

impl Operation {
    /// In the order of [`Self::index`].
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let api = Transport::iter()
            .flat_map(|transport| Route::iter().map(move |route| Self::Api(transport, route)));
        api.chain(Message::iter().map(Self::Message))
    }

    pub(super) fn index(self) -> usize {
        match self {
            Self::Api(transport, route) => transport.index() * Route::COUNT + route.index(),
            Self::Message(message) => Transport::COUNT * Route::COUNT + message as usize,
        }
    }

    pub(super) fn labels(self) -> [&'static str; 2] {
        match self {
            Self::Api(transport, route) => [transport.into(), route.into()],
            Self::Message(message) => message.labels(),
        }
    }
}

impl From<Message> for Operation {
    fn from(message: Message) -> Self {
        Self::Message(message)
    }
}

/// A metric's series for every value of one label. They exist from the start, and finding one
/// costs no hash and no lock.
pub(crate) struct By<L, M>(Vec<M>, PhantomData<L>);

impl<L: Label, M> By<L, M> {
    pub(super) fn new<B: MetricVecBuilder<M = M>>(family: &MetricVec<B>) -> Self {
        Self(
            L::iter().map(|label| family.with_label_values(&[label.into()])).collect(),
            PhantomData,
        )
    }
}

impl<L: Label, M> std::ops::Index<L> for By<L, M> {
    type Output = M;

    fn index(&self, label: L) -> &M {
        &self.0[label.index()]
    }
}
