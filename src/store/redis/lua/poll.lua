-- Reads a shard's feed from a position, and takes or keeps the lease on its expiry checks.
local feed, lease, large = unpack(KEYS)
local position, caller, count = ARGV[1], ARGV[2], tonumber(ARGV[3])

local now = milliseconds()
local holds_lease, outage, outage_end = keep_lease(feed, lease, caller, now)

local entries = redis.call('XRANGE', feed, position, '+', 'COUNT', count + 1)
local continuity, changes = 'follows', {}
if entries[1] and entries[1][1] == position then
  for n = 2, #entries do
    position, changes[n - 1] = entries[n][1], entries[n][2][2]
  end
else
  local oldest = redis.call('XRANGE', feed, '-', '+', 'COUNT', 1)[1]
  if oldest and time_of(oldest[1]) < time_of(position) then
    continuity = 'rewound'
  else
    -- A feed that began after the position, yet has no higher number, is a new one.
    continuity = oldest and number_of(oldest[1]) > number_of(position) and 'trimmed' or 'emptied'
  end
  position = newest_id(feed) or publish(feed, '')
  -- Never empty: while a slot moves, a cluster refuses any script that names a missing key.
  redis.call('HSETNX', large, '', '')
end
return { now, holds_lease and 1 or 0, outage, outage_end, continuity, position, changes }
