-- Updates a record if the caller proves ownership: applies a patch, and optionally replaces the key and
-- renews the TTL. `WriteCalls::full` in write_call.rs builds the arguments.
local large = KEYS[3]
local protocol, proof_kind, proof, new_key, ttl, patch = unpack(ARGV, FIRST_ARGUMENT)
local FIRST_TEXT = FIRST_ARGUMENT + 6

local function patched(old_fields)
  local fields, at = {}, 1
  for tag, value in pairs(old_fields) do
    fields[tag] = value
  end
  while at <= #patch do
    local tag, value
    tag, value, at = struct.unpack('>BHc0', patch, at)
    if value == '' then
      fields[tag] = nil
    elseif tag < FIRST_PERMANENT or not fields[tag] then
      fields[tag] = value
    end
  end
  return fields
end

local old, refusal = read_owned(protocol, proof_kind, proof, new_key)
if not old then
  return { refusal }
end
local keys = old.keys
if keys ~= '' and new_key ~= '' and new_key ~= current_key(old) then
  keys = new_key .. current_key(old)
end
local renew = ttl ~= ''
local header = string.sub(old.listing, 1, TTL - 1) .. struct.pack('>I4', tonumber(ttl) or ttl_of(old.listing))
local fields = patched(old.fields)
settle_seats(old.fields, fields)
return change_large(large, old, fields, FIRST_TEXT) or rewrite(old, keys, header .. write_fields(fields), renew)
