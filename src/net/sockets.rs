//! Binds all listening sockets. This happens early in startup, so that if a port is already in use, Muster
//! exits before it has opened its store.

use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};

use anyhow::{Context, Result};
use socket2::{Domain, Socket, Type};
use tracing::info;

use crate::config::ListenSettings;

/// The size of a UDP socket's kernel buffers, which is enough for a burst of a few thousand datagrams. Linux
/// caps the receive buffer at `net.core.rmem_max`.
const UDP_BUFFER: usize = 4 << 20;
/// The most unsent data that the kernel buffers for one TCP connection (`TCP_NOTSENT_LOWAT`). Without this
/// limit, a peer that does not read could hold 4 MiB of kernel memory.
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 128 << 10;

pub(crate) struct Sockets {
    /// One group of sockets for each address in `listen.udp`, with one socket per worker thread.
    pub udp: Vec<Vec<UdpSocket>>,
    pub http: Option<TcpListener>,
    /// The HTTPS listener, and the UDP socket on the same port for HTTP/3. If the UDP socket could not be
    /// bound, Muster runs without HTTP/3.
    pub https: Option<(TcpListener, io::Result<UdpSocket>)>,
    pub admin: TcpListener,
}

impl Sockets {
    pub(crate) fn bind(listen: &ListenSettings) -> Result<Self> {
        let cannot =
            |flag: &str, address: SocketAddr| format!("cannot listen on {address} (--{flag})");
        let udp = listen.udp.iter().map(|&address| {
            udp_group(address, listen.udp_workers.get()).with_context(|| cannot("udp", address))
        });
        let udp = udp.collect::<Result<_>>()?;
        let http =
            listen.http.0.map(|address| tcp(address).with_context(|| cannot("http", address)));
        let https = listen
            .https
            .0
            .map(|address| tcp_and_udp(address).with_context(|| cannot("https", address)));
        let (http, https) = (http.transpose()?, https.transpose()?);
        let admin = tcp(listen.admin).with_context(|| cannot("admin", listen.admin))?;
        Ok(Self { udp, http, https, admin })
    }

    /// Returns an upper bound on the number of sockets. The optional listeners are always counted.
    pub(crate) fn count(&self) -> usize {
        const HTTP_HTTPS_HTTP3_AND_ADMIN: usize = 4;
        self.udp.iter().map(Vec::len).sum::<usize>() + HTTP_HTTPS_HTTP3_AND_ADMIN
    }

    /// Returns the protocol and the address of each listener.
    pub(crate) fn addresses(&self) -> io::Result<Vec<(&'static str, SocketAddr)>> {
        let udp = self.udp.iter().map(|group| ("udp", group[0].local_addr()));
        let http = self.http.iter().map(|tcp| ("http", tcp.local_addr()));
        let https = self.https.iter().flat_map(|(tcp, udp)| {
            let http3 = udp.iter().map(|udp| ("http3", udp.local_addr()));
            [("https", tcp.local_addr())].into_iter().chain(http3)
        });
        let all = udp.chain(http).chain(https).chain([("admin", self.admin.local_addr())]);
        all.map(|(protocol, address)| Ok((protocol, address?))).collect()
    }

    pub(crate) fn log(&self) -> io::Result<()> {
        for (protocol, address) in self.addresses()? {
            info!(%protocol, %address, "listening");
        }
        Ok(())
    }
}

pub(crate) fn socket(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    Ok(socket)
}

pub(crate) fn tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket(address, Type::STREAM)?;
    // `SO_REUSEADDR` is set only on Unix, because on Windows it would let another program take over the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_tcp_nodelay(true)?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_notsent_lowat(UNSENT_BYTES)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(4096)?;
    Ok(socket.into())
}

fn unbound_udp(address: SocketAddr) -> io::Result<Socket> {
    let socket = socket(address, Type::DGRAM)?;
    // Errors are ignored: macOS rejects a size above its limit, and the socket then keeps the default size.
    let _ = socket.set_recv_buffer_size(UDP_BUFFER);
    let _ = socket.set_send_buffer_size(UDP_BUFFER);
    Ok(socket)
}

fn udp(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = unbound_udp(address)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}

fn udp_group(address: SocketAddr, workers: u8) -> io::Result<Vec<UdpSocket>> {
    super::udp::for_workers(udp(address)?, workers, || unbound_udp(address))
}

fn tcp_and_udp(address: SocketAddr) -> io::Result<(TcpListener, io::Result<UdpSocket>)> {
    // With port 0, the OS picks a port that is free for TCP but may be in use for UDP. If so, try another.
    let mut retries = 0..if address.port() == 0 { 16 } else { 0 };
    loop {
        let listener = tcp(address)?;
        let socket = udp(listener.local_addr()?);
        if socket.is_ok() || retries.next().is_none() {
            return Ok((listener, socket));
        }
    }
}
