//! What a joinable host sends from the game's socket.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::client::datagrams::{self, AGAIN, GOOD, HELLO, KNOCK, WRONG_IP};

const HELLOS: usize = 5;
const BETWEEN_HELLOS: Duration = Duration::from_millis(100);
/// As long as a player's ticket lasts.
const EXPECTED_FOR: Duration = Duration::from_secs(30);

pub(super) struct Greeter {
    socket: UdpSocket,
    pub own: SocketAddr,
    /// Only these are answered, so that nobody can aim the host at an address that has proved nothing.
    introduced: Mutex<HashMap<IpAddr, Instant>>,
}

impl Greeter {
    pub(super) fn new(socket: &UdpSocket) -> std::io::Result<Self> {
        let (socket, own) = (socket.try_clone()?, socket.local_addr()?);
        Ok(Self { socket, own, introduced: Mutex::default() })
    }

    /// A datagram that cannot be sent is as one that is lost.
    pub(super) fn send(&self, datagram: &[u8], peer: SocketAddr) {
        let _ = self.socket.send_to(datagram, datagrams::as_seen_from(self.own, peer));
    }

    /// Opens the host's router to a player, in the background.
    pub(super) fn greet(self: &Arc<Self>, addresses: Vec<SocketAddr>) {
        let mut introduced = self.introduced();
        introduced.retain(|_, at| at.elapsed() < EXPECTED_FOR);
        introduced.extend(addresses.iter().map(|address| (address.ip(), Instant::now())));
        let greeter = self.clone();
        tokio::spawn(async move {
            for _ in 0..HELLOS {
                addresses.iter().for_each(|&address| greeter.send(HELLO, address));
                sleep(BETWEEN_HELLOS).await;
            }
        });
    }

    pub(super) fn intercept(&self, datagram: &[u8], sender: SocketAddr) -> bool {
        // The port may differ from the one that the tracker saw.
        let ip = sender.ip().to_canonical();
        if datagram == KNOCK
            && self.introduced().get(&ip).is_some_and(|at| at.elapsed() < EXPECTED_FOR)
        {
            self.send(HELLO, sender);
        }
        [KNOCK, GOOD, AGAIN, WRONG_IP].contains(&datagram)
    }

    fn introduced(&self) -> MutexGuard<'_, HashMap<IpAddr, Instant>> {
        self.introduced.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_knock_is_answered_only_for_a_while_after_its_ip_was_introduced() {
        let [game, seen, player] = [(); 3].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        player.set_nonblocking(true).unwrap();
        let greeter = Arc::new(Greeter::new(&game).unwrap());
        let is_answered = || {
            assert!(greeter.intercept(KNOCK, player.local_addr().unwrap()));
            player.recv(&mut [0; 8]).is_ok()
        };
        assert!(!is_answered());
        greeter.greet(vec![seen.local_addr().unwrap()]);
        assert!(is_answered());
        sleep(EXPECTED_FOR).await;
        assert!(!is_answered());
        assert!(!greeter.intercept(b"MSTRk, says the game", player.local_addr().unwrap()));
    }
}
