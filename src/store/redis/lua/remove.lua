-- Removes a record, its index entry and its large fields if the caller proves ownership, and publishes the
-- removal. `RedisWrite::call` in writes.rs builds the arguments.
local record_key, feed, large, index = unpack(KEYS)
local name, protocol, proof_kind, proof = unpack(ARGV)

local record, refusal = read_owned(record_key, protocol, proof_kind, proof, '')
if not record then
  return { refusal, '', 0 }
end
redis.call('DEL', record_key)
redis.call('ZREM', index, name)
store_large(large, name, record.fields, {})
publish_event(feed, 'R', name)
return { 'changed', record.listing, 0 }
