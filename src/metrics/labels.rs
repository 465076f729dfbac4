//! Every label value is a variant here, so nothing that a stranger sends can make a series.

use std::marker::PhantomData;

use prometheus::core::{MetricVec, MetricVecBuilder};
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

/// A label's values.
pub(crate) trait Label: Copy + IntoEnumIterator + Into<&'static str> {
    fn index(self) -> usize;
}

macro_rules! labels {
    ($($(#[$meta:meta])* $name:ident { $($variants:tt)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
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

    /// What a request or a datagram asks for, in any protocol.
    Operation {
        Register, Update, Heartbeat, Remove, Ping, Claim, List, Ack, Games, Events, Facets, Lookup, Me,
        Page, Health, Other, Join, AwaitJoins, Locate, JoinTicket,
    }

    /// What went wrong in Muster or in its stored data.
    Fault { Panic, DamagedRecord, Disk }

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
    Departure { Expired, Unlisted, Claimed, Replaced, Moderated }

    /// What a check found.
    Checked {
        Reachable,
        Unreachable,
        /// Nothing, through a fault of the front end's own.
        Failed,
    }

    /// What became of an introduction for a host that waits at this front end.
    Delivery {
        Delivered,
        /// The host had too many unread.
        Dropped,
    }

    /// Why a connection was turned away or cut.
    Shed { Full, PerHost, Timeout, Handshake, Oversized, FellBehind }
}

impl Operation {
    pub(crate) fn needs_datagram(self) -> bool {
        matches!(self, Self::Ping | Self::Claim | Self::Ack | Self::Locate | Self::JoinTicket)
    }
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

/// A metric's series for every value of one label. They exist from the start, and finding one
/// costs no hash and no lock.
pub(crate) struct By<L, M>(Vec<M>, PhantomData<L>);

impl<L: Label, M> By<L, M> {
    pub(crate) fn from_fn(make: impl FnMut(L) -> M) -> Self {
        Self(L::iter().map(make).collect(), PhantomData)
    }

    pub(super) fn new<B: MetricVecBuilder<M = M>>(family: &MetricVec<B>) -> Self {
        Self::from_fn(|label| family.with_label_values(&[label.into()]))
    }
}

impl<L: Label, M> std::ops::Index<L> for By<L, M> {
    type Output = M;

    fn index(&self, label: L) -> &M {
        &self.0[label.index()]
    }
}
