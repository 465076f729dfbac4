-- Helpers that scripts.rs puts in front of every script: Redis's clock, and publishing to a shard's feed.
-- store/codec and feed.rs describe the byte layouts.
--
-- A number that is passed to Redis on every write is written as a string, because Redis takes a quarter of a
-- simple command's time to convert one.

local FEED_LENGTH, FEED_BYTES, TRIM_INTERVAL = '2048', 256 * 1024, 16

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
  local newest = redis.call('XREVRANGE', feed, '+', '-', 'COUNT', '1')[1]
  return newest and newest[1]
end

-- Trims the feed to about FEED_LENGTH entries and FEED_BYTES. If Redis forbids MEMORY USAGE, only the limits on the
-- feed's length and age apply.
local function trim(feed)
  redis.call('XTRIM', feed, 'MAXLEN', '~', FEED_LENGTH)
  local bytes = redis.pcall('MEMORY', 'USAGE', feed)
  if type(bytes) == 'number' and bytes > FEED_BYTES then
    redis.call('XTRIM', feed, 'MAXLEN', '~', math.ceil(redis.call('XLEN', feed) * FEED_BYTES / bytes))
  end
end

-- Appends a change to the feed, after the entry `previous` and at the time `now` in microseconds, and returns its
-- id. The id is NUMBER-TIME. If Redis loses data, numbers are used again, and the time tells the new entry from the
-- lost one.
local function publish(feed, previous, now, change)
  local number = number_of(previous or '0') + 1
  local id = redis.call('XADD', feed, string.format('%d-%d', number, now), 'c', change)
  if number % TRIM_INTERVAL == 0 then
    trim(feed)
  end
  return id
end

local function event(kind, subject)
  return struct.pack('>c1Hc0', kind, #subject, subject)
end

-- Returns whether the feed still has `position`, the last entry that the caller read. If it does not, Redis
-- may have lost records that the caller has in its mirror.
local function has_position(feed, position)
  return redis.call('XRANGE', feed, position, position)[1] ~= nil
end
