-- Shared by the scripts that write servers' records. Every write begins with the same keys and arguments, which
-- `WriteCalls::begin` in write_call.rs builds, and `WriteReply` there describes what is returned for it.
local record_key, feed = KEYS[1], KEYS[2]
local name, position, wants_unread = ARGV[1], ARGV[2], ARGV[3] == '1'
local FIRST_ARGUMENT, MOST_UNREAD = 4, 32

-- Publishes a change, and returns the reply to the write. The reply has the new entry, so that the caller can
-- apply it without polling the feed. If the caller wants them, it also has the entries that the caller has not
-- read yet. An empty `listing` means that the caller's own record was stored, so the new entry's bytes need not
-- be sent back.
local function reply_changed(listing, previous, now, change)
  local id = publish(feed, previous, now, change)
  if previous ~= position and wants_unread and number_of(id) - number_of(position) <= MOST_UNREAD then
    local entries = redis.call('XRANGE', feed, position, id)
    if entries[1] and entries[1][1] == position then
      local reply = { 'changed', listing, position }
      for n = 2, #entries do
        reply[2 * n], reply[2 * n + 1] = entries[n][1], entries[n][2][2]
      end
      return reply
    end
  end
  return { 'changed', listing, previous or '', id, listing == '' and '' or change }
end

local function listed(record, deadline)
  return struct.pack('>c1Hc0I8', 'L', #name, name, deadline) .. record
end
