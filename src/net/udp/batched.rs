//! Batched UDP for Linux, using `recvmmsg` and `sendmmsg`. Each reply is sent from the local address on which
//! its request arrived.
//!
//! This is the project's only `unsafe` code. It is needed because no crate can send a batch in which each
//! datagram has its own source address. The pointers passed to the kernel are set just before each system
//! call, and point to buffers that `&mut self` keeps borrowed until the call returns.

#![allow(unsafe_code)]

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV6, UdpSocket};
use std::os::fd::AsRawFd;
use std::{io, mem, ptr};

use libc::{c_int, in_pktinfo, in6_pktinfo, iovec, mmsghdr, msghdr, sockaddr_in, sockaddr_in6};

use super::datagram::{BATCH, Datagram, DatagramPath, LONGEST};

pub(crate) type Socket = UdpSocket;

/// Returns one socket per worker, all bound to the address of `first`. `unbound` creates an unbound socket.
///
/// `first` must already be bound, without `SO_REUSEPORT`. If it had been bound with that option, it would
/// silently share the port with another Muster process instead of failing.
pub(crate) fn for_workers(
    first: UdpSocket,
    workers: u8,
    unbound: impl Fn() -> io::Result<socket2::Socket>,
) -> io::Result<Vec<UdpSocket>> {
    let address = first.local_addr()?;
    socket2::SockRef::from(&first).set_reuse_port(true)?;
    let another = |_| {
        let socket = unbound()?;
        socket.set_reuse_port(true)?;
        socket.bind(&address.into()).map(|()| socket.into())
    };
    std::iter::once(Ok(first)).chain((1..workers).map(another)).collect()
}

/// Sets the options that a worker's socket needs. The socket will report how many datagrams the kernel has
/// dropped and, if it is bound to a wildcard address, the local address on which each datagram arrived.
pub(crate) fn prepare(socket: UdpSocket) -> io::Result<Socket> {
    report_local_address(&socket)?;
    set_option(&socket, libc::SOL_SOCKET, libc::SO_RXQ_OVFL, 1)?;
    forbid_fragments(&socket);
    Ok(socket)
}

/// Makes a socket that is bound to a wildcard address report the local address of each datagram.
pub(super) fn report_local_address(socket: &UdpSocket) -> io::Result<()> {
    match socket.local_addr()?.ip() {
        ip if !ip.is_unspecified() => Ok(()),
        IpAddr::V4(_) => set_option(socket, libc::IPPROTO_IP, libc::IP_PKTINFO, 1),
        IpAddr::V6(_) => set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO, 1),
    }
}

/// Turns off IPv4 fragmentation for the socket. The kernel then need not generate an IP identification field
/// for each datagram, which costs about 5% of the time to handle a ping. The socket is left unchanged if the
/// system has path MTU discovery turned off, or rejects the option.
fn forbid_fragments(socket: &UdpSocket) {
    let setting = std::fs::read_to_string("/proc/sys/net/ipv4/ip_no_pmtu_disc");
    if setting.is_ok_and(|setting| setting.trim() == "0") {
        let _ = set_option(socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_DO);
    }
}

/// Permanently undoes [`forbid_fragments`]. It is called when a datagram exceeds the MTU of its path.
fn allow_fragments(socket: &impl AsRawFd) -> io::Result<()> {
    set_option(socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_WANT)
}

