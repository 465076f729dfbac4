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

/// Joins a header, the prelude, and the files with these names.
macro_rules! script {
    ($header:expr, $($name:literal),+) => {
        LazyLock::new(|| {
            let files = [include_str!("lua/prelude.lua"), $(include_str!(concat!("lua/", $name, ".lua"))),+];
            Script::new(&[$header, &files.concat()].concat())
        })
    };
}

pub(super) static CREATE_ALL: LazyLock<Script> =
    script!(UNLESS_GROWING, "write", "batch", "create", "create_all");
pub(super) static REPLACE_ALL: LazyLock<Script> = script!(ALWAYS, "write", "batch", "replace_all");
pub(super) static REGISTER: LazyLock<Script> =
    script!(UNLESS_GROWING, "write", "create", "large", "record", "seats", "register");
pub(super) static UPDATE: LazyLock<Script> =
    script!(UNLESS_GROWING, "write", "record", "seats", "update");
pub(super) static CHANGE_SEATS: LazyLock<Script> =
    script!(UNLESS_GROWING, "write", "record", "seats", "change_seats");
pub(super) static REMOVE: LazyLock<Script> = script!(ALWAYS, "write", "record", "remove");
pub(super) static EXPIRE: LazyLock<Script> = script!(ALWAYS, "large", "lease", "expire");
pub(super) static RESTORE: LazyLock<Script> = script!(ALWAYS, "large", "lease", "restore");
pub(super) static END_RECOVERY: LazyLock<Script> = script!(ALWAYS, "lease", "end_recovery");
pub(super) static SHARED: LazyLock<Script> = script!(ALWAYS, "shared");
pub(super) static POLL: LazyLock<Script> = script!(ALWAYS, "lease", "poll");
pub(super) static SUMMARIES: LazyLock<Script> = script!(ANY_SLOT, "lease", "summaries");
pub(super) static CONTROL: LazyLock<Script> = script!(ALWAYS, "control");
pub(super) static PRESENCE: LazyLock<Script> = script!(ALWAYS, "presence");
pub(super) static STAGE_ATTACHMENT: LazyLock<Script> = script!(ALWAYS, "stage_attachment");
pub(super) static EDIT_ITEMS: LazyLock<Script> = script!(ALWAYS, "items", "edit_items");
pub(super) static READ_LOG: LazyLock<Script> = script!(ALWAYS, "items", "read_log");
pub(super) static STORE_INCIDENTS: LazyLock<Script> = script!(UNLESS_GROWING, "store_incidents");
pub(super) static BROADCAST: LazyLock<Script> = script!(ALWAYS, "broadcast");
pub(super) static READ_BROADCASTS: LazyLock<Script> = script!(ALWAYS, "read_broadcasts");
