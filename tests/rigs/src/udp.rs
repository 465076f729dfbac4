//! UDP clients that send from a chosen source address, including ones that speak Red Faction and Quake III.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::WAIT_TIMEOUT;

/// A connected UDP socket, which receives datagrams only from the address that it sends to.
pub struct Udp(UdpSocket);

impl Udp {
    pub async fn new(source: IpAddr, target: SocketAddr) -> Self {
        Self::bound((source, 0).into(), target).await
    }

    pub async fn bound(source: SocketAddr, target: SocketAddr) -> Self {
        let udp = Self(UdpSocket::bind(source).await.unwrap());
        udp.turn_to(target).await;
        udp
    }

    pub async fn turn_to(&self, target: SocketAddr) {
        self.0.connect(target).await.unwrap();
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub async fn send(&self, datagram: &[u8]) {
        // Retry once, because an error here only reports that an earlier datagram went to a closed port.
        if self.0.send(datagram).await.is_err() {
            let _ = self.0.send(datagram).await;
        }
    }

    pub async fn receive_within(&self, limit: Duration) -> Option<Vec<u8>> {
        let mut buffer = vec![0; 2048];
        let length = timeout(limit, self.0.recv(&mut buffer)).await.ok()?.ok()?;
        buffer.truncate(length);
        Some(buffer)
    }

    pub async fn receive(&self) -> Vec<u8> {
        self.receive_within(WAIT_TIMEOUT).await.expect("an answer")
    }

    pub async fn ask(&self, datagram: &[u8]) -> Vec<u8> {
        self.send(datagram).await;
        self.receive().await
    }

    pub async fn is_ignored(&self, datagram: &[u8]) -> bool {
        self.send(datagram).await;
        self.receive_within(Duration::from_millis(300)).await.is_none()
    }
}

/// A client that behaves like Red Faction's tracker code. It panics on a reply that would break the game.
pub struct RedFaction(pub Udp);

impl RedFaction {
    pub const PING: [u8; 11] = Self::request(4, [0; 4]);
    pub const STOP: [u8; 11] = Self::request(3, [0; 4]);
    pub const LIST: [u8; 11] = Self::request(5, [0; 4]);
    pub const PONG: [u8; 10] = [2, 6, 0, 0, 0, 0, 0, 0, 10, 0];

    const fn request(operation: u8, [a, b, c, d]: [u8; 4]) -> [u8; 11] {
        [2, 6, operation, 0, a, b, c, d, 10, 0, 0]
    }

    pub fn acknowledgement(of: &[u8]) -> [u8; 11] {
        Self::request(1, of[4..8].try_into().unwrap())
    }

    /// Registers a server by sending a ping, and asserts that the tracker answers.
    pub async fn server(source: IpAddr, tracker: SocketAddr) -> Self {
        let udp = Udp::new(source, tracker).await;
        assert_eq!(udp.ask(&Self::PING).await, Self::PONG);
        Self(udp)
    }

    /// Requests the list, and returns it with any duplicates. To simulate loss, the tracker's `n`th datagram
    /// (counting from 1) is ignored if `is_lost(n)` is true.
    pub async fn list(&self, is_lost: impl Fn(usize) -> bool) -> Vec<String> {
        self.0.send(&Self::LIST).await;
        self.read_list(is_lost).await
    }

    pub async fn read_list(&self, is_lost: impl Fn(usize) -> bool) -> Vec<String> {
        let (mut servers, mut heard) = (Vec::new(), 0);
        loop {
            let datagram = self.0.receive().await;
            assert!(datagram.len() <= 510, "it overruns the game's buffer");
            assert_eq!(usize::from(u16::from_le_bytes([datagram[8], datagram[9]])), datagram.len());
            heard += 1;
            if is_lost(heard) {
                continue;
            }
            self.0.send(&Self::acknowledgement(&datagram)).await;
            if datagram[2] == 7 {
                return servers;
            }
            assert_eq!((datagram[2], datagram.len()), (6, 15 + 6 * usize::from(datagram[10])));
            for &[a, b, c, d, high, low] in datagram[15..].as_chunks().0 {
                servers.push(
                    SocketAddr::from(([a, b, c, d], u16::from_be_bytes([high, low]))).to_string(),
                );
            }
        }
    }
}

/// A game server or a client that speaks the Quake III master protocol.
pub struct Quake3(pub Udp);

impl Quake3 {
    pub fn datagram(text: impl AsRef<[u8]>) -> Vec<u8> {
        [&[0xff; 4], text.as_ref()].concat()
    }

    /// Sends a heartbeat, and returns the challenge in the tracker's `getinfo` reply.
    pub async fn heartbeat(&self, tag: &str) -> Vec<u8> {
        let heartbeat = Self::datagram(format!("heartbeat {tag}\n"));
        let getinfo = self.0.ask(&heartbeat).await;
        assert!(getinfo.len() <= heartbeat.len());
        getinfo.strip_prefix(&Self::datagram("getinfo ")[..]).unwrap().into()
    }

    /// Builds an `infoResponse`. `pairs` come before the default keys and values, and so override them.
    pub fn info(challenge: &[u8], pairs: impl AsRef<[u8]>) -> Vec<u8> {
        let usual = br"\protocol\68\clients\1\sv_maxclients\8\challenge\";
        Self::datagram([b"infoResponse\n", pairs.as_ref(), usual, challenge].concat())
    }

    pub async fn server(
        source: IpAddr,
        tracker: SocketAddr,
        tag: &str,
        pairs: impl AsRef<[u8]>,
    ) -> Self {
        let server = Self(Udp::new(source, tracker).await);
        server.0.send(&Self::info(&server.heartbeat(tag).await, pairs)).await;
        server
    }

    /// Sends `query`. Returns the listed servers, sorted, and the total size of the reply's datagrams.
    pub async fn list(&self, query: &str) -> (Vec<SocketAddr>, usize) {
        self.0.send(&Self::datagram(query)).await;
        let header = Self::datagram(format!("{}Response", query.split(' ').next().unwrap()));
        let (mut servers, mut bytes) = (Vec::new(), 0);
        loop {
            let datagram = self.0.receive().await;
            assert!(datagram.len() <= 1400);
            bytes += datagram.len();
            let mut rest = datagram.strip_prefix(&header[..]).unwrap();
            while rest != b"\\" {
                if rest == b"\\EOT\0\0\0" {
                    servers.sort();
                    return (servers, bytes);
                }
                let (ip, after): (IpAddr, _) =
                    match rest.split_first().expect("a separator after each entry") {
                        (b'/', entry) => entry
                            .split_first_chunk::<16>()
                            .map(|(&ip, after)| (ip.into(), after))
                            .unwrap(),
                        (_, entry) => entry
                            .split_first_chunk::<4>()
                            .map(|(&ip, after)| (ip.into(), after))
                            .unwrap(),
                    };
                servers.push(SocketAddr::new(ip, u16::from_be_bytes([after[0], after[1]])));
                rest = &after[2..];
            }
        }
    }
}