fn set_option(socket: &impl AsRawFd, level: c_int, option: c_int, value: c_int) -> io::Result<()> {
    let (fd, length) = (socket.as_raw_fd(), size_of::<c_int>() as libc::socklen_t);
    // SAFETY: the pointer and the length describe `value`, which outlives the call.
    match unsafe { libc::setsockopt(fd, level, option, (&raw const value).cast(), length) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The buffers that one `msghdr` points to. The payload's bytes are stored elsewhere.
#[derive(Clone, Copy)]
struct MessageBuffers {
    /// The peer's address. A `sockaddr_in6` is large enough to hold a `sockaddr_in` too.
    address: sockaddr_in6,
    /// The buffer for control messages. `u64` aligns it for `cmsghdr`, and it has room for one packet
    /// information message (the local address) and one drop count.
    control: [u64; 8],
    payload: iovec,
}

impl MessageBuffers {
    // SAFETY: every field is a C type for which all zeroes is valid.
    const EMPTY: Self = unsafe { mem::zeroed() };

    fn header(&mut self) -> mmsghdr {
        // SAFETY: all zeroes is a valid `mmsghdr`.
        let mut header: mmsghdr = unsafe { mem::zeroed() };
        header.msg_hdr.msg_name = (&raw mut self.address).cast();
        header.msg_hdr.msg_namelen = size_of::<sockaddr_in6>() as _;
        header.msg_hdr.msg_iov = &raw mut self.payload;
        header.msg_hdr.msg_iovlen = 1;
        header.msg_hdr.msg_control = self.control.as_mut_ptr().cast();
        header.msg_hdr.msg_controllen = size_of_val(&self.control) as _;
        header
    }

    fn peer(&self) -> SocketAddr {
        let v6 = &self.address;
        if c_int::from(v6.sin6_family) == libc::AF_INET6 {
            let ip = v6.sin6_addr.s6_addr.into();
            return SocketAddrV6::new(ip, u16::from_be(v6.sin6_port), 0, v6.sin6_scope_id).into();
        }
        // SAFETY: `sockaddr_in` is plain data, no larger and no more aligned than `sockaddr_in6`.
        let v4 = unsafe { ptr::from_ref(v6).cast::<sockaddr_in>().read() };
        (Ipv4Addr::from(v4.sin_addr.s_addr.to_ne_bytes()), u16::from_be(v4.sin_port)).into()
    }

    fn set_peer(&mut self, peer: SocketAddr) {
        match peer {
            SocketAddr::V4(peer) => {
                let v4 = sockaddr_in {
                    sin_family: libc::AF_INET as _,
                    sin_port: peer.port().to_be(),
                    sin_addr: libc::in_addr { s_addr: u32::from_ne_bytes(peer.ip().octets()) },
                    sin_zero: [0; 8],
                };
                // SAFETY: `sockaddr_in` is no larger and no more aligned than the `sockaddr_in6` it
                // overwrites.
                unsafe { (&raw mut self.address).cast::<sockaddr_in>().write(v4) };
            }
            SocketAddr::V6(peer) => {
                self.address.sin6_family = libc::AF_INET6 as _;
                self.address.sin6_port = peer.port().to_be();
                self.address.sin6_addr.s6_addr = peer.ip().octets();
                self.address.sin6_scope_id = peer.scope_id();
            }
        }
    }
}

/// Reusable buffers for receiving one batch of datagrams.
pub(crate) struct Inbox {
    buffers: Vec<[u8; LONGEST]>,
    messages: Vec<MessageBuffers>,
    headers: Vec<mmsghdr>,
    received: Vec<(DatagramPath, Option<usize>)>,
    /// The total number of datagrams that the kernel has dropped on this socket. The count wraps around.
    pub kernel_drops: u32,
}

impl Inbox {
    pub(crate) fn new() -> Self {
        Self {
            buffers: vec![[0; LONGEST]; BATCH],
            messages: vec![MessageBuffers::EMPTY; BATCH],
            headers: Vec::with_capacity(BATCH),
            received: Vec::with_capacity(BATCH),
            kernel_drops: 0,
        }
    }

    /// Receives up to [`BATCH`] datagrams. On a blocking socket, it waits only until the first one arrives.
    pub(crate) fn receive(
        &mut self,
        socket: &impl AsRawFd,
    ) -> io::Result<impl Iterator<Item = Datagram<'_>>> {
        self.headers.clear();
        self.headers.extend(self.messages.iter_mut().zip(&mut self.buffers).map(
            |(message, buffer)| {
                message.payload = iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: LONGEST };
                message.header()
            },
        ));
        let fd = socket.as_raw_fd();
        let headers = self.headers.as_mut_ptr();
        // SAFETY: there are `BATCH` headers, each pointing to buffers of the sizes that it states.
        let count = unsafe {
            libc::recvmmsg(fd, headers, BATCH as _, libc::MSG_WAITFORONE as _, ptr::null_mut())
        };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;

        self.received.clear();
        for (header, message) in self.headers.iter().zip(&self.messages).take(count) {
            // SAFETY: the kernel has just filled in this header and its control buffer.
            let local = unsafe { read_control(&header.msg_hdr, &mut self.kernel_drops) };
            let is_complete = header.msg_hdr.msg_flags & libc::MSG_TRUNC == 0;
            self.received.push((
                DatagramPath { peer: message.peer(), local },
                is_complete.then_some(header.msg_len as usize),
            ));
        }
        let received = self.received.iter().zip(&self.buffers);
        Ok(received.map(|(&(path, length), buffer)| Datagram {
            path,
            payload: length.and_then(|n| buffer.get(..n)),
        }))
    }
}

/// Reads a received datagram's control messages. Returns the local address on which the datagram arrived, and
/// updates `kernel_drops`, if the messages include them.
///
/// # Safety
/// `header` must describe control messages that the kernel wrote.
unsafe fn read_control(header: &msghdr, kernel_drops: &mut u32) -> Option<IpAddr> {
    let mut local = None;
    // SAFETY: the `CMSG_*` functions stay within the control buffer, and each message's data is read as the
    // type that the kernel uses for that level and message type.
    unsafe {
        let mut next = libc::CMSG_FIRSTHDR(header);
        while let Some(message) = next.as_ref() {
            let data = libc::CMSG_DATA(next);
            match (message.cmsg_level, message.cmsg_type) {
                (libc::IPPROTO_IP, libc::IP_PKTINFO) => {
                    local = Some(
                        data.cast::<in_pktinfo>()
                            .read_unaligned()
                            .ipi_spec_dst
                            .s_addr
                            .to_ne_bytes()
                            .into(),
                    );
                }
                (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO) => {
                    local =
                        Some(data.cast::<in6_pktinfo>().read_unaligned().ipi6_addr.s6_addr.into());
                }
                (libc::SOL_SOCKET, libc::SO_RXQ_OVFL) => {
                    *kernel_drops = data.cast::<u32>().read_unaligned()
                }
                _ => {}
            }
            next = libc::CMSG_NXTHDR(header, next);
        }
    }
    local
}

