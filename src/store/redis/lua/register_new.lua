-- The first part of a registration, which stores a record that does not exist yet if it fits the quotas. Otherwise the
-- script goes on to register_again.lua. This part comes before the helpers that only the other one needs, because Lua
-- creates each function anew on every call. `WriteCalls::full` in write_call.rs builds the arguments.
if redis.call('EXISTS', record_key) == 0 then
  local large, index = KEYS[3], KEYS[4]
  local record, ttl, servers_per_ip, games_per_ip, servers_per_subnet = unpack(ARGV, FIRST_ARGUMENT)
  local FIRST_TEXT = FIRST_ARGUMENT + 5
  local host = string.match(name, '^[^:]*:')

  -- Each look-up skips all the servers of one game, so the cost does not grow with the number of servers.
  local function count_games()
    local games, from = 0, '[' .. host
    while true do
      local first = redis.call('ZRANGE', index, from, after(host), 'BYLEX', 'LIMIT', 0, 1)[1]
      if not first then
        return games
      end
      games, from = games + 1, after(host_and_game(first))
    end
  end

  -- Most hosts have no other server, and most indexes have fewer names than one subnet may, which saves counting.
  local function exceeded_quota(has_servers)
    local in_game = has_servers and count(index, host_and_game(name)) or 0
    local subnet = string.sub(name, 1, string.sub(name, 1, 1) == '4' and 7 or 13)
    local most_in_subnet = tonumber(servers_per_subnet)
    if in_game >= tonumber(servers_per_ip) then
      return 'servers_per_ip'
    elseif in_game == 0 and (has_servers and count_games() or 0) >= tonumber(games_per_ip) then
      return 'games_per_ip'
    elseif redis.call('ZCARD', index) >= most_in_subnet and count(index, subnet) >= most_in_subnet then
      return 'servers_per_subnet'
    end
  end

  local previous, has_servers = newest_id(feed), count(index, host) > 0
  if position ~= '' and position ~= previous and not has_position(feed, position) then
    -- The caller's position is not in the feed, so Redis may have lost a record that holds this address or
    -- counts towards the quotas. This reply makes the caller poll the feed and then try again.
    return { 'not_registered' }
  elseif has_servers and redis.call('ZSCORE', index, name) then
    -- The previous record at this address has expired, but its name is still in the index. The new listing
    -- reuses that index entry, so the quotas need no check.
    forget_large(large, name)
  else
    local quota = exceeded_quota(has_servers)
    if quota then
      return { quota }
    end
  end
  for at = FIRST_TEXT, #ARGV do
    if ARGV[at] ~= '' then
      redis.call('HSET', large, name .. ':' .. (at - FIRST_TEXT), ARGV[at])
    end
  end
  local now = microseconds()
  redis.call('SET', record_key, record, 'PX', ttl)
  redis.call('ZADD', index, '0', name)
  return reply_changed('', previous, now, listed(record, now / 1000 + ttl))
end
