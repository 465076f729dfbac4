local record_key, feed, large, index = unpack(KEYS)
local name, protocol, proof_kind, proof = unpack(ARGV)

local refusal, _, _, listing, extras = read_owned(record_key, protocol, proof_kind, proof, '')
if refusal then
  return { refusal, '', 0 }
end
redis.call('DEL', record_key)
redis.call('ZREM', index, name)
store_large(large, name, extras, {})
publish_removal(feed, 'R', name)
return { 'changed', listing, 0 }
