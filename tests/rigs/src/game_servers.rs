//! Stand-ins for game servers that answer queries. No real A2S server can be installed, so `tests/full/watched.rs`
//! checks that npm's `gamedig` reads from this one what Muster does.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UdpSocket};
use tokio::task::JoinHandle;

const WHOLE: &[u8] = b"\xff\xff\xff\xff";
const CHALLENGE: &[u8] = b"\x0a\x0b\x0c\x0d";

/// The engine whose replies an [`A2sState`] imitates.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum A2sEngine {
    #[default]
    Source,
    /// Its split replies have no size in their header.
    Source2006,
    /// Its info has three more bytes.
    TheShip,
    /// It has its counts in its keywords.
    Rust,
    /// Its split replies have a header of one byte.
    GoldSrc,
    /// It sends the old kind of info, too.
    OldGoldSrc,
}

#[derive(Clone, Debug, Default)]
pub struct A2sState {
    pub engine: A2sEngine,
    pub name: Vec<u8>,
    pub players: Vec<String>,
    pub max_players: u16,
    pub bots: u8,
    pub password: bool,
    pub keywords: String,
    /// Whether it answers a request for its info with no challenge, as servers did before 2020.
    pub skips_challenge: bool,
    pub hides_players: bool,
    pub is_silent: bool,
}

impl A2sState {
    pub fn named(name: &str, players: usize) -> Self {
        let players = (0..players).map(|number| format!("Player {number:03}")).collect();
        Self { name: name.into(), players, max_players: 24, ..Self::default() }
    }

    /// Returns true for the datagram with which a query begins.
    pub fn is_first_request(request: &[u8]) -> bool {
        request == b"\xff\xff\xff\xffTSource Engine Query\0"
    }

    /// Returns the datagrams that answer a request.
    pub fn replies(&self, request: &[u8]) -> Vec<Vec<u8>> {
        let has_challenge = request.ends_with(CHALLENGE);
        match request.get(4) {
            _ if self.is_silent => Vec::new(),
            Some(b'T') if has_challenge || self.skips_challenge => vec![self.info()],
            // gamedig asks an old GoldSrc server with the words that it took before Steam.
            _ if request.ends_with(b"details") => vec![self.info()],
            _ if request.ends_with(b"players") => self.split(self.player_list()),
            Some(b'U') if self.hides_players => Vec::new(),
            Some(b'U') if has_challenge => self.split(self.player_list()),
            _ => vec![[WHOLE, b"A", CHALLENGE].concat()],
        }
    }

    fn info(&self) -> Vec<u8> {
        let (counts, password) =
            ([self.players.len() as u8, self.max_players as u8], u8::from(self.password));
        let texts = [&self.name, &b"\0de_dust\0cstrike\0Counter-Strike\0"[..]].concat();
        let (protocol, app, keywords) = match self.engine {
            A2sEngine::OldGoldSrc => {
                let of_mod = [&b"\x01site\0download\0"[..], &[0; 11]].concat();
                return [
                    WHOLE,
                    b"m127.0.0.1:27015\0",
                    &texts,
                    &counts,
                    b"\x30dl",
                    &[password],
                    &of_mod,
                    &[1, self.bots],
                ]
                .concat();
            }
            A2sEngine::Source => (17, 440_u64, self.keywords.clone()),
            A2sEngine::Source2006 => (7, 240, self.keywords.clone()),
            A2sEngine::TheShip => (7, 2400, self.keywords.clone()),
            A2sEngine::GoldSrc => (48, 10, self.keywords.clone()),
            A2sEngine::Rust => (
                17,
                252_490,
                format!("mp{},cp{},{}", self.max_players, self.players.len(), self.keywords),
            ),
        };
        let short_app = u16::try_from(app).unwrap_or(0).to_le_bytes();
        let of_ship: &[u8] = if self.engine == A2sEngine::TheShip { &[1, 2, 3] } else { &[] };
        let details = [&[self.bots][..], b"dl", &[password, 1], of_ship, b"1.0.7\0"].concat();
        let extras = [
            &b"\xf1\x87\x69steam id\x8c\x69TV\0"[..],
            keywords.as_bytes(),
            &[0],
            &app.to_le_bytes(),
        ]
        .concat();
        [WHOLE, &[b'I', protocol], &texts, &short_app, &counts, &details, &extras].concat()
    }

