-- Overwrites a batch of records with the copies from the restoring front end's mirror, and gives each a new
-- TTL. It publishes nothing, because the other front ends either have the same records already or reload the
-- shard when the recovery ends.
--
-- KEYS are the feed, the lease and the large fields, and then each record and its index. ARGV is the caller's
-- id, the recovery's id and the caller's position in the feed, and then four values for each record: its
-- name, bytes, TTL and large-field texts. Empty bytes mean that the record is to be removed. The texts are
-- encoded as fields, or are WITHHELD until this script reports that it needs them.
--
-- Returns the number of records changed, and the batch indexes (from 0) of the records whose texts it needs.
-- Returns nil if the caller's lease, recovery or position is out of date, so that it must poll first.
local feed, lease_key, large = KEYS[1], KEYS[2], KEYS[3]
local caller, recovery, position = ARGV[1], ARGV[2], ARGV[3]
local WITHHELD = '?'

local lease = read_lease(lease_key, milliseconds())
if lease.holder ~= caller or lease.recovery ~= recovery or not has_position(feed, position) then
  return false
end

-- A record that was written after the caller's position in the feed is newer than the caller's copy, so it is
-- not overwritten.
local is_newer = {}
for _, entry in ipairs(redis.call('XRANGE', feed, '(' .. position, '+')) do
  is_newer[struct.unpack('>xHc0', entry[2][2])] = true
end

local function replace(record_key, index, name, record, ttl, texts)
  if record == '' then
    redis.call('DEL', record_key)
    redis.call('ZREM', index, name)
    forget_large(large, name)
    return
  end
  redis.call('SET', record_key, record, 'PX', ttl)
  if redis.call('ZADD', index, 0, name) == 0 then
    forget_large(large, name)
  end
  local at = 1
  while at <= #texts do
    local number, text
    number, text, at = struct.unpack('>BHc0', texts, at)
    redis.call('HSET', large, name .. ':' .. number, text)
  end
end

local changed, needs_texts = 0, {}
for n = 1, (#ARGV - 3) / 4 do
  local record_key, index = KEYS[2 * n + 2], KEYS[2 * n + 3]
  local name, record, ttl, texts = unpack(ARGV, 4 * n, 4 * n + 3)
  if not is_newer[name] then
    if redis.pcall('GET', record_key) == record then
      redis.call('PEXPIRE', record_key, ttl)
    elseif texts == WITHHELD then
      needs_texts[#needs_texts + 1] = n - 1
    else
      replace(record_key, index, name, record, ttl, texts)
      changed = changed + 1
    end
  end
end
return { changed, needs_texts }
