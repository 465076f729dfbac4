//! Tests the Rust client with relays.

use std::net::SocketAddr;

use muster::client::{Announcer, Client, Fields, Joined, Party, QuickPlay};
use muster_rigs::{Muster, eventually, host};
use tokio::net::UdpSocket;

use super::fleet::{front_end_of, relay};
use crate::support::*;

struct Game {
    announcer: Announcer,
    socket: UdpSocket,
}

impl Game {
    async fn host(muster: &Muster, fields: Fields) -> Self {
        let socket = std::net::UdpSocket::bind((host(1), 0)).unwrap();
        socket.set_nonblocking(true).unwrap();
        let announcement = Client::new(&muster.url()).unwrap().announce("game", 7777, fields);
        let announcer = announcement.joinable(socket.try_clone().unwrap()).start().unwrap();
        let is_waiting = async || {
            announcer.join_code().is_some() && muster.metric("muster_waiting_hosts").await == 1.0
        };
        eventually("it waits", is_waiting).await;
        Self { announcer, socket: UdpSocket::from_std(socket).unwrap() }
    }

    /// Joins from `player`, and sends a datagram. Returns the result, and the address that the host sees.
    async fn join(&self, url: &str, player: &UdpSocket) -> (Joined, SocketAddr) {
        let playing = async {
            let code = self.announcer.join_code().unwrap();
            let joined = Client::new(url).unwrap().join("game", &code, player).await.unwrap();
            player.send_to(b"may I play?", joined.address).await.unwrap();
            joined
        };
        let hosting = async {
            let mut buffer = [0; 64];
            loop {
                let (length, sender) = self.socket.recv_from(&mut buffer).await.unwrap();
                if !self.announcer.intercept(&buffer[..length], sender) {
                    assert_eq!(&buffer[..length], b"may I play?");
                    return sender;
                }
            }
        };
        tokio::join!(playing, hosting)
    }
}

#[tokio::test]
async fn a_player_joins_again_through_another_relay_when_one_dies() {
    let mut relays = [relay(&[]).await, relay(&["--ports", "20000-20009"]).await];
    let muster = front_end_of(&relays.each_ref()).await;
    let game = Game::host(&muster, Fields::new().relay_only(true)).await;
    let player = UdpSocket::bind((host(2), 0)).await.unwrap();
    for relay in &mut relays {
        let (joined, sender) = game.join(&muster.url(), &player).await;
        assert!(joined.is_relayed && joined.server.ip.is_unspecified());
        assert_eq!((joined.address.ip(), sender), (relay.address.ip(), joined.address));
        assert_eq!(game.announcer.player_ip(sender), host(2));
        relay.process.kill();
    }
    let error = Client::new(&muster.url())
        .unwrap()
        .join("game", &game.announcer.join_code().unwrap(), &player)
        .await;
    assert_eq!(error.unwrap_err().code(), Some("relay_unavailable"));
}

#[tokio::test]
async fn quick_play_leads_on_to_a_relayed_join_and_releases_the_seats_if_that_fails() {
    let mut relay = relay(&[]).await;
    let muster = front_end_of(&[&relay]).await;
    let game = Game::host(&muster, Fields::new().relay_only(true).max_players(2)).await;
    let (client, player) =
        (Client::new(&muster.url()).unwrap(), UdpSocket::bind((host(2), 0)).await.unwrap());
    let party = Party::of(1).server(&game.announcer.join_code().unwrap());
    let QuickPlay::Play { address, is_relayed: true, .. } =
        client.quick_play("game", &party, &player).await.unwrap()
    else {
        panic!("the party was not relayed");
    };
    assert_eq!(address.ip(), relay.address.ip());

    relay.process.kill();
    assert_eq!(
        client.quick_play("game", &party, &player).await.unwrap_err().code(),
        Some("relay_unavailable")
    );
    assert!(client.reserve("game", &party).await.unwrap().is_some());
}

#[tokio::test]
async fn the_relay_is_used_only_if_the_two_have_no_ip_version_in_common() {
    let relay = "relay = { listen = '[::]:0', public_ip = ['127.0.0.1', '::1'], drain = '0s' }";
    let muster = launch()
        .listen_on("[::]:0")
        .settings(&format!("games.game.relay = true\n{relay}"))
        .start()
        .await;
    let game = Game::host(&muster, Fields::new()).await;
    for (ip, tracker, is_relayed) in
        [(host(2), "127.0.0.1", false), ("::1".parse().unwrap(), "[::1]", true)]
    {
        let player = UdpSocket::bind((ip, 0)).await.unwrap();
        let (joined, sender) =
            game.join(&format!("http://{tracker}:{}", muster.http.port()), &player).await;
        assert_eq!((joined.is_relayed, game.announcer.player_ip(sender)), (is_relayed, ip));
    }
}
