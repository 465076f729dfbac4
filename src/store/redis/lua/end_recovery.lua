-- Ends a shard's recovery, if the caller still holds the lease and the recovery has not been restarted. It
-- publishes a feed entry that tells the other front ends up to which positions the lost changes were
-- restored.
local feed, lease_key = unpack(KEYS)
local caller, recovery, restored = unpack(ARGV)

local lease = read_lease(lease_key, milliseconds())
if lease.holder == caller and lease.recovery == recovery then
  redis.call('HDEL', lease_key, 'recovery', 'present')
  publish(feed, newest_id(feed), microseconds(), event('D', restored))
end
return 1
