local record_key, index, feed = KEYS[1], KEYS[2], KEYS[3]
local name, protocol, proof_kind, proof = unpack(ARGV)

local record = redis.call('GET', record_key)
if not record then
  return { 'not_registered', '', 0 }
elseif not is_whole(record) then
  return { 'damaged', '', 0 }
end
local keys, listing = split(record)
if not authorized(keys, listing, protocol, proof_kind, proof, '') then
  return { 'not_yours', '', 0 }
end
redis.call('DEL', record_key)
redis.call('ZREM', index, name)
publish_removal(feed, 'R', name)
return { 'changed', listing, 0 }
