local record_key, feed = KEYS[1], KEYS[3]
local name, protocol, proof_kind, proof, new_key, ttl, patch = unpack(ARGV)

local function patched(fields)
  local result, at, patch_at = {}, 1, 1
  while patch_at <= #patch do
    local field
    field, at = struct.unpack('>Hc0', fields, at)
    if struct.unpack('>H', patch, patch_at) == 0xffff then
      patch_at = patch_at + 2
    else
      field, patch_at = struct.unpack('>Hc0', patch, patch_at)
    end
    result[#result + 1] = struct.pack('>H', #field) .. field
  end
  return table.concat(result) .. string.sub(fields, at)
end

local record = redis.call('GET', record_key)
if not record then
  return { 'not_registered', '', 0 }
elseif not is_whole(record) then
  return { 'damaged', '', 0 }
end
local keys, listing = split(record)
if not authorized(keys, listing, protocol, proof_kind, proof, new_key) then
  return { 'not_yours', '', 0 }
end
if keys ~= '' and new_key ~= '' and new_key ~= current_key(keys) then
  keys = new_key .. current_key(keys)
end
local renew = ttl ~= ''
listing = string.sub(listing, 1, TTL - 1)
  .. (renew and struct.pack('>I4', tonumber(ttl)) or string.sub(listing, TTL, FIELDS - 1))
  .. patched(string.sub(listing, FIELDS))
return rewrite(record_key, feed, name, record, keys, listing, renew)
