//! The Lua scripts. All but the glance declare every key that they touch, so they are safe while a
//! slot moves.

use std::sync::LazyLock;

use redis::Script;

/// Housekeeping and bans must go on when memory is full: they are what frees it.
const ALWAYS: &str = "#!lua flags=allow-oom\n";
const ANY_SLOT: &str = "#!lua flags=allow-oom,allow-cross-slot-keys\n";
/// Without a header, Redis refuses a script for lack of memory only if its first write needs some.
const UNLESS_GROWING: &str = "";

macro_rules! script {
    ($header:expr, $($file:literal),+) => {
        LazyLock::new(|| {
            Script::new(&[$header, include_str!("lua/prelude.lua"), $(include_str!($file)),+].concat())
        })
    };
}

pub(super) static REGISTER: LazyLock<Script> =
    script!(UNLESS_GROWING, "lua/extras.lua", "lua/register.lua");
pub(super) static UPDATE: LazyLock<Script> =
    script!(UNLESS_GROWING, "lua/extras.lua", "lua/update.lua");
pub(super) static REMOVE: LazyLock<Script> = script!(ALWAYS, "lua/extras.lua", "lua/remove.lua");
pub(super) static EXPIRE: LazyLock<Script> = script!(ALWAYS, "lua/extras.lua", "lua/expire.lua");
pub(super) static POLL: LazyLock<Script> = script!(ALWAYS, "lua/lease.lua", "lua/poll.lua");
pub(super) static GLANCE: LazyLock<Script> = script!(ANY_SLOT, "lua/lease.lua", "lua/glance.lua");
pub(super) static CONTROL: LazyLock<Script> = script!(ALWAYS, "lua/control.lua");
pub(super) static PRESENCE: LazyLock<Script> = script!(ALWAYS, "lua/fleet.lua", "lua/presence.lua");
pub(super) static STAGE: LazyLock<Script> = script!(ALWAYS, "lua/stage.lua");
pub(super) static COMMIT: LazyLock<Script> = script!(ALWAYS, "lua/fleet.lua", "lua/commit.lua");
pub(super) static APPEND: LazyLock<Script> = script!(ALWAYS, "lua/append.lua");
pub(super) static READ_LOG: LazyLock<Script> = script!(ALWAYS, "lua/read_log.lua");
pub(super) static NOTE: LazyLock<Script> = script!(UNLESS_GROWING, "lua/note.lua");
pub(super) static BROADCAST: LazyLock<Script> = script!(ALWAYS, "lua/broadcast.lua");
pub(super) static READ_BROADCASTS: LazyLock<Script> = script!(ALWAYS, "lua/read_broadcasts.lua");
