-- What poll.lua and glance.lua share: a shard's lease, and the chores of whoever holds it.

local RENEW_AFTER, TAKE_OVER_AFTER, OUTAGE_AFTER, FLAPPING = 300, 900, 1500, 10000
local FEED_AGE = 30000

local function time_of(id)
  return tonumber(string.match(id, '%d+$'))
end

-- Drops the entries from before the last call, so that each is kept for one to two FEED_AGEs. The
-- one that was newest then stays, because an idle front end's position is there.
local function trim_by_age(feed, lease, mark, now)
  local newest = newest_id(feed)
  if newest then
    if mark and number_of(mark) <= number_of(newest) then
      redis.call('XTRIM', feed, 'MINID', number_of(mark))
    end
    redis.call('HSET', lease, 'mark', newest, 'marked', now)
  end
end

-- Returns whether the caller holds the lease, and the length and end of the shard's last outage.
local function keep_lease(feed, lease, caller, now)
  local holder, renewed, outage, outage_end, mark, marked =
    unpack(redis.call('HMGET', lease, 'holder', 'renewed', 'outage', 'outage_end', 'mark', 'marked'))
  outage, outage_end = tonumber(outage) or 0, tonumber(outage_end) or 0
  local age = renewed and math.abs(now - renewed)
  if age and age >= OUTAGE_AFTER then
    -- No front end could reach this shard, so no heartbeat could either. One outage that follows
    -- closely on another counts as the same. The holder gets time to come back, since it alone
    -- knows the deadlines, and a successor would have to ask for them all.
    local lull = now - age - outage_end
    outage, outage_end = lull >= 0 and lull < FLAPPING and outage + lull + age or age, now
    redis.call('HSET', lease, 'renewed', now, 'outage', outage, 'outage_end', outage_end)
  elseif not age or age >= (holder == caller and RENEW_AFTER or TAKE_OVER_AFTER) then
    holder = caller
    redis.call('HSET', lease, 'holder', holder, 'renewed', now)
    if math.abs(now - (marked or 0)) >= FEED_AGE then
      trim_by_age(feed, lease, mark, now)
    end
  end
  return holder == caller, outage, outage_end
end