    fn player_list(&self) -> Vec<u8> {
        let mut reply = [WHOLE, &[b'D', self.players.len() as u8]].concat();
        for name in &self.players {
            reply.extend(
                [&[0], name.as_bytes(), &[0], &5_i32.to_le_bytes(), &60_f32.to_le_bytes()].concat(),
            );
        }
        if self.engine == A2sEngine::TheShip {
            reply.extend([0; 8].repeat(self.players.len()));
        }
        reply
    }

    /// Splits a long reply, and returns its last piece first.
    fn split(&self, reply: Vec<u8>) -> Vec<Vec<u8>> {
        const PIECE: u16 = 1248;
        let total = reply.len().div_ceil(PIECE.into()) as u8;
        let piece = |(index, data): (usize, &[u8])| {
            let header = match self.engine {
                A2sEngine::GoldSrc | A2sEngine::OldGoldSrc => vec![(index as u8) << 4 | total],
                A2sEngine::Source2006 => vec![total, index as u8],
                _ => [[total, index as u8], PIECE.to_le_bytes()].concat(),
            };
            [b"\xfe\xff\xff\xff\x07\0\0\0", &header[..], data].concat()
        };
        if total == 1 {
            vec![reply]
        } else {
            reply.chunks(PIECE.into()).enumerate().rev().map(piece).collect()
        }
    }
}

/// A server that answers from a state which the test can change, and notes each query.
pub struct GameServer<State> {
    pub address: SocketAddr,
    shared: Arc<Mutex<(State, Vec<String>)>>,
    task: JoinHandle<()>,
}

impl<State> GameServer<State> {
    pub fn change(&self, edit: impl FnOnce(&mut State)) {
        edit(&mut self.shared.lock().unwrap().0);
    }

    /// Returns an item for each query so far. For Minecraft, that is the host in its handshake.
    pub fn queries(&self) -> Vec<String> {
        self.shared.lock().unwrap().1.clone()
    }
}

impl GameServer<A2sState> {
    pub async fn a2s(address: impl Into<SocketAddr>, state: A2sState) -> Self {
        let socket = UdpSocket::bind(address.into()).await.unwrap();
        let (address, shared) =
            (socket.local_addr().unwrap(), Arc::new(Mutex::new((state, Vec::new()))));
        let own = shared.clone();
        let task = tokio::spawn(async move {
            let mut request = [0; 100];
            while let Ok((length, asker)) = socket.recv_from(&mut request).await {
                let replies = {
                    let (state, queries) = &mut *own.lock().unwrap();
                    queries.extend(
                        A2sState::is_first_request(&request[..length]).then(|| asker.to_string()),
                    );
                    state.replies(&request[..length])
                };
                for reply in replies {
                    socket.send_to(&reply, asker).await.unwrap();
                }
            }
        });
        Self { address, shared, task }
    }
}

impl GameServer<Value> {
    /// Starts a Minecraft Java server that has this status, which must be under 16 KB.
    pub async fn minecraft(ip: IpAddr, status: Value) -> Self {
        let listener = TcpListener::bind((ip, 0)).await.unwrap();
        let (address, shared) =
            (listener.local_addr().unwrap(), Arc::new(Mutex::new((status, Vec::new()))));
        let sized =
            |bytes: &[u8]| [&[bytes.len() as u8 | 0x80, (bytes.len() >> 7) as u8], bytes].concat();
        let own = shared.clone();
        let task = tokio::spawn(async move {
            let mut request = [0; 300];
            while let Ok((mut stream, _)) = listener.accept().await {
                let _ = stream.read(&mut request).await;
                let json = {
                    let (status, queries) = &mut *own.lock().unwrap();
                    queries
                        .push(String::from_utf8_lossy(&request[4..][..request[3].into()]).into());
                    status.to_string()
                };
                let _ =
                    stream.write_all(&sized(&[&[0], &sized(json.as_bytes())[..]].concat())).await;
            }
        });
        Self { address, shared, task }
    }
}

impl<State> Drop for GameServer<State> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
