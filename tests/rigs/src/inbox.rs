//! An HTTP server that records the requests that it receives, as the receiver of a webhook.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::{LOCALHOST, eventually};

pub struct Inbox {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct State {
    received: Vec<Received>,
    answers: VecDeque<String>,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub at: Instant,
    /// The headers, by their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Inbox {
    pub async fn start() -> Self {
        let listener = TcpListener::bind((LOCALHOST, 0)).await.unwrap();
        let (address, state) = (listener.local_addr().unwrap(), Arc::<Mutex<State>>::default());
        let (mut task, shared) = (JoinSet::new(), state.clone());
        task.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, shared.clone()));
            }
        });
        Self { address, state, _task: task }
    }

    pub fn url(&self) -> String {
        format!("http://{}/a-path-that-must-stay-secret", self.address)
    }

    /// Sets the answer to one later request, in place of 204. `head` is the status and its reason, and may go on
    /// with header lines, each after `\r\n`.
    pub fn answer_once(&self, head: &str) {
        self.state.lock().unwrap().answers.push_back(head.into());
    }

    pub fn received(&self) -> Vec<Received> {
        self.state.lock().unwrap().received.clone()
    }

    /// Waits for the request with this number, counted from 0.
    pub async fn nth(&self, number: usize) -> Received {
        eventually(&format!("request {number} comes"), async || self.received().len() > number)
            .await;
        self.received().remove(number)
    }
}

async fn serve(stream: TcpStream, state: Arc<Mutex<State>>) -> std::io::Result<()> {
    let (mut stream, mut headers, mut line) =
        (BufReader::new(stream), BTreeMap::new(), String::new());
    while stream.read_line(&mut line).await? > "\r\n".len() {
        let header = line.trim_end().split_once(": ");
        headers.extend(header.map(|(name, value)| (name.to_lowercase(), value.to_owned())));
        line.clear();
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
    stream.read_exact(&mut body).await?;
    let answer = {
        let mut state = state.lock().unwrap();
        state.received.push(Received {
            at: Instant::now(),
            headers,
            body: String::from_utf8(body).unwrap(),
        });
        state.answers.pop_front().unwrap_or("204 No Content".into())
    };
    stream
        .write_all(
            format!("HTTP/1.1 {answer}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
                .as_bytes(),
        )
        .await
}
