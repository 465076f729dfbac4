//! NAT hole punching for a joinable host: sends datagrams from the game's own socket, and answers players.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::client::datagrams::{self, ACCEPTED, HELLO, KNOCK, RETRY, RelayPort, WRONG_IP};

const HELLOS: usize = 5;
const BETWEEN_HELLOS: Duration = Duration::from_millis(100);
/// How long the host answers a player's `KNOCK` after the tracker has introduced that player. This equals the
/// lifetime of the player's join ticket.
const EXPECTED_FOR: Duration = Duration::from_secs(30);

pub(super) struct HolePuncher {
    socket: UdpSocket,
    pub own: SocketAddr,
    /// The player IPs that the tracker has verified and introduced, with the time of each introduction. Only
    /// these are answered, so that a forged source address cannot make the host send to a third party.
    introduced: Mutex<HashMap<IpAddr, Instant>>,
    /// The IP of the player who was last given each relay port. It cannot outgrow the relays' ranges of ports.
    relayed: Mutex<HashMap<SocketAddr, IpAddr>>,
}

impl HolePuncher {
    pub(super) fn new(socket: &UdpSocket) -> std::io::Result<Self> {
        let (socket, own) = (socket.try_clone()?, socket.local_addr()?);
        Ok(Self { socket, own, introduced: Mutex::default(), relayed: Mutex::default() })
    }

    /// Sends a datagram from the game's socket. A send error is ignored, and treated like a lost datagram.
    pub(super) fn send(&self, datagram: &[u8], peer: SocketAddr) {
        let _ = self.socket.send_to(datagram, datagrams::to_socket_family(self.own, peer));
    }

    /// Sends `HELLO` to a player's addresses, which opens the host's router for the player.
    pub(super) fn punch(self: &Arc<Self>, addresses: Vec<SocketAddr>) {
        self.greet(addresses, vec![HELLO.into()]);
    }

    /// Shows the host's pass to a relay, and sends `HELLO` to the player through it.
    pub(super) fn meet_at_relay(self: &Arc<Self>, relay: RelayPort, player_ip: IpAddr) {
        lock(&self.relayed).insert(relay.address(), player_ip);
        self.greet(vec![relay.address()], vec![relay.pass, HELLO.into()]);
    }

    pub(super) fn relayed_player(&self, sender: SocketAddr) -> Option<IpAddr> {
        lock(&self.relayed).get(&datagrams::to_canonical(sender)).copied()
    }

    /// Records `addresses` as introduced, and spawns a task that sends them `greeting` several times.
    fn greet(self: &Arc<Self>, addresses: Vec<SocketAddr>, greeting: Vec<Vec<u8>>) {
        let mut introduced = lock(&self.introduced);
        introduced.retain(|_, at| at.elapsed() < EXPECTED_FOR);
        introduced.extend(addresses.iter().map(|address| (address.ip(), Instant::now())));
        let hole_puncher = self.clone();
        tokio::spawn(async move {
            for _ in 0..HELLOS {
                for datagram in &greeting {
                    addresses.iter().for_each(|&address| hole_puncher.send(datagram, address));
                }
                sleep(BETWEEN_HELLOS).await;
            }
        });
    }

    /// Answers a `KNOCK` from an introduced player. Returns true if the datagram is Muster's, not the game's.
    pub(super) fn intercept(&self, datagram: &[u8], sender: SocketAddr) -> bool {
        // Only the IP is compared, because the player's router may use a different port for the host than it
        // used for the tracker.
        let ip = sender.ip().to_canonical();
        if datagram == KNOCK
            && lock(&self.introduced).get(&ip).is_some_and(|at| at.elapsed() < EXPECTED_FOR)
        {
            self.send(HELLO, sender);
        }
        [KNOCK, ACCEPTED, RETRY, WRONG_IP].contains(&datagram)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_knock_is_answered_only_for_a_while_after_its_ip_was_introduced() {
        let [game, seen, player] = [(); 3].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        player.set_nonblocking(true).unwrap();
        let hole_puncher = Arc::new(HolePuncher::new(&game).unwrap());
        let is_answered = || {
            assert!(hole_puncher.intercept(KNOCK, player.local_addr().unwrap()));
            player.recv(&mut [0; 8]).is_ok()
        };
        assert!(!is_answered());
        hole_puncher.punch(vec![seen.local_addr().unwrap()]);
        assert!(is_answered());
        sleep(EXPECTED_FOR).await;
        assert!(!is_answered());
        assert!(!hole_puncher.intercept(b"MSTRk, says the game", player.local_addr().unwrap()));
    }
}
