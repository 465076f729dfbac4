-- Registers a server. A new record must fit the quotas. An existing record is replaced only if the new one
-- has the same protocol and key, or the same owner. `RedisWrite::call` in writes.rs builds the arguments.
local record_key, feed, large, index = unpack(KEYS)
local name, offered = ARGV[1], ARGV[2]
local servers_per_ip, games_per_ip, servers_per_subnet =
  tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local position = ARGV[6]
local FIRST_TEXT = 7
local PUBLISHER, ACCOUNT = 10, 19

local function after(prefix)
  return '(' .. prefix .. '\255'
end

local function count(prefix)
  return redis.call('ZLEXCOUNT', index, '[' .. prefix, after(prefix))
end

local function host_and_game(of)
  return string.match(of, '^[^:]*:[^:]*:')
end

-- Counts the games in which a host has servers. Names sort by host and then game, so each look-up skips all
-- the servers of one game, and the cost does not grow with the number of servers.
local function count_games(host)
  local games, from = 0, '[' .. host
  while true do
    local first = redis.call('ZRANGE', index, from, after(host), 'BYLEX', 'LIMIT', 0, 1)[1]
    if not first then
      return games
    end
    games, from = games + 1, after(host_and_game(first))
  end
end

local function exceeded_quota()
  local in_game = count(host_and_game(name))
  local subnet = string.sub(name, 1, string.sub(name, 1, 1) == '4' and 7 or 13)
  if in_game >= servers_per_ip then
    return 'servers_per_ip'
  elseif in_game == 0 and count_games(string.match(name, '^[^:]*:')) >= games_per_ip then
    return 'games_per_ip'
  elseif count(subnet) >= servers_per_subnet then
    return 'servers_per_subnet'
  end
end

-- Returns whether both have the same stable id, account or publisher. A publisher's name follows the 16 bytes
-- of its token's hash.
local function has_same_owner(old, new)
  return (old[ID] and old[ID] == new[ID])
    or (old[ACCOUNT] and old[ACCOUNT] == new[ACCOUNT])
    or (old[PUBLISHER] and new[PUBLISHER] and string.sub(old[PUBLISHER], 17) == string.sub(new[PUBLISHER], 17))
end

local new = read_record(offered)
local stored = redis.call('GET', record_key)
if stored then
  local old = read_record(stored)
  if not old then
    return { 'damaged', '', 0 }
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
    return { 'address_taken', old.listing, redis.call('PTTL', record_key) }
  end
  -- A server that gives up its account starts to count against servers_per_ip.
  if old.fields[ACCOUNT] and not new.fields[ACCOUNT] and count(host_and_game(name)) >= servers_per_ip then
    return { 'servers_per_ip', '', 0 }
  end
  return change_large(record_key, large, name, old, new.fields, FIRST_TEXT)
    or rewrite(record_key, feed, name, old, new.keys, new.listing, true)
end

if position ~= '' and not has_position(feed, position) then
  -- The caller's position is not in the feed, so Redis may have lost a record that holds this address or
  -- counts towards the quotas. This reply makes the caller poll the feed and then try again.
  return { 'not_registered', '', 0 }
elseif redis.call('ZSCORE', index, name) then
  -- The previous record at this address has expired, but its name is still in the index. The new listing
  -- reuses that index entry, so the quotas need no check.
  forget_large(large, name)
else
  local quota = exceeded_quota()
  if quota then
    return { quota, '', 0 }
  end
end
store_large(large, name, {}, new.fields, FIRST_TEXT)
redis.call('SET', record_key, offered, 'PX', ttl_of(new.listing))
redis.call('ZADD', index, 0, name)
publish_record(feed, name, record_key, offered)
return { 'changed', new.listing, 0 }
