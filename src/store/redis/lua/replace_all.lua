-- For each write of a batch, renews the record if it is exactly as the caller expects, and replaces it unless
-- `record` is empty. The caller has applied the rules to its own copy, so nothing is decoded here.
return each_write(2, 6, function(now, _, arguments)
  local expected, record, ttl = unpack(ARGV, arguments + FIRST_ARGUMENT, arguments + 6)
  if redis.call('GET', record_key) ~= expected then
    return false
  elseif record == '' then
    redis.call('PEXPIRE', record_key, ttl)
    return { 'unchanged' }
  end
  local reply = reply_changed('', newest_id(feed), now, listed(record, now / 1000 + ttl))
  redis.call('SET', record_key, record, 'PX', ttl)
  return reply
end)
