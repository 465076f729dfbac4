-- Shared helpers for the scripts that use a shard's lease. One front end at a time holds the lease. It
-- expires the shard's records, and during a recovery it restores them. follower/recovery.rs describes
-- recoveries and ranks.

-- Ages of a lease, in milliseconds, at which the holder renews it, another front end may take it over, and
-- the shard is considered to have had an outage.
local RENEW_AFTER, TAKE_OVER_AFTER, OUTAGE_AFTER = 300, 900, 1500
local FEED_AGE = 30000

local function time_of(id)
  return tonumber(string.match(id, '%d+$'))
end

-- Reads the lease into a table. `age` is the number of milliseconds since the lease was last renewed.
-- `recovery` is the start time of the current recovery, which serves as its id, or empty if there is none.
local function read_lease(key, now)
  local holder, renewed, rank, recovery, present, mark, marked =
    unpack(redis.call('HMGET', key, 'holder', 'renewed', 'rank', 'recovery', 'present', 'mark', 'marked'))
  return {
    key = key, holder = holder, age = renewed and math.abs(now - renewed) or math.huge,
    rank = rank or '', recovery = recovery or '', present = present or '', mark = mark, marked = marked or 0,
  }
end

-- Drops the feed entries that are older than `mark`, the entry that was newest at the previous call, and
-- moves the mark. Calls are FEED_AGE apart, so an entry is kept for one to two FEED_AGEs. The marked entry
-- itself is kept, because it is still the position of front ends that have had nothing new to read.
local function trim_by_age(feed, lease, now)
  local newest = newest_id(feed)
  if newest then
    if lease.mark and number_of(lease.mark) <= number_of(newest) then
      redis.call('XTRIM', feed, 'MINID', number_of(lease.mark))
    end
    redis.call('HSET', lease.key, 'mark', newest, 'marked', now)
  end
end

local function renew_if_due(feed, lease, now)
  if lease.age >= RENEW_AFTER then
    redis.call('HSET', lease.key, 'renewed', now)
    if math.abs(now - lease.marked) >= FEED_AGE then
      trim_by_age(feed, lease, now)
    end
  end
end