/// A queue of datagrams that are sent together by [`Self::flush`].
#[derive(Default)]
pub(crate) struct Outbox {
    bytes: Vec<u8>,
    queued: Vec<(DatagramPath, usize)>,
    messages: Vec<MessageBuffers>,
    headers: Vec<mmsghdr>,
}

impl Outbox {
    pub(crate) fn push(&mut self, path: DatagramPath, payload: &[u8]) {
        self.bytes.extend_from_slice(payload);
        self.queued.push((path, payload.len()));
    }

    /// Returns the total size of the queued payloads.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Sends all queued datagrams without blocking, and returns the number that could not be sent.
    pub(crate) fn flush(&mut self, socket: &impl AsRawFd) -> usize {
        self.messages.resize(self.messages.len().max(self.queued.len()), MessageBuffers::EMPTY);
        self.headers.clear();
        let mut payload = self.bytes.as_mut_ptr();
        for (message, (path, length)) in self.messages.iter_mut().zip(self.queued.drain(..)) {
            message.set_peer(path.peer);
            message.payload = iovec { iov_base: payload.cast(), iov_len: length };
            payload = payload.wrapping_add(length);
            let mut header = message.header();
            // SAFETY: `header` was just built from `message`, so it points to that whole control buffer.
            unsafe { write_source(&mut header.msg_hdr, path.local) };
            self.headers.push(header);
        }

        let mut rest = self.headers.as_mut_slice();
        let (mut failed, mut may_fragment) = (0, false);
        while !rest.is_empty() {
            let (fd, count) = (socket.as_raw_fd(), rest.len() as _);
            // SAFETY: each header points into `messages` and `bytes`, and neither has changed since the
            // headers were built.
            let sent =
                unsafe { libc::sendmmsg(fd, rest.as_mut_ptr(), count, libc::MSG_DONTWAIT as _) };
            let is_too_large = || io::Error::last_os_error().raw_os_error() == Some(libc::EMSGSIZE);
            if sent < 0 && !may_fragment && is_too_large() && allow_fragments(socket).is_ok() {
                may_fragment = true;
                continue;
            }
            // `sendmmsg` returns an error only if the first datagram fails. Skip that one and send the rest.
            failed += usize::from(sent < 1);
            rest = &mut rest[sent.max(1) as usize..];
        }
        self.bytes.clear();
        failed
    }
}

/// Adds a control message that sets the datagram's source address. With `None`, the kernel chooses it.
///
/// # Safety
/// `header` must point to the whole control buffer of a live [`MessageBuffers`].
unsafe fn write_source(header: &mut msghdr, source: Option<IpAddr>) {
    unsafe fn write<T>(header: &mut msghdr, level: c_int, kind: c_int, data: T) {
        // SAFETY: the buffer is aligned for a `cmsghdr`, and has room for one `cmsghdr` followed by an
        // `in_pktinfo` or `in6_pktinfo`, which are the only types used as `T`.
        unsafe {
            let message = libc::CMSG_FIRSTHDR(header);
            (*message).cmsg_level = level;
            (*message).cmsg_type = kind;
            (*message).cmsg_len = libc::CMSG_LEN(size_of::<T>() as _) as _;
            libc::CMSG_DATA(message).cast::<T>().write_unaligned(data);
            header.msg_controllen = libc::CMSG_SPACE(size_of::<T>() as _) as _;
        }
    }
    match source {
        Some(IpAddr::V4(ip)) => {
            let ipi_spec_dst = libc::in_addr { s_addr: u32::from_ne_bytes(ip.octets()) };
            let info =
                in_pktinfo { ipi_ifindex: 0, ipi_spec_dst, ipi_addr: libc::in_addr { s_addr: 0 } };
            // SAFETY: the caller guarantees that `header` points to a whole control buffer.
            unsafe { write(header, libc::IPPROTO_IP, libc::IP_PKTINFO, info) };
        }
        Some(IpAddr::V6(ip)) => {
            let info =
                in6_pktinfo { ipi6_addr: libc::in6_addr { s6_addr: ip.octets() }, ipi6_ifindex: 0 };
            // SAFETY: the caller guarantees that `header` points to a whole control buffer.
            unsafe { write(header, libc::IPPROTO_IPV6, libc::IPV6_PKTINFO, info) };
        }
        None => header.msg_controllen = 0,
    }
}
