-- Reads a shard's feed from a position, and takes or keeps the lease on its expiry checks.
local feed, lease = KEYS[1], KEYS[2]
local position, caller, count = ARGV[1], ARGV[2], tonumber(ARGV[3])
local RENEW_AFTER, TAKE_OVER_AFTER, OUTAGE_AFTER = 300, 900, 1500

local now = milliseconds()
local holder, renewed, outage, outage_end =
  unpack(redis.call('HMGET', lease, 'holder', 'renewed', 'outage', 'outage_end'))
local age = renewed and math.abs(now - renewed)
if not age or age >= (holder == caller and RENEW_AFTER or TAKE_OVER_AFTER) then
  holder = caller
  redis.call('HSET', lease, 'holder', holder, 'renewed', now)
  -- No front end could reach this shard, so no heartbeat could either.
  if age and age >= OUTAGE_AFTER then
    outage, outage_end = age, now
    redis.call('HSET', lease, 'outage', outage, 'outage_end', outage_end)
  end
end

local entries = redis.call('XRANGE', feed, position, '+', 'COUNT', count + 1)
local continuity, changes = 'follows', {}
if entries[1] and entries[1][1] == position then
  for n = 2, #entries do
    position, changes[n - 1] = entries[n][1], entries[n][2][2]
  end
else
  local oldest = redis.call('XRANGE', feed, '-', '+', 'COUNT', 1)[1]
  continuity = oldest and number_of(oldest[1]) > number_of(position) and 'trimmed' or 'lost'
  position = newest_id(feed) or publish(feed, '')
end
return {
  now, holder == caller and 1 or 0, tonumber(outage) or 0, tonumber(outage_end) or 0,
  continuity, position, changes,
}
