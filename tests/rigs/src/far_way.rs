//! The way to a [`RedisGroup`] from another region.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::{Link, RedisGroup};

/// The delay in each direction, which makes a round trip of 150 ms.
pub const FAR_DELAY: Duration = Duration::from_millis(75);

/// A slow link to each node of a group. The links run on a thread of their own, so a busy test does not slow them more.
pub struct FarWay {
    pub url: String,
    _stop: oneshot::Sender<()>,
}

impl RedisGroup {
    /// Sentinels and clusters name their nodes in their replies. The links rewrite those IPs to their own, so that a
    /// front end never finds the direct way.
    pub fn from_afar(&self) -> FarWay {
        let nodes =
            Vec::from_iter(self.nodes.iter().chain(&self.sentinels).map(|node| node.address));
        let renames = Vec::from_iter(
            nodes.iter().map(|node| [node.ip(), twin(node.ip())].map(|ip| ip.to_string())),
        );
        let url =
            renames.iter().fold(self.url.clone(), |url, [real, twin]| url.replace(real, twin));
        let ((stop, stopped), (ready, is_ready)) = (oneshot::channel(), std::sync::mpsc::channel());
        let serve = async move {
            let mut links = Vec::new();
            for node in nodes {
                links.push(
                    Link::new(
                        SocketAddr::new(twin(node.ip()), node.port()),
                        node,
                        FAR_DELAY,
                        renames.clone(),
                    )
                    .await,
                );
            }
            ready.send(()).unwrap();
            let _ = stopped.await;
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(serve)
        });
        is_ready.recv().unwrap();
        FarWay { url, _stop: stop }
    }
}

/// Returns another loopback IP whose text has the same length, which keeps the lengths in Redis's replies right.
fn twin(ip: IpAddr) -> IpAddr {
    let IpAddr::V4(ip) = ip else { panic!("{ip} is not IPv4") };
    Ipv4Addr::from_bits(ip.to_bits() ^ 1 << 8).into()
}
