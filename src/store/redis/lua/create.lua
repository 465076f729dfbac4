-- Shared helpers for storing a new record. An index's names sort by subnet, then host, then game, so the servers that a
-- quota counts are one range.

local function after(prefix)
  return '(' .. prefix .. '\255'
end

local function count(index, prefix)
  return redis.call('ZLEXCOUNT', index, '[' .. prefix, after(prefix))
end

local function host_and_game(of)
  return string.match(of, '^[^:]*:[^:]*:')
end

local function host_of(of)
  return string.match(of, '^[^:]*:')
end

-- Each look-up skips all the servers of one game, so the cost does not grow with the number of servers.
local function count_games(index, host)
  local games, from = 0, '[' .. host
  while true do
    local first = redis.call('ZRANGE', index, from, after(host), 'BYLEX', 'LIMIT', 0, 1)[1]
    if not first then
      return games
    end
    games, from = games + 1, after(host_and_game(first))
  end
end

-- Returns why the record cannot simply be added, or nil if it can. `previous` is the feed's newest entry.
local function obstacle(index, previous, servers_per_ip, games_per_ip, servers_per_subnet)
  if position ~= '' and position ~= previous and not has_position(feed, position) then
    -- Redis may have lost a record that holds this address or counts towards the quotas. This reply makes the caller
    -- poll the feed and then try again.
    return 'not_registered'
  end
  -- Most hosts have no other server, and most indexes have fewer names than one subnet may, which saves counting.
  local has_servers = count(index, host_of(name)) > 0
  if has_servers and redis.call('ZSCORE', index, name) then
    return 'in_index'
  end
  local in_game, most_in_subnet = has_servers and count(index, host_and_game(name)) or 0, tonumber(servers_per_subnet)
  if in_game >= tonumber(servers_per_ip) then
    return 'servers_per_ip'
  elseif in_game == 0 and (has_servers and count_games(index, host_of(name)) or 0) >= tonumber(games_per_ip) then
    return 'games_per_ip'
  elseif redis.call('ZCARD', index) >= most_in_subnet
    and count(index, string.sub(name, 1, string.sub(name, 1, 1) == '4' and 7 or 13)) >= most_in_subnet then
    return 'servers_per_subnet'
  end
end

local function create(index, previous, now, record, ttl)
  local reply = reply_changed('', previous, now, listed(record, now / 1000 + ttl))
  redis.call('SET', record_key, record, 'PX', ttl)
  redis.call('ZADD', index, '0', name)
  return reply
end
