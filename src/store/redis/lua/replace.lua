-- Renews a record if it is exactly as the caller expects, and replaces it unless `record` is empty. The caller has
-- applied the rules to its own copy, so nothing is decoded here. Returns nil if the record is not as expected.
local expected, record, ttl = unpack(ARGV, FIRST_ARGUMENT)

if redis.call('GET', record_key) ~= expected then
  return false
elseif record == '' then
  redis.call('PEXPIRE', record_key, ttl)
  return { 'unchanged' }
end
local now = microseconds()
redis.call('SET', record_key, record, 'PX', ttl)
return reply_changed('', newest_id(feed), now, listed(record, now / 1000 + ttl))
