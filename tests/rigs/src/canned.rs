//! An HTTP server that gives the same reply to every request, as a broken proxy or a wrong site would.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::LOCALHOST;

pub struct CannedServer {
    pub address: SocketAddr,
    requests: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

impl CannedServer {
    /// `head` is the status and its reason, and may go on with header lines, each after `\r\n`.
    pub async fn start(head: &str, body: &str) -> Self {
        let listener = TcpListener::bind((LOCALHOST, 0)).await.unwrap();
        let (address, requests) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
        let length = body.len();
        let reply = format!(
            "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        let (mut task, count) = (JoinSet::new(), requests.clone());
        task.spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let (reply, count) = (reply.clone(), count.clone());
                tokio::spawn(async move {
                    stream.read_u8().await?;
                    count.fetch_add(1, Relaxed);
                    stream.write_all(reply.as_bytes()).await?;
                    // Read the rest, because closing with unread bytes would reset the connection.
                    copy(&mut stream, &mut sink()).await
                });
            }
        });
        Self { address, requests, _task: task }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Relaxed)
    }
}
