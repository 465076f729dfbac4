-- Registers a server. A new record must fit the quotas. An existing record is replaced only if the new one
-- has the same protocol and key, or the same owner. `WriteCalls::full` in write_call.rs builds the arguments.
local index, large = KEYS[3], KEYS[4]
local offered, ttl, servers_per_ip, games_per_ip, servers_per_subnet = unpack(ARGV, FIRST_ARGUMENT)
local FIRST_TEXT = FIRST_ARGUMENT + 5
local PUBLISHER, ACCOUNT = 10, 19

-- Returns whether both have the same stable id, account or publisher. A publisher's name follows the 16 bytes
-- of its token's hash.
local function has_same_owner(old, new)
  return (old[ID] and old[ID] == new[ID])
    or (old[ACCOUNT] and old[ACCOUNT] == new[ACCOUNT])
    or (old[PUBLISHER] and new[PUBLISHER] and string.sub(old[PUBLISHER], 17) == string.sub(new[PUBLISHER], 17))
end

local stored, new = redis.call('GET', record_key), read_record(offered)
if not stored then
  local previous = newest_id(feed)
  local refusal = obstacle(index, previous, servers_per_ip, games_per_ip, servers_per_subnet)
  if refusal == 'in_index' then
    -- The previous record at this address has expired, but its name is still in the index. The new listing
    -- reuses that index entry, so the quotas need no check.
    forget_large(large, name)
  elseif refusal then
    return { refusal }
  end
  store_large(large, {}, new.fields, FIRST_TEXT)
  return create(index, previous, microseconds(), offered, ttl)
end

local old = read_record(stored)
if not old then
  return { 'damaged' }
end
local has_same_id = old.fields[ID] == new.fields[ID]
if string.byte(old.listing) == string.byte(new.listing) and current_key(old) == current_key(new) then
  local kept, has_tracker_fields = has_same_id and TTL or REGISTERED_AT, false
  for tag, value in pairs(old.fields) do
    if tag >= FIRST_TRACKER_TAG and tag ~= FIRST_SEEN then
      new.fields[tag], has_tracker_fields = value, true
    end
  end
  -- A server's age belongs to its stable id, so a listing that changes its id does not keep it.
  if has_same_id and new.fields[FIRST_SEEN] ~= old.fields[FIRST_SEEN] then
    new.fields[FIRST_SEEN], has_tracker_fields = old.fields[FIRST_SEEN], true
  end
  settle_seats(old.fields, new.fields)
  new.keys = old.keys
  new.listing = string.sub(old.listing, 1, kept - 1) .. string.sub(new.listing, kept, FIELDS - 1)
    .. (has_tracker_fields and write_fields(new.fields) or string.sub(new.listing, FIELDS))
elseif not has_same_owner(old.fields, new.fields) then
  return { 'address_taken', old.listing, tostring(redis.call('PTTL', record_key)) }
end
-- A server that gives up its account starts to count against servers_per_ip.
if old.fields[ACCOUNT] and not new.fields[ACCOUNT]
  and count(index, host_and_game(name)) >= tonumber(servers_per_ip) then
  return { 'servers_per_ip' }
end
return change_large(large, old, new.fields, FIRST_TEXT) or rewrite(old, new.keys, new.listing, true)
