local record_key, feed, large = unpack(KEYS)
local name, protocol, proof_kind, proof, new_key, ttl, patch = unpack(ARGV)
-- A plain heartbeat's, and so by far the commonest.
local EMPTY_PATCH = string.rep('\255', 16)

-- The listing's fields and extras after the patch, as bytes, and the extras if they may have changed.
local function patched(listing)
  if patch == EMPTY_PATCH then
    return string.sub(listing, FIELDS)
  end
  local result, at, patch_at = {}, FIELDS, 1
  for n = 1, 8 do
    local field
    field, at = struct.unpack('>Hc0', listing, at)
    if struct.unpack('>H', patch, patch_at) == 0xffff then
      patch_at = patch_at + 2
    else
      field, patch_at = struct.unpack('>Hc0', patch, patch_at)
    end
    result[n] = struct.pack('>H', #field) .. field
  end
  if patch_at > #patch then
    return table.concat(result) .. string.sub(listing, at)
  end
  local extras = read_extras(listing, at, {})
  local code = extras[CODE]
  read_extras(patch, patch_at, extras)
  extras[CODE] = code or extras[CODE]
  return table.concat(result) .. write_extras(extras), extras
end

local refusal, record, keys, listing, extras = read_owned(record_key, protocol, proof_kind, proof, new_key)
if refusal then
  return { refusal, '', 0 }
end
if keys ~= '' and new_key ~= '' and new_key ~= current_key(keys) then
  keys = new_key .. current_key(keys)
end
local renew = ttl ~= ''
local fields, new_extras = patched(listing)
listing = string.sub(listing, 1, TTL - 1)
  .. (renew and struct.pack('>I4', tonumber(ttl)) or string.sub(listing, TTL, FIELDS - 1))
  .. fields
return new_extras and change_large(record_key, listing, large, name, extras, new_extras)
  or rewrite(record_key, feed, name, record, keys, listing, renew)
