local record_key, index, feed = KEYS[1], KEYS[2], KEYS[3]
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

local new_keys, new_listing = split(offered)
local record = redis.call('GET', record_key)
if record and not is_whole(record) then
  return { 'damaged', '', 0 }
elseif record then
  local keys, listing = split(record)
  if string.byte(listing) ~= string.byte(new_listing) or current_key(keys) ~= current_key(new_keys) then
    return { 'address_taken', listing, redis.call('PTTL', record_key) }
  end
  listing = string.sub(listing, 1, TTL - 1) .. string.sub(new_listing, TTL)
  return rewrite(record_key, feed, name, record, keys, listing, true)
end

-- A name that is still indexed has expired but not been swept: this listing takes its place.
local quota = not redis.call('ZSCORE', index, name) and exceeded_quota()
if quota then
  return { quota, '', 0 }
end
redis.call('SET', record_key, offered, 'PX', (struct.unpack('>I4', new_listing, TTL)))
redis.call('ZADD', index, 0, name)
publish_listing(feed, name, record_key, new_listing)
return { 'changed', new_listing, 0 }
