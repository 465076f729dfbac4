//! A minimal game in which a player sends one message and the host answers it. Both may be behind NAT
//! routers.
//!
//! ```sh
//! cargo run --example join URL host PORT    # prints a code, and welcomes players until it is stopped
//! cargo run --example join URL play CODE
//! ```

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use muster::client::{Client, Event, Fields};
use tokio::net::UdpSocket;
use tokio::time::timeout;

const GAME: &str = "example";

type Outcome = Result<(), Box<dyn Error>>;

async fn host(tracker: Client, port: u16) -> Outcome {
    let socket = std::net::UdpSocket::bind(("0.0.0.0", port))?;
    let port = socket.local_addr()?.port();
    let fields = Fields::new().name("Friends only").private(true);
    let mut listing = tracker.announce(GAME, port, fields).joinable(socket.try_clone()?).start()?;

    socket.set_nonblocking(true)?;
    let (socket, mut buffer) = (UdpSocket::from_std(socket)?, [0; 1500]);
    loop {
        tokio::select! {
            event = listing.next_event() => match event {
                Some(Event::JoinCode(code)) => println!("code {code}"),
                Some(Event::Retrying { error, .. }) => eprintln!("{error}"),
                Some(_) => {}
                None => return Ok(listing.stop().await?),
            },
            received = socket.recv_from(&mut buffer) => {
                // A receive error only reports that an earlier datagram was not delivered, so ignore it.
                let Ok((length, player)) = received else { continue };
                if !listing.intercept(&buffer[..length], player) {
                    println!("{} is here", listing.player_ip(player));
                    let _ = socket.send_to(b"welcome", player).await;
                }
            }
        }
    }
}

async fn play(tracker: Client, code: &str) -> Outcome {
    let socket = UdpSocket::bind("0.0.0.0:0").await?;
    let joined = tracker.join(GAME, code, &socket).await?;
    let (host, way) = (joined.address, if joined.is_relayed { ", through a relay" } else { "" });

    socket.connect(host).await?;
    let mut buffer = [0; 1500];
    for _ in 0..20 {
        socket.send(b"may I play?").await?;
        let answer = timeout(Duration::from_millis(250), socket.recv(&mut buffer)).await;
        if matches!(answer, Ok(Ok(length)) if buffer[..length] == *b"welcome") {
            println!("{host} says welcome{way}");
            return Ok(());
        }
    }
    Err("the host has gone".into())
}

async fn run(arguments: &[&str]) -> Outcome {
    match *arguments {
        [url, "host", port] => host(Client::new(url)?, port.parse()?).await,
        [url, "play", code] => play(Client::new(url)?, code).await,
        _ => Err("usage: join URL host PORT | join URL play CODE".into()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let outcome = run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()).await;
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
