//! An HTTP server that gives fixed replies and does no other work. It uses hyper as Muster does, so it shows the most that
//! Muster could reach beside nginx.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::IF_NONE_MATCH;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

/// Serves the files `plain` and `gzip` of `directory`. Returns only on an error.
pub(crate) async fn run(address: SocketAddr, directory: &Path) -> Result<()> {
    let read = |name| std::fs::read(directory.join(name)).map(|bytes| &*bytes.leak());
    let (plain, gzip) = (read("plain")?, read("gzip")?);
    let answer = move |request: Request<Incoming>| async move {
        let (status, body) = match request.uri().path() {
            _ if request.headers().contains_key(IF_NONE_MATCH) => {
                (StatusCode::NOT_MODIFIED, &[][..])
            }
            "/plain" => (StatusCode::OK, plain),
            "/gzip" => (StatusCode::OK, gzip),
            _ => (StatusCode::OK, &b"ok"[..]),
        };
        let mut reply = Response::new(Full::new(Bytes::from_static(body)));
        *reply.status_mut() = status;
        Ok::<_, Infallible>(reply)
    };
    let listener = TcpListener::bind(address).await?;
    println!("listening");
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(
            http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)),
        );
    }
}
