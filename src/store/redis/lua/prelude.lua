-- Helpers that scripts.rs puts in front of every script: Redis's clock, and publishing to a shard's feed.
-- store/codec and feed.rs describe the byte layouts.

local FEED_LENGTH, FEED_BYTES = 2048, 256 * 1024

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

-- Trims the feed to about FEED_BYTES. If Redis forbids MEMORY USAGE this does nothing, and only the limits on
-- the feed's length and age apply.
local function trim_to_size(feed)
  local bytes = redis.pcall('MEMORY', 'USAGE', feed)
  if type(bytes) == 'number' and bytes > FEED_BYTES then
    redis.call('XTRIM', feed, 'MAXLEN', '~', math.ceil(redis.call('XLEN', feed) * FEED_BYTES / bytes))
  end
end

-- `publish` appends a change to the feed, with the id NUMBER-MICROSECONDS. If Redis loses data, numbers are
-- used again, and the time tells the new entry from the lost one. A script publishes to only one feed, so the
-- last number and the time are looked up once and cached here.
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

local function publish_record(feed, name, record_key, record)
  local deadline = redis.call('PEXPIRETIME', record_key)
  publish(feed, struct.pack('>c1Hc0I8', 'L', #name, name, deadline) .. record)
end

local function publish_event(feed, kind, subject)
  publish(feed, struct.pack('>c1Hc0', kind, #subject, subject))
end

-- Returns whether the feed still has `position`, the last entry that the caller read. If it does not, Redis
-- may have lost records that the caller has in its mirror.
local function has_position(feed, position)
  return redis.call('XRANGE', feed, position, position)[1] ~= nil
end
