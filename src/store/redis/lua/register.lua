local record_key, feed, large, index = unpack(KEYS)
local name, offered = ARGV[1], ARGV[2]
local servers_per_ip, games_per_ip, servers_per_subnet =
  tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])

local function after(prefix)
  return '(' .. prefix .. '\255'
end

local function count(prefix)
  return redis.call('ZLEXCOUNT', index, '[' .. prefix, after(prefix))
end

local function host_and_game(of)
  return string.match(of, '^[^:]*:[^:]*:')
end

-- Hops from game to game, so that a host with many servers costs no more.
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

local new_keys, new_listing, new_extras, new_at = read_record(offered)
local record = redis.call('GET', record_key)
if record then
  local keys, listing, extras = read_record(record)
  if not keys then
    return { 'damaged', '', 0 }
  end
  local has_same_id = extras[ID] == new_extras[ID]
  if string.byte(listing) == string.byte(new_listing) and current_key(keys) == current_key(new_keys) then
    local kept = has_same_id and TTL or REGISTERED_AT
    new_extras[REACHABLE], new_extras[OUTSIDE_PORT] = extras[REACHABLE], extras[OUTSIDE_PORT]
    new_extras[CODE], new_keys = extras[CODE] or new_extras[CODE], keys
    new_listing = string.sub(listing, 1, kept - 1) .. string.sub(new_listing, kept, new_at - 1)
      .. write_extras(new_extras)
  elseif not (extras[ID] and has_same_id) then
    return { 'address_taken', listing, redis.call('PTTL', record_key) }
  end
  return change_large(record_key, listing, large, name, extras, new_extras)
    or rewrite(record_key, feed, name, record, new_keys, new_listing, true)
end

if redis.call('ZSCORE', index, name) then
  -- It has expired but not been swept: this listing takes its place.
  forget_large(large, name)
else
  local quota = exceeded_quota()
  if quota then
    return { quota, '', 0 }
  end
end
store_large(large, name, {}, new_extras)
redis.call('SET', record_key, offered, 'PX', (struct.unpack('>I4', new_listing, TTL)))
redis.call('ZADD', index, 0, name)
publish_listing(feed, name, record_key, new_listing)
return { 'changed', new_listing, 0 }
