-- What every script shares. The byte layouts are described in store/codec and feed.rs.

local FEED_LENGTH, FEED_BYTES = 2048, 256 * 1024
-- Offsets in a listing.
local REGISTRATION, REGISTERED_AT, TTL, FIELDS = 2, 10, 18, 22

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

local function milliseconds()
  return math.floor(microseconds() / 1000)
end

local function number_of(id)
  return tonumber(string.match(id, '^%d+'))
end

local function newest_id(feed)
  local newest = redis.call('XREVRANGE', feed, '+', '-', 'COUNT', 1)[1]
  return newest and newest[1]
end

-- Where MEMORY USAGE is forbidden, the limits on length and age still hold.
local function trim_to_size(feed)
  local bytes = redis.pcall('MEMORY', 'USAGE', feed)
  if type(bytes) == 'number' and bytes > FEED_BYTES then
    redis.call('XTRIM', feed, 'MAXLEN', '~', math.ceil(redis.call('XLEN', feed) * FEED_BYTES / bytes))
  end
end

-- An entry's id is its number and its time. The time tells it from an entry that got the same
-- number in a history that was lost. A script publishes to one feed only, so it looks them up once.
local last_number, published_at
local function publish(feed, change)
  if not last_number then
    last_number, published_at = number_of(newest_id(feed) or '0'), microseconds()
  end
  last_number = last_number + 1
  local id = string.format('%d-%d', last_number, published_at)
  redis.call('XADD', feed, 'MAXLEN', '~', FEED_LENGTH, id, 'c', change)
  if last_number % 16 == 0 then
    trim_to_size(feed)
  end
  return id
end

local function publish_listing(feed, name, record_key, listing)
  local deadline = redis.call('PEXPIRETIME', record_key)
  publish(feed, struct.pack('>c1Hc0I8', 'L', #name, name, deadline) .. listing)
end

local function publish_removal(feed, kind, name)
  publish(feed, struct.pack('>c1Hc0', kind, #name, name))
end

-- A record's keys and its listing.
local function split(record)
  local length = string.byte(record)
  return string.sub(record, 2, length + 1), string.sub(record, length + 2)
end

local function join(keys, listing)
  return string.char(#keys) .. keys .. listing
end

-- Lua interns its strings, so comparing two hashes compares two pointers, in constant time.
local function current_key(keys)
  return string.sub(keys, 1, 16)
end

local function authorized(keys, listing, protocol, proof_kind, proof, new_key)
  if string.byte(listing) ~= tonumber(protocol) then
    return false
  elseif proof_kind == 'key' then
    return current_key(keys) == proof or (new_key ~= '' and keys == new_key .. proof)
  elseif proof_kind == 'registration' then
    return string.sub(listing, REGISTRATION, REGISTERED_AT - 1) == proof
  end
  return keys == ''
end

-- Renewing comes first. Redis lets a script go on once it has written, so a known server is
-- served even when memory is full, while a new server's first write is refused.
local function rewrite(record_key, feed, name, record, keys, listing, renew)
  if renew then
    redis.call('PEXPIRE', record_key, (struct.unpack('>I4', listing, TTL)))
  end
  if join(keys, listing) ~= record then
    redis.call('SET', record_key, join(keys, listing), 'KEEPTTL')
  end
  if listing == select(2, split(record)) then
    return { 'unchanged', listing, 0 }
  end
  publish_listing(feed, name, record_key, listing)
  return { 'changed', listing, 0 }
end
