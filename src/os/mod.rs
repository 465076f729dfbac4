//! Operations that differ between Unix and Windows. `unix` and `windows` export the same names for signals,
//! terminals and directories, and `private_file` creates owner-only files on both. The platform-specific UDP
//! code is in `net::udp`.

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
