//! The enums that supply the values of metric labels. Because the values are fixed, nothing that a caller
//! sends can create a new time series.

use std::marker::PhantomData;

use prometheus::core::{MetricVec, MetricVecBuilder};
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

/// An enum whose variants are the possible values of one metric label.
pub(crate) trait MetricLabel: Copy + IntoEnumIterator + Into<&'static str> {
    fn index(self) -> usize;
}

macro_rules! labels {
    ($($(#[$meta:meta])* $name:ident { $($variants:tt)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($variants)* }

        impl MetricLabel for $name {
            fn index(self) -> usize {
                self as usize
            }
        }
    )*};
}

labels! {
    /// The transport over which an HTTP request arrived.
    HttpTransport { Http, Https, Http3 }

    /// The transport under which sent and received bytes are counted.
    TrafficProtocol { Http, Https, Http3, Udp }

    /// The operation that an HTTP request or a datagram asks for, in any protocol.
    Operation {
        Register, Update, Heartbeat, Remove, Ping, Claim, List, Ack, Games, Events, Facets, Lookup, Me,
        Page, Health, Other, Join, AwaitJoins, Locate, JoinTicket, Reserve, Release, History, Submit,
    }

    /// The kind of an internal fault, in Muster itself or in its stored data.
    FaultKind { Panic, DamagedRecord, Disk, Script }

    /// The reason why a datagram was dropped.
    DropReason {
        Malformed,
        /// The datagram's protocol is not enabled in `listen.legacy`.
        Disabled,
        Banned,
        RateLimited,
        /// The datagram came from a trusted proxy, but had no PROXY header with a client's address.
        ProxyHeader,
        /// A queue or a table was full.
        Overloaded,
        /// The kernel dropped the datagram because the socket's receive buffer was full.
        Kernel,
        /// The reply could not be sent.
        Unsendable,
    }

    /// The byte rate limit that truncated a Quake III list: the client's subnet's, or the whole front end's.
    ByteBudget { Subnet, FrontEnd }

    /// The reason why a server's listing was removed.
    RemovalReason { Expired, Unlisted, Claimed, Replaced, Moderated }

    /// The result of a reachability check.
    CheckResult {
        Reachable,
        Unreachable,
        /// The check could not be made, because of an error on the front end itself.
        Failed,
    }

    /// The outcome of passing an introduction to a host that is waiting on this front end.
    DeliveryResult {
        Delivered,
        /// The host was given a relay's port for the player.
        Relayed,
        /// The introduction was dropped, because the host's queue of unread introductions was full.
        Dropped,
    }

    /// What a relay did with a datagram.
    RelayResult {
        Forwarded,
        /// The datagram was a pass, and was accepted.
        Pass,
        /// The sender has not shown a pass on that port.
        Stranger,
        /// The session's other side has not shown its pass yet.
        Unpaired,
        OverLimit,
        /// The datagram was too long, or the kernel would not send it.
        Unsendable,
    }

    /// What became of a sample for history.
    SampleResult {
        Stored,
        /// Another front end had stored a sample for that time, or servers were still registering after a start.
        Skipped,
        /// The database was away for so long that there was no room to keep the sample.
        Dropped,
    }

    /// What became of one try to send a message to a webhook.
    WebhookResult {
        Delivered,
        /// The try failed, and there will be another.
        Retried,
        /// The last try failed.
        Failed,
        /// The message was never tried, because the webhook's queue was full.
        Dropped,
    }

    /// The reason why Muster refused or closed a connection.
    CloseReason {
        Full, PerHost, Timeout, Handshake, Oversized, FellBehind,
        /// The connection was idle, and was closed to make room for a new one.
        Idle,
    }
}

impl Operation {
    /// Returns true if the operation arrives only as a datagram, and never over HTTP.
    pub(crate) fn needs_datagram(self) -> bool {
        matches!(self, Self::Ping | Self::Claim | Self::Ack | Self::Locate | Self::JoinTicket)
    }
}

impl From<HttpTransport> for TrafficProtocol {
    fn from(transport: HttpTransport) -> Self {
        match transport {
            HttpTransport::Http => Self::Http,
            HttpTransport::Https => Self::Https,
            HttpTransport::Http3 => Self::Http3,
        }
    }
}

/// A metric's time series for every value of the label `L`. All of them are created at startup, so looking
/// one up is an array index, with no hashing or locking.
pub(crate) struct PerLabel<L, M>(Vec<M>, PhantomData<L>);

impl<L: MetricLabel, M> PerLabel<L, M> {
    pub(crate) fn from_fn(make: impl FnMut(L) -> M) -> Self {
        Self(L::iter().map(make).collect(), PhantomData)
    }

    pub(super) fn new<B: MetricVecBuilder<M = M>>(family: &MetricVec<B>) -> Self {
        Self::from_fn(|label| family.with_label_values(&[label.into()]))
    }
}

impl<L: MetricLabel, M> std::ops::Index<L> for PerLabel<L, M> {
    type Output = M;

    fn index(&self, label: L) -> &M {
        &self.0[label.index()]
    }
}
