//! Assembles the Lua scripts from the files in `lua/`. Every script except [`SUMMARIES`] declares all the
//! keys that it uses, so it is safe to run while a cluster moves a slot.

use std::sync::LazyLock;

use redis::Script;

/// The header that lets a script run when Redis is out of memory. Removals, expiry, bans and other
/// maintenance need it, because they are what frees memory.
const ALWAYS: &str = "#!lua flags=allow-oom\n";
/// Like [`ALWAYS`], and also lets the script use keys in several cluster slots.
const ANY_SLOT: &str = "#!lua flags=allow-oom,allow-cross-slot-keys\n";
/// No header. When Redis is out of memory, it refuses such a script only if the script's first write is a
/// command that may need more memory.
const UNLESS_GROWING: &str = "";

macro_rules! script {
    ($header:expr, $($file:literal),+) => {
        LazyLock::new(|| {
            Script::new(&[$header, include_str!("lua/prelude.lua"), $(include_str!($file)),+].concat())
        })
    };
}

pub(super) static REGISTER: LazyLock<Script> =
    script!(UNLESS_GROWING, "lua/record.lua", "lua/seats.lua", "lua/register.lua");
pub(super) static UPDATE: LazyLock<Script> =
    script!(UNLESS_GROWING, "lua/record.lua", "lua/seats.lua", "lua/update.lua");
pub(super) static CHANGE_SEATS: LazyLock<Script> =
    script!(UNLESS_GROWING, "lua/record.lua", "lua/seats.lua", "lua/change_seats.lua");
pub(super) static REMOVE: LazyLock<Script> = script!(ALWAYS, "lua/record.lua", "lua/remove.lua");
pub(super) static EXPIRE: LazyLock<Script> =
    script!(ALWAYS, "lua/record.lua", "lua/lease.lua", "lua/expire.lua");
pub(super) static RESTORE: LazyLock<Script> =
    script!(ALWAYS, "lua/record.lua", "lua/lease.lua", "lua/restore.lua");
pub(super) static END_RECOVERY: LazyLock<Script> =
    script!(ALWAYS, "lua/lease.lua", "lua/end_recovery.lua");
pub(super) static SHARED: LazyLock<Script> = script!(ALWAYS, "lua/shared.lua");
pub(super) static POLL: LazyLock<Script> = script!(ALWAYS, "lua/lease.lua", "lua/poll.lua");
pub(super) static SUMMARIES: LazyLock<Script> =
    script!(ANY_SLOT, "lua/lease.lua", "lua/summaries.lua");
pub(super) static CONTROL: LazyLock<Script> = script!(ALWAYS, "lua/control.lua");
pub(super) static PRESENCE: LazyLock<Script> = script!(ALWAYS, "lua/presence.lua");
pub(super) static STAGE_ATTACHMENT: LazyLock<Script> = script!(ALWAYS, "lua/stage_attachment.lua");
pub(super) static EDIT_ITEMS: LazyLock<Script> =
    script!(ALWAYS, "lua/items.lua", "lua/edit_items.lua");
pub(super) static READ_LOG: LazyLock<Script> = script!(ALWAYS, "lua/items.lua", "lua/read_log.lua");
pub(super) static STORE_INCIDENTS: LazyLock<Script> =
    script!(UNLESS_GROWING, "lua/store_incidents.lua");
pub(super) static BROADCAST: LazyLock<Script> = script!(ALWAYS, "lua/broadcast.lua");
pub(super) static READ_BROADCASTS: LazyLock<Script> = script!(ALWAYS, "lua/read_broadcasts.lua");
