-- Removes a record, its index entry and its large fields if the caller proves ownership, and publishes the
-- removal. `WriteCalls::full` in write_call.rs builds the arguments.
local index, large = KEYS[3], KEYS[4]
local protocol, proof_kind, proof = unpack(ARGV, FIRST_ARGUMENT)

local record, refusal = read_owned(protocol, proof_kind, proof, '')
if not record then
  return { refusal }
end
redis.call('DEL', record_key)
redis.call('ZREM', index, name)
store_large(large, record.fields, {})
return reply_changed(record.listing, newest_id(feed), microseconds(), event('R', name))
