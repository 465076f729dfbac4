//! A minimal HTTP/1.1 client, which is cheap enough to keep a server busy from one core.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// A keep-alive connection that has one request in flight at a time.
pub(crate) struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
}

/// Encodes a request. Each line in `headers` must end with `\r\n`.
pub(crate) fn request(method: &str, path: &str, headers: &str, body: &str) -> Vec<u8> {
    format!(
        "{method} {path} HTTP/1.1\r\nHost: tracker\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .into()
}

impl Connection {
    pub(crate) async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: Vec::with_capacity(4096) })
    }

    /// Sends `request` and returns the reply's body. Fails if the status is not `expected`.
    pub(crate) async fn exchange(&mut self, request: &[u8], expected: u16) -> Result<&[u8]> {
        let (status, body) = self.ask(request).await?;
        ensure!(
            status == expected,
            "status {status} instead of {expected}: {}",
            String::from_utf8_lossy(body)
        );
        Ok(body)
    }

    /// Sends `request` and returns the reply's status and body. If the reply has no `Content-Length`, as with
    /// an event stream, the returned body is empty.
    pub(crate) async fn ask(&mut self, request: &[u8]) -> Result<(u16, &[u8])> {
        self.stream.write_all(request).await?;
        self.buffer.clear();
        let (status, body) = loop {
            self.read().await?;
            let mut headers = [httparse::EMPTY_HEADER; 32];
            let mut reply = httparse::Response::new(&mut headers);
            if let httparse::Status::Complete(start) = reply.parse(&self.buffer)? {
                let length = reply
                    .headers
                    .iter()
                    .find(|header| header.name.eq_ignore_ascii_case("content-length"));
                let length: usize =
                    length.map_or(Ok("0"), |header| str::from_utf8(header.value))?.parse()?;
                break (reply.code.context("no status")?, start..start + length);
            }
        };
        self.buffer.reserve(body.end.saturating_sub(self.buffer.len()));
        while self.buffer.len() < body.end {
            self.read().await?;
        }
        Ok((status, &self.buffer[body]))
    }

    /// Waits for more bytes of a streamed reply, and returns them without decoding them.
    pub(crate) async fn read_more(&mut self) -> Result<&[u8]> {
        self.buffer.clear();
        self.buffer.reserve(64 << 10);
        self.read().await?;
        Ok(&self.buffer)
    }

    async fn read(&mut self) -> Result<()> {
        ensure!(
            self.stream.read_buf(&mut self.buffer).await? > 0,
            "the server closed the connection"
        );
        Ok(())
    }
}
