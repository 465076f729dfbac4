-- For each write of a batch, stores a record that has no large fields, if it does not exist and nothing is in its way.
return each_write(3, 8, function(now, keys, arguments)
  local index, previous = KEYS[keys + 3], newest_id(feed)
  local record, ttl = ARGV[arguments + FIRST_ARGUMENT], ARGV[arguments + FIRST_ARGUMENT + 1]
  return redis.call('EXISTS', record_key) == 0
    and not obstacle(index, previous, unpack(ARGV, arguments + FIRST_ARGUMENT + 2, arguments + 8))
    and create(index, previous, now, record, ttl)
end)
