-- Checks whether the named records still exist, and publishes an expiry for each one that does not. Returns a
-- number for each record: the milliseconds that it has left, -1 if it has expired and this call removed it
-- from its index, or -2 if it was already gone from the index too.
--
-- KEYS are the feed, the lease and the large fields, and then each record and its index. ARGV is the caller's
-- position in the feed, and then the records' names.
local feed, lease_key, large, position = KEYS[1], KEYS[2], KEYS[3], ARGV[1]

-- After an outage or a loss of data, a missing record may have been lost rather than expired. The script then
-- checks nothing, so that the recovery can restore the record.
local lease = read_lease(lease_key, milliseconds())
if lease.recovery ~= '' or lease.age >= OUTAGE_AFTER or not has_position(feed, position) then
  return {}
end

local left, newest, now = {}, newest_id(feed), microseconds()
for n = 1, #ARGV - 1 do
  local name, record_key, index = ARGV[n + 1], KEYS[2 * n + 2], KEYS[2 * n + 3]
  left[n] = redis.call('PTTL', record_key)
  if left[n] == -2 then
    left[n] = redis.call('ZREM', index, name) == 1 and -1 or -2
    forget_large(large, name)
    newest = publish(feed, newest, now, event('E', name))
  end
end
return left
