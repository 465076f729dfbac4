local record_key, feed, large, index = unpack(KEYS)
local name, protocol, proof_kind, proof = unpack(ARGV)

local record = redis.call('GET', record_key)
if not record then
  return { 'not_registered', '', 0 }
end
local keys, listing, extras = read_record(record)
if not keys then
  return { 'damaged', '', 0 }
elseif not authorized(keys, listing, protocol, proof_kind, proof, '') then
  return { 'not_yours', '', 0 }
end
redis.call('DEL', record_key)
redis.call('ZREM', index, name)
store_large(large, name, extras, {})
publish_removal(feed, 'R', name)
return { 'changed', listing, 0 }
