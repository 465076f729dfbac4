//! What Unix and Windows do in different ways. `net::udp` has the rest.

mod private_file;
#[cfg(all(unix, feature = "server"))]
mod unix;
#[cfg(all(windows, feature = "server"))]
mod windows;

pub(crate) use self::private_file::create_private;
#[cfg(all(unix, feature = "server"))]
pub(crate) use self::unix::*;
#[cfg(all(windows, feature = "server"))]
pub(crate) use self::windows::*;
